"""Nodes by row, and what follows from their labels and specs alone."""

import heapq
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from scheduler_core.cluster.arrays import Mask, grown
from scheduler_core.cluster.categorical import CategoricalColumn
from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.health import readiness_taint
from scheduler_core.cluster.lru import LruCache
from scheduler_core.objects.node import Node
from scheduler_core.objects.taints import Taint

T = TypeVar("T")

# Every cycle pays for the unused rows, so the table grows in small steps.
GROWTH = 64


class NodeTable:
    """A name keeps its row while its Node exists, and after that until it is forgotten."""

    def __init__(self) -> None:
        self.row_of: dict[str, int] = {}
        self.names: list[str] = []
        self.objects: list[Node | None] = []
        self.present: Mask = np.zeros(0, bool)
        self.cordoned: Mask = np.zeros(0, bool)
        self.count = 0
        self._free_rows: list[int] = []
        self._roster: tuple[str, ...] | None = None
        self._coded = LruCache(64)
        self._memo = LruCache(512)

    def __len__(self) -> int:
        """The length of every column, unused rows included."""
        return len(self.names)

    def __getitem__(self, row: int) -> Node:
        node = self.objects[row]
        if node is None:
            raise LookupError(f"row {row} holds no node")
        return node

    def get(self, name: str) -> Node | None:
        row = self.row_of.get(name)
        return None if row is None else self.objects[row]

    @property
    def roster(self) -> tuple[str, ...]:
        if self._roster is None:
            self._roster = tuple(node.name if node else "" for node in self.objects)
        return self._roster

    def none(self) -> Mask:
        return np.zeros(len(self.names), bool)

    def at_rows(self, rows: list[int]) -> Mask:
        mask = self.none()
        mask[rows] = True
        return mask

    def named(self, names: tuple[str, ...] | set[str]) -> Mask:
        mask = self.none()
        for name in names:
            if (row := self.row_of.get(name)) is not None:
                mask[row] = True
        return mask

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Caches what only a change to some node's labels, spec or readiness can alter. Do not modify the result."""
        return self._memo.get(key, compute)

    def label(self, key: str) -> CategoricalColumn[str]:
        return self._column(("label", key), lambda node: node.labels.get(key))

    @property
    def taints(self) -> CategoricalColumn[tuple[Taint, ...]]:
        return self._column("taints", lambda node: node.spec.taints or None)

    @property
    def readiness_taints(self) -> CategoricalColumn[Taint]:
        return self._column("readiness", readiness_taint)

    def _column(self, key: Hashable, read: Callable[[Node], Any]) -> CategoricalColumn[Any]:
        return self._coded.get(key, lambda: CategoricalColumn(read, self.objects))

    def add_row(self, name: str) -> int:
        if not self._free_rows:
            self._grow()
        row = self.row_of[name] = heapq.heappop(self._free_rows)
        self.names[row] = name
        return row

    def forget(self, row: int) -> None:
        del self.row_of[self.names[row]]
        self.names[row] = ""
        heapq.heappush(self._free_rows, row)

    def _grow(self) -> None:
        size = len(self) + GROWTH
        self._free_rows = list(range(len(self), size))
        self.names += [""] * GROWTH
        self.objects += [None] * GROWTH
        self.present, self.cordoned = grown(self.present, size), grown(self.cordoned, size)
        self._roster = None
        self._coded.clear()
        self._memo.clear()

    def set(self, row: int, node: Node | None) -> Change:
        old, self.objects[row] = self.objects[row], node
        change = _difference(old, node)
        if not change:
            return change
        if old is None or node is None:
            self.count += 1 if node else -1
            self._roster = None
        self.present[row] = node is not None
        self.cordoned[row] = node is not None and node.spec.unschedulable
        for column in self._coded.values.values():
            column.set(row, node)
        if any(len(column.values) > 2 * len(self) for column in self._coded.values.values()):
            self._coded.clear()  # Nodes that came and went have left their values behind.
        self._memo.clear()
        return change


def _difference(old: Node | None, new: Node | None) -> Change:
    if old is None or new is None:
        return Change.NODE_ADDED if new else Change.NODE_REMOVED if old else Change.NONE
    change = Change.NONE
    if old.labels != new.labels:
        change |= Change.NODE_LABELS
    if old.spec != new.spec:
        change |= Change.NODE_SPEC
    if old.status.allocatable != new.status.allocatable:
        change |= Change.NODE_RESOURCES
    if readiness_taint(old) != readiness_taint(new):
        change |= Change.NODE_HEALTH
    return change
