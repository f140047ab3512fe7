from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.changes import ChangeKind, PodChange, Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Holding, Measure
from scheduler_core.cluster.node_infos import NodeCount, NodeInfos
from scheduler_core.cluster.pods_on_nodes import PodsOnNodes
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.framework.arguments import Percent, Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.hooks import Filter, Score
from scheduler_core.framework.results import MAX_SCORE, Rejection, Scores
from scheduler_core.objects.groups import Namespace
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.inter_pod_affinity.fixes import softer_affinity
from scheduler_core.plugins.inter_pod_affinity.terms import (
    FEW_TERMS,
    NO_TERMS,
    CarriedTerms,
    OwnTerms,
    ResolvedTerms,
    Term,
    TermGroup,
    TermKind,
    has_terms,
)

NO_COMPANY = "node(s) didn't match pod affinity rules"


class InterPodAffinity(Filter, Score):
    """Keeps a pod near to, or away from, other pods, by its own affinity terms and by theirs."""

    retry_on = (ChangeKind.NODE_REMOVED, ChangeKind.NODE_LABELS, ChangeKind.POD_ADDED, ChangeKind.POD_REMOVED)
    spans_nodes = True
    reads = (Namespace,)
    indexes = (CarriedTerms, ResolvedTerms)

    class Args(Settings):
        hard_pod_affinity_weight: Annotated[
            Percent, msgspec.Meta(description="How strongly a placed pod's required affinity draws the pods it names.")
        ] = 1
        ignore_preferred_terms_of_existing_pods: Annotated[
            bool, msgspec.Meta(description="Score only pods that have preferred terms of their own.")
        ] = False

    args: Args

    def prepare(self, pod: Pod, cluster: Cluster) -> Sliced[None] | None:
        return _first_counts(pod, cluster) if has_terms(pod) else None

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        if not (has_terms(pod) or cluster.placed.index(CarriedTerms)):
            return
        own = _own_terms(pod, cluster)
        yield from _without_company(pod, own.required, cluster, infos)
        for group in own.forbidden:
            yield _too_near(
                group, cluster, infos, "node(s) didn't match pod anti-affinity rules", "of", Code.POD_ANTI_AFFINITY
            )
        theirs = _forbidding(pod, cluster.placed, cluster)
        # kube-scheduler skips this filter, and so the terms of nominated pods, where no placed pod's term applies.
        if infos.nominated and (theirs or own.required or own.forbidden):
            theirs |= _forbidding(pod, infos.nominated, cluster)
        for group in _carriers(theirs) if theirs else ():
            reason = "node(s) didn't satisfy existing pods anti-affinity rules"
            yield _too_near(group, cluster, infos, reason, "with anti-affinity to", Code.OTHERS_ANTI_AFFINITY)
        if own.required and infos.nominated:
            yield from _without_company(pod, own.required, cluster, infos.without_nominated())

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        if edits := softer_affinity(refusing):
            yield [edits]

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        if not (has_terms(pod) or cluster.placed.index(CarriedTerms)):
            return None
        groups = _own_terms(pod, cluster).preferred
        if not groups and self.args.ignore_preferred_terms_of_existing_pods:
            return None
        if theirs := cluster.placed.index(CarriedTerms).about(pod, cluster):
            hard = self.args.hard_pod_affinity_weight
            weights = {term: hard if term.kind is TermKind.REQUIRES else term.weight for term in theirs}
            groups = groups + _carriers({term: weight for term, weight in weights.items() if weight})
        by_key: dict[str, Column] = {}
        for group in groups:
            key = group.topology_key
            by_key[key] = group.weight * group.measure.by_node(cluster.placed) + by_key.get(key, 0)
        weighted = [cluster.nodes.label(key).domain_sums(counts) for key, counts in by_key.items()]
        if not any(map(np.count_nonzero, weighted)):
            return None
        raw = np.sum(weighted, axis=0)[rows]
        least, span = int(raw.min()), int(np.ptp(raw))
        return Scores(raw, (MAX_SCORE * ((raw - least) / span)).astype(np.int64) if span else 0)


