"""Fixes for a workload whose pods the API server refuses: for a quota, a LimitRange, or an object that is missing."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from scheduler_core.advice.fixes.owners import Owners
from scheduler_core.advice.fixes.plans import ObjectEdit, edited_spec
from scheduler_core.advice.fixes.search import MOST_FIXES, Found, with_rollout
from scheduler_core.advice.fixes.trial import Trials
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.fixes.edits import Cost, Edit, Edits, PodEdit
from scheduler_core.framework.fixes.resources import correct_unit, meant_by_huge, meant_by_tiny, with_resources
from scheduler_core.objects.admission import LimitRange, PriorityClass, ResourceQuota, RuntimeClass, ServiceAccount
from scheduler_core.objects.base import Meta, Object
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec, Resources
from scheduler_core.objects.quantity import CPU, MEMORY, ResourceList, exact_quantity, parse_amounts, parse_quantity
from scheduler_core.simulation.admission import limit_ranges
from scheduler_core.simulation.admission.defaults import with_requests_and_ports
from scheduler_core.simulation.simulation import Simulation
from scheduler_core.spelling import closest

UNLIMITED = "1P"
# Each kind that a pod may name, the field that names it, and the names that every cluster has.
_NAMED_OBJECTS: tuple[tuple[type[Object], str, tuple[str, ...]], ...] = (
    (PriorityClass, "priority_class_name", ("system-cluster-critical", "system-node-critical")),
    (RuntimeClass, "runtime_class_name", ()),
    (ServiceAccount, "service_account_name", ("default",)),
)


def fixes_for_refusal(
    sample: Pod, cluster: Cluster, owners: Owners, trials: Trials, listed: Collection[str]
) -> list[Found]:
    """`sample` is a pod of the workload's template. Admission stops at its first objection, so every one is sought."""
    spec, namespace = sample.spec, sample.namespace
    plans: list[Edits] = [tuple(_typo_edits(spec, cluster))]
    for choice in _missing_objects(sample, cluster, listed):
        plans = [(*plan, edit) for edit in choice for plan in plans]
    ranges, quotas = owners.in_namespace(LimitRange, namespace), owners.in_namespace(ResourceQuota, namespace)
    found = []
    for start in plans[:MOST_FIXES]:
        plan = (*start, *_within_limits(edited_spec(spec, start), ranges))
        found.append(with_rollout(trials, plan))
        if not trials.run(plan).whole and (raised := _raised_quotas(plan, quotas, trials)):
            found.append(with_rollout(trials, (*plan, *raised)))
    return sorted((one for one in found if one and one.plan), key=lambda one: one.cost)[:MOST_FIXES]


def _typo_edits(spec: PodSpec, cluster: Cluster) -> Iterator[Edit]:
    def meant_by(resource: str, written: str) -> str:
        largest = int(cluster.usage.allocatable(resource).max(initial=0))
        return meant_by_tiny(resource, written) or meant_by_huge(resource, written, largest)

    return filter(None, (correct_unit(spec, resource, meant_by, lambda name: True) for resource in (CPU, MEMORY)))


def _missing_objects(sample: Pod, cluster: Cluster, listed: Collection[str]) -> Iterator[list[Edit]]:
    """The alternatives for each object that the pod names and the cluster lacks."""
    spec = sample.spec
    for kind, field, built_in in _NAMED_OBJECTS:
        name = getattr(spec, field)
        known = {*built_in, *(one.name for one in cluster.all_of(kind) if one.namespace in ("", sample.namespace))}
        if not name or name in known or kind.__name__ not in listed:
            continue
        choice: list[Edit] = [_rename(kind.__name__, field, name, right) for right in closest(name, known, 0.8)]
        if kind is PriorityClass:  # A pod without its RuntimeClass may lose its sandbox, so that is never dropped.
            choice.append(_rename(kind.__name__, field, name, ""))
        elif kind is ServiceAccount:
            choice.append(
                ObjectEdit(
                    slot=field,
                    cost=Cost.ADD_LABEL,
                    summary=f"create the ServiceAccount {name}",
                    gives_up="It has no permissions but those that RoleBindings give to that name.",
                    edited=ServiceAccount(metadata=Meta(name=name, namespace=sample.namespace)),
                    patch=None,
                )
            )
        yield choice


