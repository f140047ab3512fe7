"""Sorts nodes into groups that reach the same devices, and keeps a result for each group.

A group keeps its result until one of its pools changes. So a bind costs the next pod one node's work, however many
nodes there are.
"""

from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, grown
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.objects.devices import Device
from scheduler_core.plugins.devices.allocator import Amount
from scheduler_core.plugins.devices.inventory import DeviceInventory, DevicePool, PoolId, PoolPart
from scheduler_core.plugins.devices.suitability import (
    SHARED_OUT,
    WORK_BETWEEN_YIELDS,
    DeviceFilter,
    PoolUsage,
    RuledOut,
    Suitability,
    is_selected,
    judge_pool,
)

FEW_CHANGES = 128

Reach = tuple[PoolPart, ...]  # The devices that a node reaches, of the pools that concern the filters.


class NodeDevice(NamedTuple):
    """A device that a node reaches. The two lists have an entry for each filter."""

    pool: DevicePool
    position: int
    usage: PoolUsage
    ruled_out: list[RuledOut | None]
    shares: list[Amount]

    @property
    def device(self) -> Device:
        return self.pool.devices[self.position]


class NodeGroups:
    """A subclass judges one group in `_judge`. Results hold from `refresh` until the cluster changes."""

    def __init__(self, filters: Sequence[DeviceFilter], inventory: DeviceInventory, columns: int) -> None:
        self.inventory = inventory
        self.drivers: set[str] = set()  # Of the devices that any filter selects.
        self.has_class: Mask = np.zeros(0, bool)  # By row, whether it reaches any device of a filter's class.
        self._filters = filters
        self._log: list[int | PoolId] | None = None
        self._read = 0
        self._suitability: dict[DevicePool, list[Suitability]] = {}  # By filter.
        self._groups: list[Reach] = []
        self._group_numbers: dict[Reach, int] = {}
        self._groups_by_pool: dict[PoolId, list[int]] = {}
        self._group_of_row: Column = np.zeros(0, np.int64)
        self._results: list[Column] = [np.zeros(0, np.int64)] * columns  # Each has a number for each group.
        self._stale_rows: set[int] = set()
        self._stale_groups: set[int] = set()

    def _judge(self, number: int) -> Sliced[None]:
        """Sets the group's results before its first yield, or else marks the group as stale again."""
        raise NotImplementedError

    def _by_row(self, column: int) -> Column:
        return self._results[column][self._group_of_row]

    @property
    def is_nearly_fresh(self) -> bool:
        """Whether `refresh` has little to do."""
        stale = len(self._stale_rows) + len(self._stale_groups) + len(self.inventory.log) - self._read
        return self._log is self.inventory.log and stale <= FEW_CHANGES

    def refresh(self) -> Sliced[None]:
        """It does not yield for as little work as a bind leaves, so that such an attempt ends in its first slice."""
        work = 0
        while self._read_log():
            rows, groups = self._stale_rows, self._stale_groups
            for done in self._regroup(rows.pop()) if rows else self._judge(groups.pop()):
                if (work := work + done) >= WORK_BETWEEN_YIELDS:
                    yield work
                    work = 0

    def _read_log(self) -> bool:
        """Returns whether anything is stale."""
        log, size = self.inventory.log, len(self.inventory.cluster.nodes)
        # Pools that were replaced leave their groups behind.
        kept = max(len(self._groups) - 2 * size, len(self._suitability) - 2 * self.inventory.pool_count)
        if log is not self._log or kept > 64:
            self._log, self._read = log, len(log)
            self._groups, self._group_numbers, self._groups_by_pool = [], {}, {}
            self._suitability = {}
            self._group_of_row, self.has_class = np.zeros(0, np.int64), np.zeros(0, bool)
            self._stale_rows.clear()
            self._stale_groups.clear()
        if (known := len(self._group_of_row)) < size:
            self._group_of_row, self.has_class = grown(self._group_of_row, size), grown(self.has_class, size)
            self._stale_rows.update(range(known, size))
        for change in log[self._read :]:
            if isinstance(change, int):
                self._stale_rows.add(change)
            else:
                self._stale_groups.update(self._groups_by_pool.get(change, ()))
        self._read = len(log)
        return bool(self._stale_rows or self._stale_groups)

    def _regroup(self, row: int) -> Sliced[None]:
        """Other attempts run at each yield, and may refresh this object too, so a row that yields stays stale."""
        work, parts = self.inventory.work_to_reach(row), self.inventory.in_reach(row)
        if unjudged := [part.pool for part in parts if part.pool not in self._suitability]:
            self._stale_rows.add(row)
            yield work
            for pool in unjudged:
                judged = []
                for each in self._filters:
                    judged.append((yield from judge_pool(each, pool, self.inventory)))
                self._suitability[pool] = judged
            return
        reach = self.reach_of(row)
        if (number := self._group_numbers.get(reach)) is None:
            number = self._group_numbers[reach] = len(self._groups)
            self._groups.append(reach)
            if number == len(self._results[0]):
                self._results = [grown(column, 2 * number + 8) for column in self._results]
            self._stale_groups.add(number)
            for pool, _ in reach:
                self._groups_by_pool.setdefault(pool.id, []).append(number)
                self.drivers.add(pool.id.driver)
        self._group_of_row[row] = number
        self.has_class[row] = any(each.has_class for pool, _ in parts for each in self._suitability[pool])
        yield work + 5 + sum(len(part.positions) for part in reach) // 16

    def reach_of(self, row: int) -> Reach:
        """Needs no `refresh`, and neither does `devices_of`."""
        return tuple(part for part in self.inventory.in_reach(row) if self._concerns(part.pool))

    def _concerns(self, pool: DevicePool) -> bool:
        return any(each.concerns_request for each in self._suitability_of(pool))

    def _suitability_of(self, pool: DevicePool) -> list[Suitability]:
        return self._suitability.get(pool) or [finish(judge_pool(each, pool, self.inventory)) for each in self._filters]

    def devices_of(self, reach: Reach, freed: Set[str] = frozenset()) -> list[NodeDevice]:
        """`freed` has the keys of claims that count as deallocated."""
        devices = []
        for pool, positions in reach:
            usage, judged = PoolUsage(pool, self.inventory, freed), self._suitability_of(pool)
            for position in positions:
                shares = [each.shares[position] for each in judged]
                ruled_out = [each.ruled_out[position] for each in judged]
                if usage.counts_for(position):
                    for number, wanted in enumerate(self._filters):
                        if is_selected(known := ruled_out[number]):
                            obstacle = usage.obstacle(position, shares[number], wanted)
                            # A request for all devices passes over one whose capacity is used up, even if tainted.
                            ruled_out[number] = obstacle if known is None or obstacle is SHARED_OUT else known
                devices.append(NodeDevice(pool, position, usage, ruled_out, shares))
        return devices

    def unconcerned_at(self, row: int, number: int) -> list[RuledOut | None]:
        """Why one filter rules out each device of the pools that the node's group leaves out."""
        parts = (part for part in self.inventory.in_reach(row) if not self._concerns(part.pool))
        return [self._suitability_of(pool)[number].ruled_out[at] for pool, positions in parts for at in positions]
