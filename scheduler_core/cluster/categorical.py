"""A property of nodes as small integers, so that a rule looks at each distinct value once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask
from scheduler_core.objects.node import Node

T = TypeVar("T", bound=Hashable)


class CategoricalColumn(Generic[T]):
    """Code 0 stands for a node without a value, and for a row without a node."""

    def __init__(self, read: Callable[[Node], T | None], nodes: Sequence[Node | None]) -> None:
        self._read = read
        self._code_of: dict[T | None, int] = {None: 0}
        self.values: list[T | None] = [None]
        self.codes = np.fromiter(map(self._encode, nodes), np.intp, len(nodes))
        self.given: Mask = self.codes > 0  # It is live, so do not modify it or keep it past the cycle.
        self._latest_among: tuple[bytes, Mask] | None = None

    def _encode(self, node: Node | None) -> int:
        value = None if node is None else self._read(node)
        if (code := self._code_of.get(value)) is None:
            code = self._code_of[value] = len(self.values)
            self.values.append(value)
        return code

    def set(self, row: int, node: Node | None) -> None:
        self.codes[row] = code = self._encode(node)
        self.given[row], self._latest_among = code > 0, None

    def code_of(self, value: T) -> int:
        return self._code_of.get(value, 0)

    def at(self, row: int) -> T | None:
        return self.values[int(self.codes[row])]

    def codes_among(self, nodes: Mask) -> Mask:
        """Indexed by code: whether any of these nodes has it. Replicas ask the same, so the latest answer is kept."""
        if self._latest_among is None or self._latest_among[0] != nodes.tobytes():
            self._latest_among = nodes.tobytes(), np.bincount(self.codes[nodes], minlength=len(self.values)) > 0
        return self._latest_among[1]

    def among(self, values: Iterable[T]) -> Mask:
        wanted = np.zeros(len(self.values), bool)
        wanted[[self._code_of[value] for value in values if value in self._code_of]] = True
        return wanted[self.codes]

    def measure(self, measure: Callable[[T], int]) -> Column:
        """`measure` of each node's value, and 0 without one."""
        return np.array([0 if value is None else measure(value) for value in self.values], np.int64)[self.codes]

    def where(self, holds: Callable[[T], bool]) -> Mask:
        return self.measure(holds) > 0

    def sum_by_value(self, counts: Column, among: Mask | None = None) -> Column:
        """Indexed by code."""
        rows = (counts != 0 if among is None else (counts != 0) & among).nonzero()[0]
        return np.bincount(self.codes.take(rows), counts.take(rows), len(self.values)).astype(np.int64)

    def domain_sums(self, counts: Column) -> Column:
        """For each node, the sum over all nodes that share its value, and 0 without one."""
        sums = self.sum_by_value(counts)
        sums[0] = 0
        return sums.take(self.codes)
