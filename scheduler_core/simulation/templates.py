"""The pods, claims, ReplicaSets and Jobs that controllers make from templates, before admission sees them."""

import zlib
from functools import lru_cache
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.base import Annotations, Labels, Meta, Object, OwnerReference
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import ClaimSource, Container, PodSpec, Resources, Volume
from scheduler_core.objects.quantity import parse_amounts
from scheduler_core.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement
from scheduler_core.objects.storage import ClaimTemplate, PersistentVolumeClaim, StorageMeta
from scheduler_core.objects.taints import CORDON, NOT_READY, UNREACHABLE, Toleration
from scheduler_core.objects.workloads import (
    REVISION_HASH,
    TEMPLATE_HASH,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    PodTemplate,
    ReplicaSet,
    ReplicaSetSpec,
    RollsOut,
    StatefulSet,
    Workload,
)
from scheduler_core.simulation.admission.defaults import with_containers

R = TypeVar("R", bound=RollsOut)

JOB_INDEX = "batch.kubernetes.io/job-completion-index"
_JOB_NAMES = ("job-name", "batch.kubernetes.io/job-name")
_ADDED_LABELS = (TEMPLATE_HASH, *_JOB_NAMES, "controller-uid", "batch.kubernetes.io/controller-uid")
_NODE_NAME = "metadata.name"

_DAEMON_TOLERATIONS = (
    *(Toleration(key=taint.key, operator="Exists", effect="NoExecute") for taint in (NOT_READY, UNREACHABLE)),
    *(
        Toleration(key=f"node.kubernetes.io/{resource}-pressure", operator="Exists", effect="NoSchedule")
        for resource in ("disk", "memory", "pid")
    ),
    Toleration(key=CORDON.key, operator="Exists", effect="NoSchedule"),
)
_NO_NETWORK = Toleration(key="node.kubernetes.io/network-unavailable", operator="Exists", effect="NoSchedule")


def revision_of(template: PodTemplate) -> str:
    """A hash that is the same for a manifest's template and for what the API server stored of it."""
    return _revision(msgspec.json.encode(template))


@lru_cache(maxsize=4096)
def _revision(encoded: bytes) -> str:
    template = msgspec.json.decode(encoded, type=PodTemplate)

    def canonical(container: Container) -> Container:
        ports = tuple(
            replace(
                port, protocol=port.protocol or "TCP", host_port=0 if template.spec.host_network else port.host_port
            )
            for port in container.ports
        )
        return replace(container, ports=ports, resources=_in_numbers(container.resources))

    spec = with_containers(template.spec, canonical)
    spec.resources = spec.resources and _in_numbers(spec.resources)
    labels = {key: value for key, value in template.metadata.labels.items() if key not in _ADDED_LABELS}
    return f"{zlib.crc32(msgspec.json.encode((labels, template.metadata.annotations, spec), order='sorted')):08x}"


def _in_numbers(resources: Resources) -> Resources:
    return Resources(requests={**parse_amounts(resources.requests)}, limits={**parse_amounts(resources.limits)})


def with_labels(template: PodTemplate, labels: Labels) -> PodTemplate:
    return replace(template, metadata=replace(template.metadata, labels=template.metadata.labels | labels))


def restarted(workload: R, stamp: str | None) -> R:
    """As `kubectl rollout restart` leaves it: with a template that differs by one annotation."""
    template = workload.spec.template
    meta = replace(template.metadata, annotations=replace(template.metadata.annotations, restarted_at=stamp))
    return replace(workload, spec=replace(workload.spec, template=replace(template, metadata=meta)))


def owned_by(owner: Object) -> tuple[OwnerReference]:
    kind, meta = owner.group_kind().kind, owner.metadata
    return (OwnerReference(api_version=owner.api_version, kind=kind, name=meta.name, uid=meta.uid, controller=True),)


def new_pod(owner: Workload, name: str, labels: Labels | None = None, spec: PodSpec | None = None) -> Pod:
    template = owner.spec.template
    meta = Meta(
        name=name,
        namespace=owner.namespace,
        labels=template.metadata.labels | labels if labels else template.metadata.labels,
        annotations=template.metadata.annotations,
        owner_references=owned_by(owner),
    )
    return Pod(metadata=meta, spec=spec or template.spec)


def new_replica_set(deployment: Deployment, template_hash: str, revision: int = 1) -> ReplicaSet:
    """It has one replica, since a ReplicaSet with none keeps no template."""
    label, selector = {TEMPLATE_HASH: template_hash}, deployment.spec.selector or LabelSelector()
    meta = Meta(
        name=f"{deployment.name}-{template_hash}",
        namespace=deployment.namespace,
        annotations=Annotations(revision=str(revision)),
        owner_references=owned_by(deployment),
    )
    selector = replace(selector, match_labels=selector.match_labels | label)
    template = with_labels(deployment.spec.template, label)
    return ReplicaSet(metadata=meta, spec=ReplicaSetSpec(replicas=1, selector=selector, template=template))


