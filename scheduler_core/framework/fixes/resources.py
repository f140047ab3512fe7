"""Setting a container's requests and limits, and correcting those whose unit is probably a slip."""

from collections.abc import Callable

from msgspec.structs import replace

from scheduler_core.framework.fixes.edits import Cost, PodEdit
from scheduler_core.objects.pod_parts import Container, PodSpec, Resources
from scheduler_core.objects.quantity import CPU, MEMORY, ResourceList, is_bytes, parse_quantity

LEAST_MEMORY = 1 << 20  # No container starts in less.
# A request is taken for a slip of the unit if it is at least this number, and this many times the largest node.
LEAST_MISTAKEN, TIMES_LARGEST = 50, 3


def meant_by_tiny(resource: str, written: str) -> str:
    """`256Mi` for `256m` or `256` of memory. It is empty for a plausible quantity."""
    if not (is_bytes(resource) and 0 < parse_quantity(resource, written) < LEAST_MEMORY):
        return ""
    if written.endswith("m"):
        return f"{written[:-1]}Mi"
    return f"{written}Mi" if resource == MEMORY and written.isdecimal() else ""


def meant_by_huge(resource: str, written: str, largest_node: int) -> str:
    """`500m` for `500` cpu, or `512Mi` for `512Gi`. It is empty for a plausible quantity."""
    amount, unit = parse_quantity(resource, written), {CPU: 1000, MEMORY: 1 << 30}.get(resource)
    if not unit or amount < max(LEAST_MISTAKEN * unit, TIMES_LARGEST * largest_node) or amount // 1000 > largest_node:
        return ""
    if resource == CPU:
        return f"{amount // unit}m"
    return written.replace("G", "M") if "G" in written else ""


def correct_unit(
    spec: PodSpec, resource: str, meant_by: Callable[[str, str], str], can_change: Callable[[str], bool]
) -> PodEdit | None:
    """`meant_by` is one of the two functions above, and `can_change` is asked about each container by name."""
    meant: dict[str, str] = {}

    def corrected(given: ResourceList) -> ResourceList:
        if resource in given and (right := meant_by(resource, str(given[resource]))):
            meant[str(given[resource])] = right
            return {resource: right}
        return {}

    values = {
        one.name: Resources(requests=corrected(one.resources.requests), limits=corrected(one.resources.limits))
        for one in (*spec.containers, *spec.init_containers)
        if can_change(one.name)
    }
    if not meant:
        return None
    return PodEdit(
        slot=("unit", resource),
        cost=Cost.TYPO,
        summary=f"correct {resource} {' and '.join(f'from {wrong} to {right}' for wrong, right in meant.items())}",
        gives_up=f"It assumes that {' and '.join(meant.values())} was meant.",
        apply=lambda spec: with_resources(spec, values),
    )


def with_resources(spec: PodSpec, values: dict[str, Resources], of_pod: Resources | None = None) -> PodSpec:
    """Sets the values even where `spec` has none, as a template does whose requests come from its limits."""

    def merged(resources: Resources, more: Resources) -> Resources:
        return replace(resources, requests=resources.requests | more.requests, limits=resources.limits | more.limits)

    def changed(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            replace(one, resources=merged(one.resources, values[one.name])) if one.name in values else one
            for one in containers
        )

    return replace(
        spec,
        containers=changed(spec.containers),
        init_containers=changed(spec.init_containers),
        resources=merged(spec.resources or Resources(), of_pod) if of_pod else spec.resources,
    )
