"""Nodes by row, and what follows from their labels and specs alone."""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from scheduler_core.cluster.arrays import Mask, Rows, grown
from scheduler_core.cluster.categorical import CategoricalColumn
from scheduler_core.cluster.health import readiness_taint
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.slices import Sliced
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
        self._nodes_with_label: Counter[str] = Counter()
        self._columns = LruCache(256)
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
        """The names of the nodes by row, with "" where a row holds none. Stored decisions refer to nodes by it."""
        if self._roster is None:
            self._roster = tuple(node.name if node else "" for node in self.objects)
        return self._roster

    @property
    def rows(self) -> Rows:
        """Of the nodes that are present. Do not modify the array."""
        return self.memo("rows", lambda: self.present.nonzero()[0])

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
        if key not in self._nodes_with_label:  # All such keys share a column, since pods can name any number of them.
            return self._column("no label", lambda node: None)
        return self._column(("label", key), lambda node: node.labels.get(key))

    def prepare_labels(self, keys: Iterable[str]) -> Sliced[None]:
        """Builds in slices the columns that `label` would otherwise build at once."""
        for key in keys:
            if key in self._nodes_with_label and ("label", key) not in self._columns.values:
                self.label(key)
                yield len(self) // 2

    @property
    def taints(self) -> CategoricalColumn[tuple[Taint, ...]]:
        return self._column("taints", lambda node: node.spec.taints or None)

    @property
    def readiness_taints(self) -> CategoricalColumn[Taint]:
        return self._column("readiness", readiness_taint)

    @property
    def declared_features(self) -> CategoricalColumn[tuple[str, ...]]:
        return self._column("features", lambda node: node.status.declared_features or None)

    def _column(self, key: Hashable, read: Callable[[Node], Any]) -> CategoricalColumn[Any]:
        return self._columns.get(key, lambda: CategoricalColumn(read, self.objects))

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
        self._columns.clear()
        self._memo.clear()

    def set(self, row: int, node: Node | None, changed: bool) -> None:
        """`changed` is false where `node_changes` finds none, as for a heartbeat."""
        old, self.objects[row] = self.objects[row], node
        if not changed:
            return
        if old is None or node is None:
            self.count += 1 if node else -1
            self._roster = None
        self.present[row] = node is not None
        self.cordoned[row] = node is not None and node.spec.unschedulable
        for key in old.labels if old else ():
            self._nodes_with_label[key] -= 1
            if not self._nodes_with_label[key]:
                del self._nodes_with_label[key]
        for key in node.labels if node else ():
            self._nodes_with_label[key] += 1
        is_bloated = False
        for column in self._columns.values.values():
            column.set(row, node)
            is_bloated |= len(column.values) > 2 * len(self)
        if is_bloated:
            self._columns.clear()  # Nodes that came and went have left their values behind.
        self._memo.clear()
