"""The API server's checks on an object alone, and on what an update may change."""

from msgspec.structs import replace

from scheduler_core.objects.admission import PriorityClass
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.quantity import parse_amounts
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.storage import PersistentVolumeClaim, Requests, StorageClass
from scheduler_core.objects.workloads import DaemonSet, Deployment, Job, ReplicaSet, StatefulSet, Workload
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.templates import revision_of

_Selecting = Deployment | ReplicaSet | StatefulSet | DaemonSet


def check_spec(spec: PodSpec) -> None:
    for container in (*spec.init_containers, *spec.containers):
        given = container.resources
        requests, limits = parse_amounts(given.requests), parse_amounts(given.limits)
        for resource in sorted(requests.keys() & limits.keys()):
            if requests[resource] > limits[resource]:
                raise Forbidden(
                    f"container {container.name} requests {given.requests[resource]} {resource}, "
                    f"which is more than its limit of {given.limits[resource]}"
                )


def check_workload(workload: Workload) -> None:
    template = workload.spec.template
    check_spec(template.spec)
    selector = workload.spec.selector if isinstance(workload, _Selecting) else None
    if selector and not compile_selector(selector).matches(template.metadata.labels):
        raise Forbidden("spec.selector does not match the labels of spec.template")
    if isinstance(workload, Deployment):
        rolling = workload.spec.strategy.rolling_update
        if {rolling.max_surge, rolling.max_unavailable} <= {0, "0%"}:
            raise Forbidden("maxUnavailable may not be 0 when maxSurge is 0")


def check_update(old: Object, new: Object) -> None:
    before, after = _immutable_fields(old), _immutable_fields(new)
    if changed := [field for field in before if before[field] != after[field]]:
        raise Forbidden(f"{' and '.join(changed)} cannot be changed once the {type(old).__name__} exists")


def _immutable_fields(obj: Object) -> dict[str, object]:
    """Each in a form that is equal for a manifest and for what the API server stored of it."""
    fields: dict[str, object] = {}
    if isinstance(obj, _Selecting):
        fields["spec.selector"] = set(compile_selector(obj.spec.selector).requirements)
    match obj:
        case StatefulSet(spec=spec):
            fields["spec.serviceName"] = spec.service_name
            fields["spec.podManagementPolicy"] = spec.pod_management_policy
            fields["spec.volumeClaimTemplates"] = [
                (
                    one.metadata,
                    replace(one.spec, resources=Requests(requests={**parse_amounts(one.spec.resources.requests)})),
                )
                for one in spec.volume_claim_templates
            ]
        case Job():
            fields["spec.template"] = revision_of(obj.spec.template)
            fields["spec.completionMode"] = obj.spec.completion_mode
        case Pod():
            fields["resources"] = obj.shape.requests
            fields["spec.nodeSelector"] = obj.spec.node_selector
            fields["spec.affinity"] = obj.spec.affinity
        case PersistentVolumeClaim():
            fields["spec.storageClassName"] = obj.class_name
            fields["spec.accessModes"] = set(obj.spec.access_modes)
        case PriorityClass():
            fields["value"] = obj.value
        case StorageClass():
            fields["provisioner"] = obj.provisioner
            fields["volumeBindingMode"] = obj.volume_binding_mode
    return fields
