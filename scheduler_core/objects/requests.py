"""What a pod requests in all, from its containers, sidecars, overhead and pod-level resources."""

from typing import NamedTuple

from scheduler_core.objects.base import find_condition
from scheduler_core.objects.pod_parts import Container, PodSpec, PodStatus
from scheduler_core.objects.quantity import CPU, LARGEST, MEMORY, Amounts, ResourceList, parse_amounts

# Scoring charges a container that requests nothing this much, or every such pod would go to one node.
ASSUMED: Amounts = {CPU: 100, MEMORY: 200 << 20}


class Granted(NamedTuple):
    """What the kubelet has applied and allocated, which differs from the spec during a resize."""

    by_container: dict[str, tuple[ResourceList, ResourceList]]
    pod_level: tuple[ResourceList, ResourceList] | None
    resize_refused: bool

    @classmethod
    def of(cls, spec: PodSpec, status: PodStatus) -> "Granted | None":
        pod_level = None
        if spec.resources and status.resources:
            pod_level = status.resources.requests, status.allocated_resources or {}
        if not (pod_level or status.container_statuses or status.init_container_statuses):
            return None
        resize = find_condition(status.conditions, "PodResizePending")
        by_container = {
            container.name: (container.resources.requests, container.allocated_resources)
            for container in status.container_statuses + status.init_container_statuses
            if container.resources is not None
        }
        return cls(by_container, pod_level, resize is not None and resize.reason == "Infeasible")


def total_requests(spec: PodSpec, granted: Granted | None, assumed: Amounts) -> Amounts:
    """`assumed` stands in for each request that a container leaves out."""
    running: Amounts = {}
    peak_while_starting: Amounts = {}
    for container in spec.init_containers:
        with_this = _sum(running, assumed | _requests(container, granted if container.is_sidecar else None))
        peak_while_starting = _largest(peak_while_starting, with_this)
        if container.is_sidecar:
            running = with_this
    for container in spec.containers:
        running = _sum(running, assumed | _requests(container, granted))
    total = _largest(running, peak_while_starting) | pod_level_requests(spec, granted)
    return {name: min(amount, LARGEST) for name, amount in _sum(total, _parse("overhead", spec.overhead)).items()}


def pod_level_requests(spec: PodSpec, granted: Granted | None) -> Amounts:
    field = "resources.requests"
    wanted = _pod_level_only(_parse(field, spec.resources.requests)) if spec.resources else {}
    if not (wanted and granted and granted.pod_level):
        return wanted
    return _pod_level_only(_while_resizing(field, wanted, granted.pod_level, granted.resize_refused))


def _pod_level_only(requests: Amounts) -> Amounts:
    return {name: amount for name, amount in requests.items() if name in ASSUMED or name.startswith("hugepages-")}


def _requests(container: Container, granted: Granted | None) -> Amounts:
    field = f"container {container.name!r} resources.requests"
    wanted = _parse(field, container.resources.requests)
    if granted is None or container.name not in granted.by_container:
        return wanted
    return _while_resizing(field, wanted, granted.by_container[container.name], granted.resize_refused)


def _while_resizing(field: str, wanted: Amounts, given: tuple[ResourceList, ResourceList], refused: bool) -> Amounts:
    """The larger of the old size and the new, unless the kubelet has refused the new one for good."""
    held = _largest(*(_parse(field, resources) for resources in given))
    return held if refused else _largest(wanted, held)


def _parse(field: str, resources: ResourceList) -> Amounts:
    try:
        return parse_amounts(resources)
    except ValueError as error:
        raise ValueError(f"{field}.{error}") from None


def _sum(one: Amounts, other: Amounts) -> Amounts:
    return one | {name: one.get(name, 0) + amount for name, amount in other.items()}


def _largest(one: Amounts, other: Amounts) -> Amounts:
    return one | {name: max(one.get(name, 0), amount) for name, amount in other.items()}


def check_quantities(spec: PodSpec) -> None:
    """Raises ValueError, naming the field, for one that is not a quantity."""
    total_requests(spec, None, {})
    for container in (*spec.init_containers, *spec.containers):
        _parse(f"container {container.name!r} resources.limits", container.resources.limits)
    if spec.resources:
        _parse("resources.limits", spec.resources.limits)