def _rename(kind: str, field: str, wrong: str, right: str) -> PodEdit:
    return PodEdit(
        slot=field,
        cost=Cost.TYPO if right else Cost.DROP_SELECTOR,
        summary=f"change the {kind} from {wrong} to {right}" if right else f"remove the {kind} {wrong} from the pod",
        gives_up=f"It assumes that {right} was meant." if right else "The pods get the cluster's default priority.",
        apply=lambda spec: replace(spec, **{field: right}),
    )


def _within_limits(spec: PodSpec, ranges: list[LimitRange]) -> Iterator[PodEdit]:
    """Brings each container's requests and limits to the nearest values that the LimitRanges allow."""
    spec = with_requests_and_ports(spec)
    for limit_range in ranges:
        spec = limit_ranges.with_defaults(spec, limit_range)
    rules = [rule for limit_range in ranges for rule in limit_range.spec.limits if rule.type == "Container"]
    for container in (*spec.containers, *spec.init_containers):
        requests, limits = parse_amounts(container.resources.requests), parse_amounts(container.resources.limits)
        for resource, request in requests.items():
            limit = limits.get(resource)
            least = max((parse_amounts(rule.min).get(resource, 0) for rule in rules), default=0)
            most = min((parse_amounts(rule.max)[resource] for rule in rules if resource in rule.max), default=None)
            new_request = max(request if most is None else min(request, most), least)
            new_limit = limit and max(limit if most is None else min(limit, most), new_request)
            for ratio in filter(None, (rule.max_limit_request_ratio.get(resource) for rule in rules)):
                highest = new_request * parse_quantity(CPU, ratio) // 1000  # Cpu is parsed in thousandths.
                new_limit = min(new_limit or highest, highest)
            if (new_request, new_limit) != (request, limit):
                yield _set(container.name, resource, (request, limit), (new_request, new_limit))


def _set(container: str, resource: str, old: tuple[int, int | None], new: tuple[int, int | None]) -> PodEdit:
    request, limit = (exact_quantity(resource, amount or 0) for amount in new)
    values = Resources(requests={resource: request}, limits={resource: limit} if new[1] else {})
    changed = [f"request to {request}"] * (old[0] != new[0]) + [f"limit to {limit}"] * (old[1] != new[1])
    is_cut = new[0] < old[0] or (new[1] or 0) < (old[1] or 0)
    return PodEdit(
        slot=("limits", container, resource),
        cost=Cost.SOFTEN if is_cut else Cost.RAISE_REQUEST,
        summary=f"set the {resource} {' and '.join(changed)} in the container {container}",
        gives_up=f"{container} gets {'less' if is_cut else 'more'} {resource} than now, as a LimitRange demands.",
        apply=lambda spec: with_resources(spec, {container: values}),
    )


def _raised_quotas(plan: Edits, quotas: list[ResourceQuota], trials: Trials) -> list[ObjectEdit]:
    """Each quota raised to what is in use once the workload has run without it."""
    raised: list[ObjectEdit] = []

    def measure(simulation: Simulation, waiting: list[Pod]) -> None:
        for quota in quotas:
            if needed := simulation.server.admission.quotas.beyond(quota):
                raised.append(_raise(quota, needed))

    if quotas:
        trials.run((*plan, *(_raise(quota, dict.fromkeys(quota.spec.hard, UNLIMITED)) for quota in quotas)), measure)
    return raised


def _raise(quota: ResourceQuota, hard: ResourceList) -> ObjectEdit:
    amounts = " and ".join(f"{name} from {quota.spec.hard[name]} to {amount}" for name, amount in hard.items())
    return ObjectEdit(
        slot=("quota", quota.name),
        cost=Cost.RAISE_QUOTA,
        summary=f"raise {amounts} in the quota {quota.name}",
        gives_up=f"The namespace {quota.namespace} may take more of the cluster than whoever set the quota allowed.",
        edited=replace(quota, spec=replace(quota.spec, hard=quota.spec.hard | hard)),
        patch={"spec": {"hard": hard}},
    )
