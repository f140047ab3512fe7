"""What a fix may do to a pod's requests, tolerations, ports and rules about other pods."""

from bisect import bisect_right
from typing import Literal

from msgspec.structs import replace

from scheduler_core.advice.fixes.edits import Cost, PodEdit, ReplicaEdit
from scheduler_core.objects.affinity import PodAffinity, PodAffinityTerm, PreferredPodTerm, SpreadConstraint
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import Container, PodSpec, Port, Resources
from scheduler_core.objects.quantity import format_amount, is_bytes, parse_quantity
from scheduler_core.objects.requests import total_requests
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.shape import HostPort
from scheduler_core.objects.taints import Taint, Toleration

MEBIBYTE = 1 << 20
FULL_WEIGHT = 100


def lower_request(pod: Pod, resource: str, free: int) -> PodEdit | None:
    """Caps the largest containers, at the highest level that is free. No request is cut to nothing."""
    step = _step(resource)

    def total(spec: PodSpec) -> int:
        return total_requests(spec, None, {}).get(resource, 0)

    # A pod's own request may not be less than that of its containers together.
    bare = replace(pod.spec, resources=None)
    levels = range(step, free + 1, step)
    if not (fitting := bisect_right(levels, free, key=lambda level: total(_capped(bare, resource, level)))):
        return None
    level, whole = levels[fitting - 1], (free - parse_quantity(resource, bare.overhead.get(resource, 0))) // step * step

    def apply(spec: PodSpec) -> PodSpec:
        return replace(
            _capped(spec, resource, level), resources=spec.resources and _cap(spec.resources, resource, whole)
        )

    before, after = pod.requests[resource], total(apply(pod.spec))
    if not 0 < after < before:
        return None
    cut = 100 * (before - after) // before
    return PodEdit(
        slot=("request", resource),
        cost=Cost.LOWER_REQUEST + cut,
        summary=f"lower the {resource} request from {_quantity(resource, before)} to {_quantity(resource, after)}",
        gives_up=f"The pod is guaranteed {f'{cut}%' if cut else 'a little'} less {resource}.",
        apply=apply,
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


def _cap(resources: Resources, resource: str, level: int) -> Resources:
    if parse_quantity(resource, resources.requests.get(resource, 0)) <= level:
        return resources
    return replace(resources, requests=resources.requests | {resource: _quantity(resource, level)})


def _capped(spec: PodSpec, resource: str, level: int) -> PodSpec:
    def cap(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(one, resources=_cap(one.resources, resource, level)) for one in containers)

    return replace(spec, containers=cap(spec.containers), init_containers=cap(spec.init_containers))


def tolerate(taint: Taint) -> PodEdit:
    toleration = Toleration(key=taint.key, operator="Equal", value=taint.value, effect=taint.effect)
    return PodEdit(
        slot=("tolerate", taint),
        cost=Cost.TOLERATE,
        summary=f"tolerate the taint {taint}",
        gives_up=f"The pod takes room on nodes that {taint.key} sets aside for others.",
        apply=lambda spec: replace(spec, tolerations=(*spec.tolerations, toleration)),
    )


def move_port(old: HostPort, number: int) -> PodEdit:
    def move(port: Port) -> Port:
        clashes = (port.host_port, port.protocol or "TCP") == (old.number, old.protocol)
        return replace(port, host_port=number) if clashes else port

    def moved(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(one, ports=tuple(map(move, one.ports))) for one in containers)

    return PodEdit(
        slot=("port", old.protocol, old.number),
        cost=Cost.HOST_PORT,
        summary=f"change the host port {old.number}/{old.protocol} to {number}",
        gives_up=f"Clients must use port {number}. With hostNetwork, the container must listen on it too.",
        apply=lambda spec: replace(
            spec, containers=moved(spec.containers), init_containers=moved(spec.init_containers)
        ),
    )


def raise_skew(rule: SpreadConstraint) -> PodEdit:
    skew, key = rule.max_skew + 1, rule.topology_key
    return PodEdit(
        slot=("spread", key),
        cost=Cost.RAISE_SKEW,
        summary=f"raise maxSkew over {key} from {rule.max_skew} to {skew}",
        gives_up=f"One {key} may hold {skew} more of these pods than another.",
        apply=lambda spec: _with_constraint(spec, rule, replace(rule, max_skew=skew)),
    )


def soften_spread(rule: SpreadConstraint) -> PodEdit:
    soft = replace(rule, when_unsatisfiable="ScheduleAnyway", min_domains=None)
    return PodEdit(
        slot=("spread", rule.topology_key),
        cost=Cost.SOFTEN,
        summary=f"make the spread over {rule.topology_key} a preference (ScheduleAnyway)",
        gives_up=f"These pods may pile up in one {rule.topology_key}.",
        apply=lambda spec: _with_constraint(spec, rule, soft),
    )


def _with_constraint(spec: PodSpec, old: SpreadConstraint, new: SpreadConstraint) -> PodSpec:
    """The API server allows one constraint for each key and strictness, so one that is there already stays."""
    rules = spec.topology_spread_constraints
    taken = {(rule.topology_key, rule.when_unsatisfiable) for rule in rules if rule != old}
    keep = (new.topology_key, new.when_unsatisfiable) not in taken
    return replace(spec, topology_spread_constraints=tuple(new if r == old else r for r in rules if keep or r != old))


def soften_affinity(field: Literal["pod_affinity", "pod_anti_affinity"], index: int, term: PodAffinityTerm) -> PodEdit:
    def apply(spec: PodSpec) -> PodSpec:
        rules = getattr(spec.affinity, field)
        softer = PodAffinity(
            required=tuple(other for other in rules.required if other != term),
            preferred=(*rules.preferred, PreferredPodTerm(weight=FULL_WEIGHT, pod_affinity_term=term)),
        )
        return replace(spec, affinity=replace(spec.affinity, **{field: softer}))

    others, key, anti = compile_selector(term.label_selector), term.topology_key, field == "pod_anti_affinity"
    return PodEdit(
        slot=(field, index),
        cost=Cost.SOFTEN,
        summary=f"make the {'anti-affinity' if anti else 'affinity'} to {others} over {key} a preference",
        gives_up=f"The pod may run {'beside' if anti else 'away from'} pods of {others}.",
        apply=apply,
    )


def also_in(replica: Pod, edit: PodEdit) -> ReplicaEdit:
    return ReplicaEdit(
        slot=(replica.uid, edit.slot),
        cost=Cost.ROLLOUT,
        summary=f"roll that out to {replica.name}",
        gives_up="Running replicas keep the old rule until they are replaced, so the rollout must be able to stop one.",
        uid=replica.uid,
        apply=edit.apply,
    )
