"""Pod affinity terms, and an index of those that placed pods carry."""

from enum import Enum, auto
from typing import NamedTuple

from scheduler_core.cluster.counts import Counts
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.selector_index import SelectorIndex
from scheduler_core.objects.affinity import PodAffinityTerm
from scheduler_core.objects.base import Labels
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector, compile_selector


class TermKind(Enum):
    REQUIRES = auto()
    FORBIDS = auto()
    PREFERS = auto()  # For or against, by the sign of the weight.


class Term(NamedTuple):
    kind: TermKind
    weight: int
    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None

    def covers(self, namespace: str, namespace_labels: Labels) -> bool:
        wider = self.namespace_selector
        return namespace in self.namespaces or (wider is not None and wider.matches(namespace_labels))


def terms_of(pod: Pod) -> list[Term]:
    def compiled(term: PodAffinityTerm, kind: TermKind, weight: int = 0) -> Term:
        wider = compile_selector(term.namespace_selector) if term.namespace_selector else None
        namespaces = term.namespaces or ((pod.namespace,) if wider is None else ())
        return Term(kind, weight, term.topology_key, compile_selector(term.label_selector), namespaces, wider)

    affinity, terms = pod.spec.affinity, []
    for rules, kind, sign in (
        (affinity.pod_affinity, TermKind.REQUIRES, 1),
        (affinity.pod_anti_affinity, TermKind.FORBIDS, -1),
    ):
        if rules is not None:
            terms += [compiled(term, kind) for term in rules.required]
            terms += [
                compiled(soft.pod_affinity_term, TermKind.PREFERS, sign * soft.weight) for soft in rules.preferred
            ]
    return terms


class PlacedTerms:
    def __init__(self, nodes: NodeTable) -> None:
        self.counts: Counts[Term] = Counts(nodes)
        self._index: SelectorIndex[Term] = SelectorIndex()

    def add(self, pod: Pod, row: int, sign: int) -> None:
        for term in terms_of(pod):
            if term not in self.counts:
                self._index.add(term, term.selector)
            self.counts.add(term, row, sign)
            if term not in self.counts:
                self._index.discard(term)

    def about(self, pod: Pod, namespace_labels: Labels) -> list[Term]:
        if not self._index:
            return []
        return [term for term in self._index.matching(pod.labels) if term.covers(pod.namespace, namespace_labels)]
