"""What a rule counts of pods: a requested resource, a match with selectors, or the keys of an index.

A measure gives a number for any one pod, and a column for the pods on all nodes. With both, the engine can add
nominated pods to a count, take victims out of it, and tell whether a pod that comes or goes matters to a refused pod.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from scheduler_core.cluster.arrays import Column
from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.selector_index import SelectorIndex, selector_labels
from scheduler_core.cluster.slices import Sliced
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector

if TYPE_CHECKING:
    from scheduler_core.cluster.pods_on_nodes import PodsOnNodes

FEW_KEYS = 4


class Measure:
    """Subclasses are hashable, and equal where they count alike."""

    __slots__ = ()

    @property
    def work(self) -> int:
        """The most that `of` can cost, in the units of a slice."""
        return 1

    def of(self, pod: Pod) -> int:
        raise NotImplementedError

    def by_node(self, pods: "PodsOnNodes") -> Column:
        """The sum over each node's pods. The column may be live, so do not modify it or keep it past the cycle."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Requested(Measure):
    resource: str

    def of(self, pod: Pod) -> int:
        return pod.shape.requests.get(self.resource, 0)

    def by_node(self, pods: "PodsOnNodes") -> Column:
        return pods.usage.requested(self.resource)


@dataclass(frozen=True, slots=True)
class Matching(Measure):
    """1 for a pod whose `selector_labels` match."""

    selector: Selector

    @property
    def work(self) -> int:
        return 1 + len(self.selector.requirements)

    def of(self, pod: Pod) -> int:
        return self.selector.matches(selector_labels(pod))

    def by_node(self, pods: "PodsOnNodes") -> Column:
        return pods.pod_counts.count(self.selector)


class MatchingMany(Measure):
    """The summed weights of all selectors that match a pod, for a rule with too many selectors to count one by one.

    The first count looks at every placed pod, so a plugin asks for it in `prepare`, where it comes in slices.
    """

    __slots__ = ("_hash", "_index", "_weights", "_work")

    def __init__(self, weights: dict[Selector, int], index: SelectorIndex[Selector]) -> None:
        self._weights, self._index = weights, index
        self._hash = hash(tuple(weights.items()))
        self._work = 2 + index.most_tried * max(len(selector.requirements) for selector in weights)

    @classmethod
    def build(cls, weights: dict[Selector, int]) -> Sliced["MatchingMany"]:
        index: SelectorIndex[Selector] = SelectorIndex()
        for selector in weights:
            index.add(selector, selector)
            yield 3 * len(selector.requirements)
        return cls(weights, index)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, MatchingMany) and self._weights == other._weights)

    @property
    def work(self) -> int:
        return self._work

    def of(self, pod: Pod) -> int:
        return sum(self._weights[selector] for selector in self._index.matching(selector_labels(pod)))

    def by_node(self, pods: "PodsOnNodes") -> Column:
        return pods.pod_counts.measure(self)


@dataclass(frozen=True, slots=True)
class Holding(Measure):
    """How many of these keys of an index a pod holds."""

    index: type[PodIndex[Any]]
    keys: frozenset[Hashable]

    @classmethod
    def any_of(cls, index: type[PodIndex[Any]], keys: Iterable[Hashable]) -> "Holding":
        return cls(index, frozenset(keys))

    def of(self, pod: Pod) -> int:
        return sum(key in self.keys for key in self.index.keys_of(pod))

    def by_node(self, pods: "PodsOnNodes") -> Column:
        index = pods.index(self.index)
        if len(self.keys) <= FEW_KEYS:
            first, *others = (index.column(key) for key in self.keys)
            return sum(others, first)
        column = np.zeros(len(pods.nodes), np.int64)
        for key in self.keys:
            for row, count in index.by_row(key).items():
                column[row] += count
        return column
