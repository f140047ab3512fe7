"""What a fix may do to a pod's tolerations, ports and rules about other pods."""

from typing import Literal

from msgspec.structs import replace

from scheduler_core.advice.fixes.edits import Cost, PodEdit, ReplicaEdit
from scheduler_core.advice.fixes.patches import as_submitted
from scheduler_core.advice.fixes.platforms import ARCH_LABELS
from scheduler_core.objects.affinity import PodAffinity, PodAffinityTerm, PreferredPodTerm, SpreadConstraint
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import Container, PodSpec, Port
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.shape import HostPort
from scheduler_core.objects.taints import Taint, Toleration

FULL_WEIGHT = 100


def tolerate(taint: Taint) -> PodEdit:
    toleration = Toleration(key=taint.key, operator="Equal", value=taint.value, effect=taint.effect)
    is_arch = taint.key in ARCH_LABELS
    return PodEdit(
        slot=("tolerate", taint),
        cost=Cost.OTHER_ARCHITECTURE if is_arch else Cost.TOLERATE,
        summary=f"tolerate the taint {taint}",
        gives_up=f"The pod's images must support {taint.value}."
        if is_arch
        else f"The pod takes room on nodes that {taint.key} sets aside for others.",
        apply=lambda spec: replace(spec, tolerations=(*spec.tolerations, toleration)),
    )


def move_port(old: HostPort, number: int) -> PodEdit:
    """Not for a pod on the host's network, where the program itself would have to listen on the new port."""

    def move(port: Port) -> Port:
        clashes = (port.host_port, port.protocol or "TCP") == (old.number, old.protocol)
        return replace(port, host_port=number) if clashes else port

    def moved(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(one, ports=tuple(map(move, one.ports))) for one in containers)

    return PodEdit(
        slot=("port", old.protocol, old.number),
        cost=Cost.HOST_PORT,
        summary=f"change the host port {old.number}/{old.protocol} to {number}",
        gives_up=f"Clients that use port {old.number} are cut off until they use {number}.",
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
        apply=lambda spec: _with_constraint(spec, rule, max_skew=skew),
    )


def soften_spread(rule: SpreadConstraint) -> PodEdit:
    return PodEdit(
        slot=("spread", rule.topology_key),
        cost=Cost.SOFTEN,
        summary=f"make the spread over {rule.topology_key} a preference (ScheduleAnyway)",
        gives_up=f"These pods may pile up in one {rule.topology_key}.",
        apply=lambda spec: _with_constraint(spec, rule, when_unsatisfiable="ScheduleAnyway", min_domains=None),
    )


def _with_constraint(spec: PodSpec, old: SpreadConstraint, **changes: object) -> PodSpec:
    """A spec has one constraint at most for each key and strictness. If the changed one would be a second, it goes."""

    def identity(rule: SpreadConstraint) -> tuple[str, str]:
        return rule.topology_key, rule.when_unsatisfiable

    rules = spec.topology_spread_constraints
    if not any(identity(rule) == identity(old) and rule.max_skew == old.max_skew for rule in rules):
        return spec
    others = tuple(rule for rule in rules if identity(rule) != identity(old))
    if identity(replace(old, **changes)) in map(identity, others):
        return replace(spec, topology_spread_constraints=others)
    changed = tuple(rule if rule in others else replace(rule, **changes) for rule in rules)
    return replace(spec, topology_spread_constraints=changed)


def soften_affinity(field: Literal["pod_affinity", "pod_anti_affinity"], index: int, term: PodAffinityTerm) -> PodEdit:
    def apply(spec: PodSpec) -> PodSpec:
        rules = getattr(spec.affinity, field) or PodAffinity()
        # `spec` may be a template, whose terms lack what the API server added to the pod's.
        if not (same := [own for own in rules.required if as_submitted(own) == as_submitted(term)]):
            return spec
        softer = PodAffinity(
            required=tuple(own for own in rules.required if own not in same),
            preferred=(*rules.preferred, PreferredPodTerm(weight=FULL_WEIGHT, pod_affinity_term=same[0])),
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
