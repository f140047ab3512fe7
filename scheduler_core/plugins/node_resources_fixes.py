"""Edits for a pod that lacks room: a unit that was left out, a lower request, or a larger new node."""

from bisect import bisect_right
from functools import partial

import numpy as np
from msgspec.structs import replace

from scheduler_core.framework.fixes import node_edits
from scheduler_core.framework.fixes.edits import Choice, Cost, Degrees, PodEdit, RefusingNode, also_in
from scheduler_core.framework.fixes.resources import correct_unit, meant_by_huge, with_resources
from scheduler_core.objects.admission import LimitRange
from scheduler_core.objects.pod_parts import Container, PodSpec, Resources
from scheduler_core.objects.quantity import (
    CPU,
    MEMORY,
    PODS,
    exact_quantity,
    is_bytes,
    is_extended,
    parse_quantity,
)
from scheduler_core.objects.requests import total_requests

MEBIBYTE = 1 << 20
MOST_LEVELS = 64  # How many lower requests the search bisects. Each step plays a whole rollout.
MOST_PODS_ON_A_NODE = 110
MOST_MILLICORES = 200_000  # No new node this large is advised for a request that may lack its unit.


def resource_remedies(refusing: RefusingNode, resource: str) -> Choice:
    usage, row = refusing.cluster.usage, refusing.row
    largest = int(usage.allocatable(resource)[np.arange(len(refusing.cluster.nodes)) != row].max(initial=0))
    largest = largest if refusing.is_new else max(largest, usage.allocatable(resource).item(row))
    edit = correct_unit(refusing.pod.spec, resource, partial(meant_by_huge, largest_node=largest), refusing.can_change)
    choice: Choice = [(edit,)] if edit else []
    if refusing.is_new:
        needed = usage.requested(resource).item(row) + refusing.pod.requests[resource]
        if edit and resource == CPU and needed >= MOST_MILLICORES:
            return choice
        return [*choice, (node_edits.enlarge(refusing.node.name, resource, needed),)]
    if choice or resource == PODS:
        return choice
    free = usage.free(resource).item(row)
    if edit := lower_request(refusing, resource, free):
        choice.append((edit,))
    # Replicas on this node get the lower request too, so the pod can share their room equally.
    here = [pod for pod in refusing.replicas if pod.spec.node_name == refusing.node.name]
    share = (free + sum(pod.requests.get(resource, 0) for pod in here)) // (len(here) + 1)
    if refusing.replicas_make_way and share > free and (edit := lower_request(refusing, resource, share)):
        choice.append((edit, *(also_in(pod, edit) for pod in here)))
    return choice


def lower_request(refusing: RefusingNode, resource: str, free: int) -> PodEdit | None:
    """Caps the largest containers at the highest level at which the pod needs no more than `free`."""
    pod, step, ratio = refusing.pod, _step(resource), _highest_ratio(refusing, resource)

    def cuts_at(level: int) -> dict[str, Resources]:
        cuts = {one.name: _cut(one.resources, resource, level, ratio) for one in _containers(pod.spec)}
        return {name: cut for name, cut in cuts.items() if cut and refusing.can_change(name)}

    def total(spec: PodSpec) -> int:
        return total_requests(spec, None, {}).get(resource, 0)

    # A pod-level request may not be less than that of the containers together, so they must fit by themselves.
    containers_only = replace(pod.spec, resources=None)
    levels = range(step, free + 1, step)
    if not (
        fitting := bisect_right(levels, free, key=lambda level: total(with_resources(containers_only, cuts_at(level))))
    ):
        return None
    cuts = cuts_at(levels[fitting - 1])
    room = (free - parse_quantity(resource, pod.spec.overhead.get(resource, 0))) // step * step
    pod_cut = pod.spec.resources and _cut(pod.spec.resources, resource, room, None)

    def apply(spec: PodSpec) -> PodSpec:
        return with_resources(spec, cuts, pod_cut)

    lowered = apply(pod.spec)
    before, after = pod.requests[resource], total(lowered)
    if not 0 < after < before:
        return None
    old, new = exact_quantity(resource, before), exact_quantity(resource, after)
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
        cost=(Cost.FEWER_DEVICES if is_extended(resource) else Cost.LOWER_REQUEST) + percent * (1 + (percent > 50)),
        summary=f"lower the {resource} request from {old} to {new}",
        gives_up=" ".join(gives_up),
        apply=apply,
        degrees=Degrees(partial(_levels_below, after, refusing, resource), partial(lower_request, refusing, resource)),
    )


def _levels_below(request: int, refusing: RefusingNode, resource: str) -> list[int]:
    """The requests at which some node has room for one more replica, from the highest down."""
    free, nodes = refusing.cluster.usage.free(resource), refusing.cluster.nodes
    without_replicas = free.copy()
    for pod in refusing.replicas:
        without_replicas[nodes.row_of[pod.spec.node_name]] += pod.requests.get(resource, 0)
    rooms = np.unique(np.concatenate((free[nodes.present], without_replicas[nodes.present])))
    shares = rooms[:, None] // np.arange(1, min(refusing.workload_size, MOST_PODS_ON_A_NODE) + 1)
    levels = np.unique(shares[(shares >= _step(resource)) & (shares < request)])[::-1]
    picked = np.linspace(0, len(levels) - 1, min(len(levels), MOST_LEVELS)).round().astype(int)
    return [int(level) for level in levels[picked]]


def _highest_ratio(refusing: RefusingNode, resource: str) -> float | None:
    """Of a container's limit to its request, by the namespace's LimitRanges."""
    ratios = (
        parse_quantity(CPU, rule.max_limit_request_ratio[resource]) / 1000  # Cpu is parsed in thousandths.
        for limit_range in refusing.cluster.store[LimitRange].values()
        if limit_range.namespace == refusing.pod.namespace
        for rule in limit_range.spec.limits
        if rule.type == "Container" and resource in rule.max_limit_request_ratio
    )
    return min(ratios, default=None)


def _containers(spec: PodSpec) -> tuple[Container, ...]:
    return spec.containers + spec.init_containers


def _cut(resources: Resources, resource: str, level: int, ratio: float | None) -> Resources | None:
    """The values to set, or None if the request is low enough."""
    if parse_quantity(resource, resources.requests.get(resource, 0)) <= level:
        return None
    cut = Resources(requests={resource: exact_quantity(resource, level)})
    if _limit_must_equal_request(resource):
        return replace(cut, limits=cut.requests)
    if ratio and parse_quantity(resource, resources.limits.get(resource, 0)) > level * ratio:
        step = _step(resource)
        return replace(cut, limits={resource: exact_quantity(resource, int(level * ratio) // step * step)})
    return cut


def _limit_must_equal_request(resource: str) -> bool:
    return is_extended(resource) or resource.startswith("hugepages-")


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
