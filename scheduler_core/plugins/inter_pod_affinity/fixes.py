"""Edits that turn a pod's required affinity and anti-affinity into preferences."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from scheduler_core.framework.fixes.edits import FULL_WEIGHT, Cost, Edit, Edits, PodEdit, RefusingNode, also_in
from scheduler_core.objects.affinity import PodAffinity, PodAffinityTerm, PreferredPodTerm, as_submitted
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.selectors import compile_selector

MOST_REPLICAS = 5  # Of one workload in one topology domain. Required anti-affinity normally leaves only one.


def softer_affinity(refusing: RefusingNode) -> Edits:
    affinity = refusing.pod.spec.affinity
    near, apart = (rules.required if rules else () for rules in (affinity.pod_affinity, affinity.pod_anti_affinity))
    edits: list[Edit] = [_soften("pod_affinity", *numbered) for numbered in enumerate(near)]
    for index, term in enumerate(apart):
        edits.append(edit := _soften("pod_anti_affinity", index, term))
        edits += (also_in(replica, edit) for replica in islice(_replicas_near(refusing, term), MOST_REPLICAS))
    return tuple(edits)


def _replicas_near(refusing: RefusingNode, term: PodAffinityTerm) -> Iterator[Pod]:
    """Anti-affinity works both ways, so it is not enough for the pod alone to give it up."""
    domain, selector = refusing.node.labels.get(term.topology_key), compile_selector(term.label_selector)
    for pod in refusing.replicas if domain is not None else ():
        node, rules = refusing.cluster.nodes.get(pod.spec.node_name), pod.spec.affinity.pod_anti_affinity
        is_near = node and node.labels.get(term.topology_key) == domain
        if is_near and rules and term in rules.required and selector.matches(pod.labels):
            yield pod


def _soften(field: Literal["pod_affinity", "pod_anti_affinity"], index: int, term: PodAffinityTerm) -> PodEdit:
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
        gives_up=f"The pod may run {'beside' if anti else 'apart from'} pods of {others}.",
        apply=apply,
    )