def new_job(cron_job: CronJob, name: str) -> Job:
    meta = Meta(name=name, namespace=cron_job.namespace, owner_references=owned_by(cron_job))
    return Job(metadata=meta, spec=cron_job.spec.job_template.spec)


def new_job_pod(job: Job | CronJob, name: str, index: int | None = None) -> Pod:
    return new_pod(job, name, dict.fromkeys(_JOB_NAMES, job.name) | ({} if index is None else {JOB_INDEX: str(index)}))


def identity_labels(pod_name: str) -> Labels:
    """What a StatefulSet gives each of its pods alone."""
    return {"statefulset.kubernetes.io/pod-name": pod_name, "apps.kubernetes.io/pod-index": pod_name.rpartition("-")[2]}


def ordinal_of(pod: Pod) -> int | None:
    """Of a StatefulSet's pod."""
    owner, _, number = pod.name.rpartition("-")
    return int(number) if number.isdecimal() and pod.controller and pod.controller.name == owner else None


def new_stateful_pod(owner: StatefulSet, ordinal: int, revision: str) -> tuple[Pod, list[PersistentVolumeClaim]]:
    """Its claims may exist already."""
    name, spec = f"{owner.name}-{ordinal}", owner.spec.template.spec
    claims = {
        template.metadata.name: new_claim(template, f"{template.metadata.name}-{name}", owner.namespace)
        for template in owner.spec.volume_claim_templates
    }
    mounts = (Volume(name=key, persistent_volume_claim=ClaimSource(claim_name=one.name)) for key, one in claims.items())
    spec = replace(spec, volumes=(*mounts, *(volume for volume in spec.volumes if volume.name not in claims)))
    return new_pod(owner, name, {REVISION_HASH: revision} | identity_labels(name), spec), list(claims.values())


def new_claim(template: ClaimTemplate, name: str, namespace: str, owner: Pod | None = None) -> PersistentVolumeClaim:
    given, owners = template.metadata, owned_by(owner) if owner else ()
    meta = StorageMeta(
        name=name, namespace=namespace, labels=given.labels, annotations=given.annotations, owner_references=owners
    )
    return PersistentVolumeClaim(metadata=meta, spec=template.spec)


def ephemeral_claims(pod: Pod) -> list[PersistentVolumeClaim]:
    return [
        new_claim(template, f"{pod.name}-{volume.name}", pod.namespace, pod)
        for volume in pod.spec.volumes
        if volume.ephemeral and (template := volume.ephemeral.volume_claim_template)
    ]


def daemon_spec(owner: DaemonSet) -> PodSpec:
    """A daemon tolerates the taints of a node that is failing or cordoned, and with no time limit."""
    spec = owner.spec.template.spec
    added = _DAEMON_TOLERATIONS + ((_NO_NETWORK,) if spec.host_network else ())

    own = (one for one in spec.tolerations if replace(one, toleration_seconds=None) not in added)
    return replace(spec, tolerations=(*own, *added))


def tied_to(node_name: str, spec: PodSpec) -> PodSpec:
    """A DaemonSet names each pod's node in a required affinity, and leaves the bind to the scheduler."""
    only = NodeSelector((NodeSelectorTerm(match_fields=(Requirement(_NODE_NAME, "In", (node_name,)),)),))
    affinity = replace(spec.affinity, node_affinity=replace(spec.affinity.node_affinity, required=only))
    return replace(spec, affinity=affinity)


def node_of_daemon(pod: Pod) -> str:
    if pod.spec.node_name or (required := pod.spec.affinity.node_affinity.required) is None:
        return pod.spec.node_name
    fields = (field for term in required.node_selector_terms for field in term.match_fields)
    return next((field.values[0] for field in fields if field.key == _NODE_NAME and len(field.values) == 1), "")


def sample_of(workload: Workload, name: str, ordinal: int = 0) -> tuple[Pod, list[Object]]:
    """A pod of any workload, and the objects that it relies on. A StatefulSet's is named by `ordinal` instead."""
    match workload:
        case Deployment():
            replica_set = new_replica_set(workload, revision_of(workload.spec.template))
            return new_pod(replica_set, name), [replica_set]
        case StatefulSet():
            pod, claims = new_stateful_pod(workload, ordinal, revision_of(workload.spec.template))
            return pod, [*claims]
        case DaemonSet():
            return new_pod(
                workload, name, {REVISION_HASH: revision_of(workload.spec.template)}, daemon_spec(workload)
            ), []
        case Job() | CronJob():
            return new_job_pod(workload, name), []
    return new_pod(workload, name), []


def copy_of(model: Pod, name: str) -> Pod:
    """What a controller whose template Berth does not have is taken to make in place of `model`, or beside it."""
    own = identity_labels(name)
    meta = Meta(
        name=name,
        namespace=model.namespace,
        labels={key: own.get(key, value) for key, value in model.labels.items()},
        annotations=model.metadata.annotations,
        owner_references=model.metadata.owner_references,
    )
    return Pod(metadata=meta, spec=model.shape.spec)
