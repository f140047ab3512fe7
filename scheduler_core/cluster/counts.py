"""How many of each key every node holds, where a key is a host port, an image, a claim or the like."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np

from scheduler_core.cluster.arrays import Column
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.pod import Pod

Key = TypeVar("Key", bound=Hashable)


class Counts(Generic[Key]):
    """Sparse for every key, since most are on few nodes, and also dense for the keys that cycles ask about."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._sparse: dict[Key, dict[int, int]] = {}
        self._dense = LruCache(256)

    def __iter__(self) -> Iterator[Key]:
        """The keys that some node holds."""
        return iter(self._sparse)

    def __bool__(self) -> bool:
        return bool(self._sparse)

    def __contains__(self, key: Key) -> bool:
        return key in self._sparse

    def by_row(self, key: Key) -> dict[int, int]:
        return self._sparse.get(key, {})

    def column(self, key: Key) -> Column:
        def densify() -> Column:
            column, counts = np.zeros(len(self._nodes), np.int64), self.by_row(key)
            column[list(counts)] = list(counts.values())
            return column

        column = self._dense.get(key, densify)
        if len(column) != len(self._nodes):
            column = self._dense.values[key] = densify()
        return column

    def add(self, key: Key, row: int, amount: int) -> None:
        counts = self._sparse.setdefault(key, {})
        if count := counts.get(row, 0) + amount:
            counts[row] = count
        else:
            del counts[row]
            if not counts:
                del self._sparse[key]
        if (column := self._dense.values.get(key)) is not None and row < len(column):
            column[row] = count


class PodIndex(Counts[Key]):
    """How many pods on each node hold each key, such as a host port. A subclass says which keys a pod holds."""

    @staticmethod
    def keys_of(pod: Pod) -> Iterable[Key]:
        raise NotImplementedError

    def count_pod(self, pod: Pod, row: int, sign: int) -> None:
        for key in self.keys_of(pod):
            self.add(key, row, sign)
