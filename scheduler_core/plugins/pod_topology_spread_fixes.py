"""Edits that relax a hard topology spread constraint."""

from msgspec.structs import replace

from scheduler_core.framework.fixes.edits import Cost, PodEdit
from scheduler_core.objects.affinity import SpreadConstraint
from scheduler_core.objects.pod_parts import PodSpec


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
    """Drops the changed constraint if another has its topologyKey and whenUnsatisfiable, which the API forbids."""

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
