"""Lowering a pod's request to what a node has free, as far as its namespace's LimitRanges allow."""

from bisect import bisect_right
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from scheduler_core.advice.fixes.edits import Cost, PodEdit
from scheduler_core.objects.admission import Limit, LimitRange
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import Container, PodSpec, Resources
from scheduler_core.objects.quantity import CPU, MEMORY, format_amount, is_bytes, is_extended, parse_quantity
from scheduler_core.objects.requests import total_requests

MEBIBYTE = 1 << 20


def lower_request(
    pod: Pod, resource: str, free: int, limit_ranges: list[LimitRange], can_change: Callable[[str], bool]
) -> PodEdit | None:
    """Caps the largest containers at the highest level that fits. `can_change` is asked about each by name."""
    rules = [rule for limit_range in limit_ranges for rule in limit_range.spec.limits]
    step = _step(resource)
    ratio = min(_ratios(rules, "Container", resource), default=None)

    def cuts_at(level: int) -> dict[str, Resources]:
        cuts = {one.name: _cut(one.resources, resource, level, ratio) for one in _containers(pod.spec)}
        return {name: cut for name, cut in cuts.items() if cut and can_change(name)}

    def total(spec: PodSpec) -> int:
        return total_requests(spec, None, {}).get(resource, 0)

    # A pod-level request may not be less than that of the containers together, so they must fit by themselves.
    containers_only = replace(pod.spec, resources=None)
    levels = range(step, free + 1, step)
    if not (fitting := bisect_right(levels, free, key=lambda level: total(_with(containers_only, cuts_at(level))))):
        return None
    cuts = cuts_at(level := levels[fitting - 1])
    room = (free - parse_quantity(resource, pod.spec.overhead.get(resource, 0))) // step * step
    pod_cut = pod.spec.resources and _cut(pod.spec.resources, resource, room, None)

    def apply(spec: PodSpec) -> PodSpec:
        return _with(spec, cuts, pod_cut)

    lowered = apply(pod.spec)
    before, after = pod.requests[resource], total(lowered)
    if not 0 < after < before or (cuts and level < _minimum(rules, "Container", resource)):
        return None
    if not _meets_pod_rules(lowered, rules, resource):
        return None
    percent = 100 * (before - after) // before
    gives_up = [f"The pod is guaranteed {f'{percent}%' if percent else 'a little'} less {resource}."]
    if not _limit_must_equal_request(resource):
        gives_up += (
            f"The {resource} limit of {name} drops to {cut.limits[resource]}, the most that a LimitRange then allows."
            for name, cut in cuts.items()
            if cut.limits
        )
    if _is_guaranteed(pod.spec) and not _is_guaranteed(lowered):
        gives_up.append("Its QoS class drops from Guaranteed to Burstable, so a node under pressure evicts it sooner.")
    return PodEdit(
        slot=("request", resource),
        cost=Cost.LOWER_REQUEST + percent,
        summary=f"lower the {resource} request from {_quantity(resource, before)} to {_quantity(resource, after)}",
        gives_up=" ".join(gives_up),
        apply=apply,
    )


def _containers(spec: PodSpec) -> tuple[Container, ...]:
    return spec.containers + spec.init_containers


def _cut(resources: Resources, resource: str, level: int, ratio: float | None) -> Resources | None:
    """The values to set, or None if the request is low enough."""
    if parse_quantity(resource, resources.requests.get(resource, 0)) <= level:
        return None
    cut = Resources(requests={resource: _quantity(resource, level)})
    if _limit_must_equal_request(resource):
        return replace(cut, limits=cut.requests)
    if ratio and parse_quantity(resource, resources.limits.get(resource, 0)) > level * ratio:
        step = _step(resource)
        return replace(cut, limits={resource: _quantity(resource, int(level * ratio) // step * step)})
    return cut


def _with(spec: PodSpec, cuts: dict[str, Resources], pod_cut: Resources | None = None) -> PodSpec:
    """Sets the values even where `spec` has none, as a template does whose requests come from its limits."""

    def merged(resources: Resources, cut: Resources) -> Resources:
        return replace(resources, requests=resources.requests | cut.requests, limits=resources.limits | cut.limits)

    def lowered(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            replace(one, resources=merged(one.resources, cuts[one.name])) if one.name in cuts else one
            for one in containers
        )

    return replace(
        spec,
        containers=lowered(spec.containers),
        init_containers=lowered(spec.init_containers),
        resources=merged(spec.resources or Resources(), pod_cut) if pod_cut else spec.resources,
    )


def _limit_must_equal_request(resource: str) -> bool:
    return is_extended(resource) or resource.startswith("hugepages-")


def _minimum(rules: list[Limit], of: str, resource: str) -> int:
    return max((parse_quantity(resource, rule.min.get(resource, 0)) for rule in rules if rule.type == of), default=0)


def _ratios(rules: list[Limit], of: str, resource: str) -> Iterator[float]:
    for rule in rules:
        if rule.type == of and resource in rule.max_limit_request_ratio:
            yield parse_quantity(CPU, rule.max_limit_request_ratio[resource]) / 1000  # Cpu is parsed in thousandths.


def _meets_pod_rules(spec: PodSpec, rules: list[Limit], resource: str) -> bool:
    """A LimitRange of the type Pod judges the pod's totals, without its overhead."""

    def limits_as_requests(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(one, resources=Resources(requests=one.resources.limits)) for one in containers)

    spec = replace(spec, overhead={})
    limits = replace(
        spec,
        containers=limits_as_requests(spec.containers),
        init_containers=limits_as_requests(spec.init_containers),
        resources=spec.resources and Resources(requests=spec.resources.limits),
    )
    request, limit = (total_requests(each, None, {}).get(resource, 0) for each in (spec, limits))
    within_ratios = all(limit <= request * ratio for ratio in _ratios(rules, "Pod", resource))
    return within_ratios and request >= _minimum(rules, "Pod", resource)


def _is_guaranteed(spec: PodSpec) -> bool:
    """Whether its QoS class is Guaranteed. Pod-level resources decide where there are any."""
    has_pod_level = spec.resources and (spec.resources.requests or spec.resources.limits)
    judged = [spec.resources] if spec.resources and has_pod_level else [one.resources for one in _containers(spec)]
    return all(
        0 < parse_quantity(name, each.limits.get(name, 0)) == parse_quantity(name, each.requests.get(name, 0))
        for each in judged
        for name in (CPU, MEMORY)
    )


def _step(resource: str) -> int:
    if resource.startswith("hugepages-"):
        try:
            return parse_quantity(resource, resource.removeprefix("hugepages-")) or MEBIBYTE
        except ValueError:
            return MEBIBYTE
    return MEBIBYTE if is_bytes(resource) else 1


def _quantity(resource: str, amount: int) -> str:
    """Exact for whole mebibytes, where `format_amount` would round."""
    short = format_amount(resource, amount)
    return short if parse_quantity(resource, short) == amount or amount % MEBIBYTE else f"{amount // MEBIBYTE}Mi"
