"""What the API server fills into a pod's spec without consulting any other object."""

from collections.abc import Callable

from msgspec.structs import replace

from scheduler_core.objects.affinity import Affinity, PodAffinity, PodAffinityTerm
from scheduler_core.objects.base import Labels
from scheduler_core.objects.pod_parts import Container, PodSpec
from scheduler_core.objects.quantity import CPU, MEMORY
from scheduler_core.objects.requests import total_requests
from scheduler_core.objects.selectors import Requirement
from scheduler_core.objects.taints import NOT_READY, UNREACHABLE, Toleration


def with_containers(spec: PodSpec, change: Callable[[Container], Container]) -> PodSpec:
    containers, init_containers = (tuple(map(change, each)) for each in (spec.containers, spec.init_containers))
    return replace(spec, containers=containers, init_containers=init_containers)


def with_requests_and_ports(spec: PodSpec) -> PodSpec:
    """Limits stand in for missing requests, and on the host's network every port is a host port."""

    def complete(container: Container) -> Container:
        given, ports = container.resources, container.ports
        if spec.host_network:
            ports = tuple(replace(port, host_port=port.host_port or port.container_port) for port in ports)
        return replace(container, ports=ports, resources=replace(given, requests=given.limits | given.requests))

    spec = with_containers(spec, complete)
    if spec.resources and spec.resources.limits:
        # The containers' own total comes before the pod's limit.
        total = total_requests(replace(spec, resources=None, overhead={}), None, {})
        summed = {name: f"{total[name]}{unit}" for name, unit in ((CPU, "m"), (MEMORY, "")) if name in total}
        spec.resources = replace(spec.resources, requests=spec.resources.limits | summed | spec.resources.requests)
    return spec


def with_default_tolerations(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    """Every pod may stay five minutes on a node that has failed."""
    covered = {toleration.key for toleration in tolerations if toleration.effect in ("", "NoExecute")}
    return tolerations + tuple(default for default in _DEFAULT_TOLERATIONS if not covered & {"", default.key})


_DEFAULT_TOLERATIONS = tuple(
    Toleration(key=taint.key, operator="Exists", effect="NoExecute", toleration_seconds=300)
    for taint in (NOT_READY, UNREACHABLE)
)


def with_label_keys(affinity: Affinity, labels: Labels) -> Affinity:
    """Folds `matchLabelKeys` and `mismatchLabelKeys` into the selectors of pod affinity terms."""
    if not (affinity.pod_affinity or affinity.pod_anti_affinity):
        return affinity

    def fold(term: PodAffinityTerm) -> PodAffinityTerm:
        if (selector := term.label_selector) is None:
            return term
        same = [Requirement(key, "In", (labels[key],)) for key in term.match_label_keys if key in labels]
        other = [Requirement(key, "NotIn", (labels[key],)) for key in term.mismatch_label_keys if key in labels]
        expressions = tuple(dict.fromkeys((*selector.match_expressions, *same, *other)))
        return replace(term, label_selector=replace(selector, match_expressions=expressions))

    def fold_all(rules: PodAffinity | None) -> PodAffinity | None:
        return rules and PodAffinity(
            required=tuple(map(fold, rules.required)),
            preferred=tuple(replace(one, pod_affinity_term=fold(one.pod_affinity_term)) for one in rules.preferred),
        )

    return replace(
        affinity, pod_affinity=fold_all(affinity.pod_affinity), pod_anti_affinity=fold_all(affinity.pod_anti_affinity)
    )
