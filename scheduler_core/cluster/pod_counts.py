"""Counts of matching pods on each node, kept for every selector in use, so that no cycle walks over pods."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Column
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.measures import Measure
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.selector_index import SelectorIndex, rarest_labels, selector_labels
from scheduler_core.cluster.slices import SLICE, Sliced, finish
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Requirement, Selector

LONGEST_LOG = 32_768


class Placement(NamedTuple):
    pod: Pod
    row: int


@dataclass(slots=True)
class _LazyCount:
    column: Column
    uncounted: list[Placement]  # Of the pods that were placed when the count began.
    log_position: int


class PodCounts:
    """Selectors here match a pod's `selector_labels`. Pods on Gone nodes are counted too, in rows that are not present.

    A selector's count follows every pod that comes or goes. A costly measure's count is lazy instead: it catches up
    when it is asked for, so that the pod which needs it pays for it, and no other.
    """

    def __init__(self, nodes: NodeTable, placements: dict[str, Placement]) -> None:
        self._nodes = nodes
        self._placements = placements
        self._uids: dict[str, dict[str, set[str]]] = {}  # By label key and value.
        self._in_use: SelectorIndex[Selector] = SelectorIndex()
        self._columns = LruCache(1024, on_drop=self._in_use.discard)
        self._lazy = LruCache(256)
        self._log: list[tuple[Pod, int, int]] = []  # Pods with their row and sign, while there are lazy counts.

    def count(self, selector: Selector) -> Column:
        """The column is live, so do not modify it or keep it past the cycle."""

        def start_counting() -> Column:
            self._in_use.add(selector, selector)
            rows = np.fromiter(map(itemgetter(1), self.select(selector)), np.intp)
            return np.bincount(rows, minlength=len(self._nodes))

        return self._columns.get(selector, start_counting)

    def prepare_count(self, selector: Selector) -> Sliced[None]:
        """A first count that was small is not worth a yield, which could put the pod behind long work."""
        if selector not in self._columns.values and (work := int(self.count(selector).sum())) > SLICE // 4:
            yield work

    def select(self, selector: Selector) -> Iterator[Placement]:
        labels = rarest_labels(selector, lambda label: len(self._uids.get(label[0], {}).get(label[1], ())))
        uids = set(self._placements) if labels is None else set[str]()
        for key, value in labels or ():
            uids.update(self._uids.get(key, {}).get(value, ()))
        for requirement in selector.requirements:
            if uids:
                uids = self._meeting(requirement, uids)
        return map(self._placements.__getitem__, uids)

    def _meeting(self, requirement: Requirement, uids: set[str]) -> set[str]:
        """Operations on sets are many times quicker than matching each pod."""
        by_value, without_label = self._uids.get(requirement.key, {}), requirement.accepts(None)
        values: Collection[str] = requirement.values
        if requirement.operator not in ("In", "NotIn"):
            values = [value for value in by_value if requirement.accepts(value) != without_label]
        exceptions = set[str]().union(*(uids & by_value[value] for value in values if value in by_value))
        if without_label:
            uids -= exceptions
        return uids if without_label else exceptions

    def measure(self, measure: Measure) -> Column:
        return finish(self.prepare_measure(measure))

    def prepare_measure(self, measure: Measure) -> Sliced[Column]:
        """When this returns, the lazy count is current."""
        pods_a_slice = max(SLICE // measure.work, 1)
        while True:
            count = self._lazy.get(measure, self._start_lazy_count)
            due = [(*count.uncounted.pop(), 1) for _ in range(min(len(count.uncounted), pods_a_slice))]
            logged = self._log[count.log_position : count.log_position + pods_a_slice - len(due)]
            count.log_position += len(logged)
            for pod, row, sign in due + logged:
                if amount := measure.of(pod):
                    count.column[row] += sign * amount
            if not count.uncounted and count.log_position == len(self._log):
                return count.column
            yield pods_a_slice * measure.work

    def _start_lazy_count(self) -> _LazyCount:
        return _LazyCount(np.zeros(len(self._nodes), np.int64), list(self._placements.values()), len(self._log))

    def add(self, pod: Pod, row: int, sign: int) -> None:
        labels, uid = selector_labels(pod), pod.uid
        for key, value in labels.items():
            if sign > 0:
                self._uids.setdefault(key, {}).setdefault(value, set()).add(uid)
            elif len(self._uids[key][value]) > 1:
                self._uids[key][value].remove(uid)
            elif len(self._uids[key]) > 1:
                del self._uids[key][value]
            else:
                del self._uids[key]
        if self._in_use:
            for selector in self._in_use.matching(labels):
                self._columns.values[selector][row] += sign
        if self._lazy.values:
            self._log.append((pod, row, sign))
            if len(self._log) > LONGEST_LOG:
                self._drop_lazy_counts()

    def _drop_lazy_counts(self) -> None:
        self._lazy.clear()
        self._log.clear()

    def grow(self) -> None:
        self._columns.clear()
        self._drop_lazy_counts()
