"""Pod affinity terms: those of the pod being judged, and an index of those that other pods carry."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from scheduler_core.cluster.cluster import Cluster, ClusterIndex
from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.measures import Matching, MatchingMany, Measure
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.selector_index import SelectorIndex, in_namespaces
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.objects.affinity import PodAffinityTerm
from scheduler_core.objects.base import Labels, Object
from scheduler_core.objects.groups import Namespace
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import EVERYTHING, Selector, compile_selector
from scheduler_core.objects.shape import Shape

FEW_TERMS = 8  # More than this are counted together, so that a cycle does not grow with them.
TERM_WORK = 20  # The work of compiling one term, in the units of a slice.


class TermKind(StrEnum):
    REQUIRES = auto()
    FORBIDS = auto()
    PREFERS = auto()  # For or against, by the sign of the weight.


class Term(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    kind: TermKind
    weight: int
    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None

    def covers(self, namespace: str, namespace_labels: Labels) -> bool:
        wider = self.namespace_selector
        return namespace in self.namespaces or (wider is not None and wider.matches(namespace_labels))


# Replicas share their compiled terms, by namespace, for as long as any of them exists.
_compiled: WeakKeyDictionary[Shape, dict[str, tuple[Term, ...]]] = WeakKeyDictionary()


def has_terms(pod: Pod) -> bool:
    affinity = pod.spec.affinity
    return affinity.pod_affinity is not None or affinity.pod_anti_affinity is not None


def terms_of(pod: Pod) -> tuple[Term, ...]:
    return finish(_compile_terms(pod)) if has_terms(pod) else ()


def _compile_terms(pod: Pod) -> Sliced[tuple[Term, ...]]:
    known = _compiled.setdefault(pod.shape, {})
    if pod.namespace not in known:
        terms = []
        for term, kind, weight in _written_terms(pod):
            wider = compile_selector(term.namespace_selector) if term.namespace_selector else None
            namespaces = term.namespaces or ((pod.namespace,) if wider is None else ())
            terms.append(
                Term(kind, weight, term.topology_key, compile_selector(term.label_selector), namespaces, wider)
            )
            if len(terms) > FEW_TERMS:
                yield TERM_WORK // 2
        known[pod.namespace] = tuple(terms)
    return known[pod.namespace]


def _written_terms(pod: Pod) -> Iterator[tuple[PodAffinityTerm, TermKind, int]]:
    affinity = pod.spec.affinity
    for rules, kind, sign in (
        (affinity.pod_affinity, TermKind.REQUIRES, 1),
        (affinity.pod_anti_affinity, TermKind.FORBIDS, -1),
    ):
        if rules is not None:
            yield from ((term, kind, 0) for term in rules.required)
            yield from ((soft.pod_affinity_term, TermKind.PREFERS, sign * soft.weight) for soft in rules.preferred)


class CarriedTerms(PodIndex[Term]):
    """How many pods on each node carry each term."""

    keys_of = staticmethod(terms_of)

    def __init__(self, nodes: NodeTable) -> None:
        super().__init__(nodes)
        self._by_selector: SelectorIndex[Term] = SelectorIndex()

    def add(self, key: Term, row: int, amount: int) -> None:
        known = key in self
        super().add(key, row, amount)
        if not known:
            self._by_selector.add(key, key.selector)
        elif key not in self:
            self._by_selector.discard(key)

    def about(self, pod: Pod, cluster: Cluster) -> list[Term]:
        if not self._by_selector:
            return []
        labels = cluster.groups.namespace_labels(pod.namespace)
        return [term for term in self._by_selector.matching(pod.labels) if term.covers(pod.namespace, labels)]


class TermGroup(NamedTuple):
    """One term, or many of one kind and topology key that are counted together."""

    topology_key: str
    measure: Measure
    weight: int  # By which to multiply the count.
    described: str  # The pods that it selects.
    merged: bool = False  # A pod then counts once for each term that it matches, so the count is no number of pods.


class OwnTerms(NamedTuple):
    required: list[TermGroup]  # One for each topology key. They share a measure: the pods that match every term.
    forbidden: list[TermGroup]
    preferred: list[TermGroup]


NO_TERMS = OwnTerms([], [], [])


class ResolvedTerms(ClusterIndex):
    """The terms of the pods judged lately, with their namespace selectors resolved."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._known = LruCache(512)

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old or new, Namespace) and not (old and new and old.labels == new.labels):
            self._known = LruCache(512)

    def resolve(self, pod: Pod) -> Sliced[OwnTerms]:
        key = pod.shape, pod.namespace
        while key not in (known := self._known).values:  # A namespace that changes meanwhile starts the work anew.
            known.put(key, (yield from self._resolve((yield from _compile_terms(pod)))))
        own: OwnTerms = known.get(key, lambda: NO_TERMS)
        return own

    def _resolve(self, terms: tuple[Term, ...]) -> Sliced[OwnTerms]:
        many = len(terms) > FEW_TERMS
        selected: dict[TermKind, list[tuple[Term, Selector]]] = defaultdict(list)
        for term in terms:
            selected[term.kind].append((term, self._pods_of(term)))
            if many:
                yield TERM_WORK // 2 + (len(self.cluster.store[Namespace]) if term.namespace_selector else 0)
        forbidden = yield from _grouped(selected[TermKind.FORBIDS], many)
        preferred = yield from _grouped(selected[TermKind.PREFERS], many)
        return OwnTerms((yield from _required(selected[TermKind.REQUIRES])), forbidden, preferred)

    def _pods_of(self, term: Term) -> Selector:
        wider = term.namespace_selector
        if wider == EVERYTHING:
            return term.selector
        matching = self.cluster.groups.namespaces_matching(wider) if wider else ()
        return term.selector & in_namespaces(*term.namespaces, *matching)


def _required(terms: list[tuple[Term, Selector]]) -> Sliced[list[TermGroup]]:
    """kube-scheduler counts only pods that match all of the terms at once."""
    company = Selector(tuple(dict.fromkeys(each for _, selector in terms for each in selector.requirements)))
    many = len(company.requirements) > 4 * FEW_TERMS
    measure = (yield from MatchingMany.build({company: 1})) if many else Matching(company)
    wanted = list(dict.fromkeys(term.selector for term, _ in terms))
    described = " and ".join(map(str, wanted[:FEW_TERMS])) + _more(len(wanted) - FEW_TERMS)
    return [TermGroup(key, measure, 1, described) for key in dict.fromkeys(term.topology_key for term, _ in terms)]


def _grouped(terms: list[tuple[Term, Selector]], many: bool) -> Sliced[list[TermGroup]]:
    if not many:
        return [TermGroup(term.topology_key, Matching(pods), term.weight, str(term.selector)) for term, pods in terms]
    by_key: dict[str, list[tuple[Term, Selector]]] = defaultdict(list)
    for term, pods in terms:
        by_key[term.topology_key].append((term, pods))
    groups = []
    for key, alike in by_key.items():
        weights: dict[Selector, int] = {}
        for term, pods in alike:
            weights[pods] = weights.get(pods, 0) + (term.weight if term.kind is TermKind.PREFERS else 1)
        described = str(alike[0][0].selector) + _more(len(alike) - 1, "or")
        groups.append(TermGroup(key, (yield from MatchingMany.build(weights)), 1, described, merged=len(alike) > 1))
    return groups


def _more(count: int, joint: str = "and") -> str:
    return f" {joint} {count:,} more terms" if count > 0 else ""
