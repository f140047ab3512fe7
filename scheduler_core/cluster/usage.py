"""What each node offers, and what its pods request."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows, at_rows, grown
from scheduler_core.cluster.lru import LruCache
from scheduler_core.objects.quantity import CPU, LARGEST, MEMORY, Amounts
from scheduler_core.objects.shape import Shape

Selection = int | Rows | slice

LONGEST_LOG = 8192
FEW_REPLICAS = 6  # For fewer, NumPy is quicker one row at a time.


@dataclass(slots=True)
class _Derived:
    values: Column
    log_position: int
    by_amounts: dict[Hashable, Column] = field(default_factory=dict)  # Single values, since many nodes are alike.


class Usage:
    def __init__(self, size: int) -> None:
        self._zeros: Column = np.zeros(size, np.int64)
        self._allocatable: dict[str, Column] = defaultdict(self._new_column)
        self._requested: dict[str, Column] = defaultdict(self._new_column)
        self._free: dict[str, Column] = defaultdict(self._new_column)
        self._scored: dict[str, Column] = defaultdict(self._new_column)
        self._least_free: dict[str, int] = {}
        self._changed_rows: list[int] = []
        self._changed_at: dict[int, int] = {}  # The log's length just after each row's latest change.
        self._latest_amounts: Hashable = None  # Of the row that changed last, once they have been asked for.
        self._derived = LruCache(512)

    def _new_column(self) -> Column:
        return self._zeros.copy()

    def allocatable(self, resource: str) -> Column:
        return self._allocatable.get(resource, self._zeros)

    def requested(self, resource: str) -> Column:
        return self._requested.get(resource, self._zeros)

    def scored(self, resource: str) -> Column:
        """As `requested`, with the amounts that scoring assumes for containers that request no cpu or memory."""
        return self._scored.get(resource, self.requested(resource))

    def free(self, resource: str) -> Column:
        """Below zero on a node that is out of sync. The column is live, so do not modify it."""
        return self._free.get(resource, self._zeros)

    def least_free(self, resource: str, present: Mask) -> int:
        """Of any node. It is kept current while pods only come, and worked out anew after any other change."""
        if (least := self._least_free.get(resource)) is None:
            least = self._least_free[resource] = int(self.free(resource).min(where=present, initial=LARGEST))
        return least

    def requested_on(self, row: int) -> Amounts:
        return {resource: amount for resource, column in self._requested.items() if (amount := column.item(row))}

    def overdrawn(self, row: int) -> list[str]:
        return [resource for resource, column in self._free.items() if column.item(row) < 0]

    def overdrawn_rows(self) -> set[int]:
        return {row for column in self._free.values() for row in (column < 0).nonzero()[0].tolist()}

    def derive(self, key: Hashable, compute: Callable[[Selection], Column], rows: Rows) -> Column | int:
        """A function of each node's own amounts, at these rows. It is cached, and worked out again where they changed.

        For a single row it is a number, which costs every later step less than an array of one.
        """
        derived = self._derived.get(key, lambda: _Derived(compute(slice(None)), len(self._changed_rows)))
        if len(rows) != 1:
            self._catch_up(derived, compute)
            values = at_rows(derived.values, rows)
            return values if values.base is None else values.copy()
        # Each pod of a DaemonSet asks about its own node, which the previous pod's bind did not change.
        if self._changed_at.get(row := rows.item(), 0) > derived.log_position:
            self._catch_up(derived, compute)
        return int(derived.values.item(row))

    def _catch_up(self, derived: _Derived, compute: Callable[[Selection], Column]) -> None:
        position = len(self._changed_rows)
        behind = position - derived.log_position
        if behind > len(self._zeros) // 8:
            derived.values = compute(slice(None))
        elif behind == 1:
            # The usual case in a burst. NumPy is several times quicker with a scalar than with an array of one.
            row = self._changed_rows[-1]
            amounts = self._latest_amounts = self._latest_amounts or self._amounts_on(row)
            if (value := derived.by_amounts.get(amounts)) is None:
                value = derived.by_amounts[amounts] = compute(row)
            derived.values[row] = value
        elif behind:
            rows = np.array(self._changed_rows[derived.log_position :])
            derived.values[rows] = compute(rows)
        derived.log_position = position

    def _amounts_on(self, row: int) -> Hashable:
        """Columns are only ever added, so the two lengths tell which resource each number is of."""
        tables = self._allocatable, self._requested, self._scored
        return len(self._allocatable), *[column.item(row) for table in tables for column in table.values()]

    def set_allocatable(self, row: int, amounts: Amounts) -> None:
        for resource, amount in (dict.fromkeys(self._allocatable, 0) | amounts).items():
            self._allocatable[resource][row] = amount
            self._free[resource][row] = amount - self.requested(resource).item(row)
        self._least_free.clear()
        self._log(row)

    def add(self, row: int, shape: Shape, sign: int) -> None:
        for resource, amount in shape.requests.items():
            self._requested[resource][row] += sign * amount
            free = self._free[resource]
            free[row] -= sign * amount
            left = free.item(row)
            if sign < 0 or left < 0:  # A row that is overdrawn may hold no node.
                self._least_free.clear()
            elif left < self._least_free.get(resource, left):
                self._least_free[resource] = left
        for resource in (CPU, MEMORY):
            self._scored[resource][row] += sign * shape.scored_when_placed.get(resource, 0)
        self._log(row)

    def add_replicas(self, rows: list[int], shape: Shape) -> None:
        """One pod in each of `rows`, which may repeat."""
        if len(rows) < FEW_REPLICAS:
            for row in rows:
                self.add(row, shape, 1)
            return
        at = np.array(rows)
        for resource, amount in shape.requests.items():
            np.add.at(self._requested[resource], at, amount)
            np.subtract.at(self._free[resource], at, amount)
        for resource in (CPU, MEMORY):
            np.add.at(self._scored[resource], at, shape.scored_when_placed.get(resource, 0))
        self._least_free.clear()
        self._forget_derived()

    def _log(self, row: int) -> None:
        self._changed_rows.append(row)
        self._latest_amounts = None
        self._changed_at[row] = len(self._changed_rows)
        if len(self._changed_rows) > LONGEST_LOG:
            self._forget_derived()

    def _forget_derived(self) -> None:
        self._changed_rows.clear()
        self._changed_at.clear()
        self._derived.clear()

    def grow(self, size: int) -> None:
        self._zeros = grown(self._zeros, size)
        for columns in (self._allocatable, self._requested, self._free, self._scored):
            columns.update({key: grown(column, size) for key, column in columns.items()})
        self._forget_derived()