def _own_terms(pod: Pod, cluster: Cluster) -> OwnTerms:
    return finish(cluster.index(ResolvedTerms).resolve(pod)) if has_terms(pod) else NO_TERMS


def _first_counts(pod: Pod, cluster: Cluster) -> Sliced[None]:
    own = yield from cluster.index(ResolvedTerms).resolve(pod)
    groups = own.required + own.forbidden + own.preferred
    if len(groups) > FEW_TERMS:
        yield from cluster.nodes.prepare_labels(group.topology_key for group in groups)
    for group in groups:
        yield from NodeInfos(cluster, pod).prepare(group.measure)


def _forbidding(pod: Pod, others: PodsOnNodes, cluster: Cluster) -> dict[Term, int]:
    return {term: 1 for term in others.index(CarriedTerms).about(pod, cluster) if term.kind is TermKind.FORBIDS}


def _carriers(weights: dict[Term, int]) -> list[TermGroup]:
    """Counts of the pods that carry these terms."""
    alike: dict[object, list[Term]] = defaultdict(list)
    for term, weight in weights.items():
        alike[term if len(weights) <= FEW_TERMS else (term.topology_key, weight)].append(term)
    return [
        TermGroup(
            terms[0].topology_key,
            Holding.any_of(CarriedTerms, terms),
            weights[terms[0]],
            str(terms[0].selector) if len(terms) == 1 else "the pod",
            merged=len(terms) > 1,
        )
        for terms in alike.values()
    ]


def _retry_on(measure: Measure, *kinds: ChangeKind) -> tuple[Trigger, ...]:
    return Namespace, *(PodChange(kind, measure) for kind in kinds)


def _without_company(pod: Pod, groups: list[TermGroup], cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
    if not groups:
        return
    measure = groups[0].measure
    company = infos.count(measure)
    topologies = [cluster.nodes.label(group.topology_key) for group in groups]
    # The first of several pods that require each other has no such pod to join yet, so it may go anywhere.
    is_first = _none_anywhere(company, [topology.given for topology in topologies]) if measure.of(pod) else False
    for (key, _, _, described, _), topology in zip(groups, topologies, strict=True):

        def detail(row: int, key: str = key, described: str = described) -> str:
            value = cluster.nodes.label(key).at(row)
            return f"the node has no {key} label" if value is None else f"no pod of {described} is in {key}={value}"

        lonely = ~topology.given | ((company.in_domain(topology) == 0) & np.logical_not(is_first))
        triggers = _retry_on(measure, ChangeKind.POD_ADDED, ChangeKind.POD_REMOVED)
        yield Rejection(lonely, NO_COMPANY, detail, retry_on=triggers, code=Code.POD_AFFINITY)


def _none_anywhere(company: NodeCount, labelled: list[Mask]) -> Mask | bool:
    """For each node: whether no matching pod runs on any node that has one of the topology keys."""
    counted = np.logical_or.reduce(labelled)
    total = int(company.placed.sum(where=counted))
    return total == 0 if company.change is None else total + company.change * counted == 0


def _too_near(
    group: TermGroup, cluster: Cluster, infos: NodeInfos, reason: str, relation: str, code: Code
) -> Rejection:
    topology = cluster.nodes.label(group.topology_key)
    nearby = infos.count(group.measure).in_domain(topology)

    def detail(row: int) -> str:
        pods = "pods" if group.merged else "1 pod" if nearby[row] == 1 else f"{nearby[row]} pods"
        return f"{group.topology_key}={topology.at(row)} holds {pods} {relation} {group.described}"

    triggers = _retry_on(group.measure, ChangeKind.POD_REMOVED)
    return Rejection(nearby > 0, reason, detail, eviction_helps=True, retry_on=triggers, code=code)
