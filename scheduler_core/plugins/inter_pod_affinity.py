from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Rows
from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.selector_index import in_namespaces, selector_labels
from scheduler_core.cluster.terms import Term, TermKind, terms_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import EVERYTHING, Selector
from scheduler_core.plugins.base import MAX_SCORE, Filter, Rejection, Scorer, Scores, Settings
from scheduler_core.plugins.fields import Percent


class InterPodAffinity(Filter, Scorer):
    """Keeps a pod near to, or away from, the pods that it names and the pods that name it."""

    retry_on = Change.NODE_REMOVED | Change.NODE_LABELS | Change.POD_ADDED | Change.POD_REMOVED | Change.GROUPS

    class Args(Settings):
        hard_pod_affinity_weight: Annotated[
            Percent, msgspec.Meta(description="How strongly a placed pod's required affinity draws the pods it names.")
        ] = 1
        ignore_preferred_terms_of_existing_pods: Annotated[
            bool, msgspec.Meta(description="Score only pods that have preferred terms of their own.")
        ] = False

    args: Args

    def spans_nodes(self, pod: Pod, cluster: Cluster) -> bool:
        own, theirs = terms_of(pod), _placed_terms_about(pod, cluster)
        return any(term.kind != TermKind.PREFERS for term in own) or any(
            term.kind == TermKind.FORBIDS for term in theirs
        )

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if own := terms_of(pod):
            yield from _without_company(pod, [term for term in own if term.kind == TermKind.REQUIRES], cluster)
            yield from (_near_unwanted_pods(term, cluster) for term in own if term.kind == TermKind.FORBIDS)
        for term in _placed_terms_about(pod, cluster):
            if term.kind == TermKind.FORBIDS:
                yield _near_hostile_pods(term, cluster)

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        placed = cluster.placed
        preferences = [
            (term, term.weight, placed.pod_counts.count(_pods_of(term, cluster)))
            for term in terms_of(pod)
            if term.kind == TermKind.PREFERS
        ]
        if not preferences and self.args.ignore_preferred_terms_of_existing_pods:
            return None
        for term in _placed_terms_about(pod, cluster):
            if weight := self.args.hard_pod_affinity_weight if term.kind == TermKind.REQUIRES else term.weight:
                preferences.append((term, weight, placed.terms.counts.column(term)))
        weighted = [weight * _nearby(term, counts, cluster) for term, weight, counts in preferences]
        if not any(map(np.count_nonzero, weighted)):
            return None
        raw = np.sum(weighted, axis=0)[rows]
        least, span = int(raw.min()), int(np.ptp(raw))
        return Scores(raw, (MAX_SCORE * ((raw - least) / span)).astype(np.int64) if span else 0)


def _placed_terms_about(pod: Pod, cluster: Cluster) -> list[Term]:
    return cluster.placed.terms.about(pod, cluster.groups.namespace_labels(pod.namespace))


def _pods_of(term: Term, cluster: Cluster) -> Selector:
    wider = term.namespace_selector
    if wider == EVERYTHING:
        return term.selector
    return term.selector & in_namespaces(
        *term.namespaces, *(cluster.groups.namespaces_matching(wider) if wider else ())
    )


def _nearby(term: Term, counts: Column, cluster: Cluster) -> Column:
    return cluster.nodes.label(term.topology_key).domain_sums(counts)


def _domain(term: Term, cluster: Cluster, row: int) -> str:
    return f"{term.topology_key}={cluster.nodes.label(term.topology_key).at(row)}"


def _without_company(pod: Pod, terms: list[Term], cluster: Cluster) -> Iterator[Rejection]:
    """kube-scheduler counts only pods that match all of the terms at once."""
    if not terms:
        return
    company = EVERYTHING
    for term in terms:
        company &= _pods_of(term, cluster)
    nearby = [_nearby(term, cluster.placed.pod_counts.count(company), cluster) for term in terms]
    # Someone must go first in a group whose members all want to be together.
    is_first = company.matches(selector_labels(pod)) and not any(counts.any() for counts in nearby)
    for term, counts in zip(terms, nearby, strict=True):
        topology = cluster.nodes.label(term.topology_key)

        def detail(row: int, term: Term = term) -> str:
            if cluster.nodes.label(term.topology_key).at(row) is None:
                return f"the node has no {term.topology_key} label"
            wanted = " and ".join(dict.fromkeys(str(each.selector) for each in terms))
            return f"no pod of {wanted} is in {_domain(term, cluster, row)}"

        yield Rejection(~topology.given if is_first else counts == 0, "node(s) didn't match pod affinity rules", detail)


def _near_unwanted_pods(term: Term, cluster: Cluster) -> Rejection:
    nearby = _nearby(term, cluster.placed.pod_counts.count(_pods_of(term, cluster)), cluster)
    return Rejection(
        nearby > 0,
        "node(s) didn't match pod anti-affinity rules",
        lambda row: f"{_domain(term, cluster, row)} holds {_pods(nearby[row])} of {term.selector}",
        eviction_helps=True,
    )


def _near_hostile_pods(term: Term, cluster: Cluster) -> Rejection:
    nearby = _nearby(term, cluster.placed.terms.counts.column(term), cluster)
    return Rejection(
        nearby > 0,
        "node(s) didn't satisfy existing pods anti-affinity rules",
        lambda row: f"{_domain(term, cluster, row)} holds {_pods(nearby[row])} with anti-affinity to {term.selector}",
        eviction_helps=True,
    )


def _pods(count: int) -> str:
    return "1 pod" if count == 1 else f"{count} pods"
