"""Counts of matching pods on each node, kept current for every selector in use, so that no cycle walks over pods."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Column
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.selector_index import Label, SelectorIndex, rarest_labels, selector_labels
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector


class Placement(NamedTuple):
    pod: Pod
    row: int


class PodCounts:
    """Selectors here match a pod's `facts`. Pods on Gone nodes are counted too, in rows that are not present."""

    def __init__(self, nodes: NodeTable, placements: dict[str, Placement]) -> None:
        self._nodes = nodes
        self._placements = placements
        self._uids_by_label: dict[Label, set[str]] = {}
        self._in_use: SelectorIndex[Selector] = SelectorIndex()
        self._columns = LruCache(1024, on_drop=self._in_use.discard)

    def count(self, selector: Selector) -> Column:
        """Live: do not modify it, or keep it past the cycle."""

        def start_counting() -> Column:
            self._in_use.add(selector, selector)
            rows = np.fromiter((placement.row for placement in self.select(selector)), np.intp)
            return np.bincount(rows, minlength=len(self._nodes))

        return self._columns.get(selector, start_counting)

    def select(self, selector: Selector) -> Iterator[Placement]:
        labels = rarest_labels(selector, lambda label: len(self._uids_by_label.get(label, ())))
        for uids in [self._placements] if labels is None else (self._uids_by_label.get(at, ()) for at in labels):
            for uid in uids:
                placement = self._placements[uid]
                if selector.matches(selector_labels(placement.pod)):
                    yield placement

    def add(self, pod: Pod, row: int, sign: int) -> None:
        known, uid = selector_labels(pod), pod.uid
        for label in known.items():
            if sign > 0:
                self._uids_by_label.setdefault(label, set()).add(uid)
            elif len(self._uids_by_label[label]) > 1:
                self._uids_by_label[label].remove(uid)
            else:
                del self._uids_by_label[label]
        if self._in_use:
            for selector in self._in_use.matching(known):
                self._columns.values[selector][row] += sign

    def grow(self) -> None:
        self._columns.clear()
