"""Offers the room that a pod leaves to the waiting pods that could use it, one at a time and in queue order.

An offer ends when no waiting pod fits what is left. So a pod's end costs one attempt, however long the queue.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, grown
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import COLUMN_WORK
from scheduler_core.engine.queue.queued_pod import QueuedPod, first_of
from scheduler_core.engine.queue.wake_condition import RoomNeed
from scheduler_core.framework.hooks import QueueSort
from scheduler_core.objects.pod import Pod

NEVER = 1 << 62
LONGEST_WAIT_FOR_A_TAKER = 1  # Seconds. Its namespace's binds may hang.

Kept = tuple[Container[str], float]  # The UIDs of the gang for which room is kept, and since when it waits.


@dataclass(slots=True)
class _Offer:
    ticket: int  # Only pods that were parked before this ticket have not seen the room yet.
    leavers: set[tuple[int, str]] = field(default_factory=set)  # The priority and scheduler of the pods that left.


class _Needs:
    """The needs of waiting pods as columns with a slot for each pod. All may evict the same schedulers' pods."""

    def __init__(self, schedulers: frozenset[str] | None) -> None:
        self._schedulers = schedulers
        self.slot_of: dict[QueuedPod, int] = {}
        self._waiting: list[tuple[QueuedPod, RoomNeed] | None] = []
        self._free_slots: list[int] = []
        self._fields: dict[str, Column] = defaultdict(self._new_column)
        self._requests: dict[str, Column] = defaultdict(self._new_column)

    def _new_column(self) -> Column:
        return np.zeros(len(self._waiting), np.int64)

    def add(self, entry: QueuedPod, need: RoomNeed, nominated_row: int) -> None:
        if not self._free_slots:
            self._grow()
        slot = self.slot_of[entry] = self._free_slots.pop()
        self._waiting[slot] = entry, need
        fields = self._fields
        fields["ticket"][slot], fields["arrival"][slot] = entry.ticket, entry.arrival
        fields["priority"][slot], fields["nominated_row"][slot] = entry.pod.priority, nominated_row
        fields["since"][slot] = entry.since
        fields["evicts_below"][slot] = need.rule.below_priority if need.rule else -NEVER
        for resource, amount in need.requests.items():
            self._requests[resource][slot] = amount

    def remove(self, entry: QueuedPod) -> None:
        self._free_slots.append(slot := self.slot_of.pop(entry))
        self._waiting[slot], self._fields["ticket"][slot] = None, NEVER
        for column in self._requests.values():
            column[slot] = 0

    def _grow(self) -> None:
        old, size = len(self._waiting), max(2 * len(self._waiting), 16)
        self._fields["ticket"] = grown(self._fields["ticket"], size, NEVER)
        self._waiting += [None] * (size - old)
        self._free_slots = list(range(old, size))
        for columns in (self._fields, self._requests):
            columns.update({name: grown(column, size) for name, column in columns.items()})

    def able_to_use(self, row: int, offer: _Offer, cluster: Cluster, kept: Kept) -> Iterator[QueuedPod]:
        """In order of priority and then of arrival."""
        fields = self._fields
        fits = by_evicting = fields["ticket"] < offer.ticket
        by_evicting = by_evicting & self._gains_from(offer)
        evictable = self._evictable(row, cluster) if np.count_nonzero(by_evicting) else []
        # How many of those each pod may evict.
        reach = np.searchsorted([pod.priority for pod in evictable], fields["evicts_below"]) if evictable else 0
        is_nominated, yields_to = fields["nominated_row"] == row, []
        for nominee in cluster.nominator.by_row.get(row, {}).values():
            is_earlier = nominee.uid in kept[0] and fields["since"] < int(kept[1])
            yields_to.append((nominee, fields["priority"] + is_earlier <= nominee.priority))
        for resource, wanted in self._requests.items():
            room = cluster.usage.free(resource).item(row) + wanted * is_nominated
            for nominee, yields in yields_to:
                room -= nominee.requests.get(resource, 0) * yields
            has_enough = (wanted <= room) | (wanted == 0)
            fits = fits & has_enough
            if evictable:
                freed = np.cumsum([0, *(pod.requests.get(resource, 0) for pod in evictable)])
                has_enough |= wanted <= room + freed[reach]
            by_evicting &= has_enough
        slots = (fits | by_evicting).nonzero()[0]
        for slot in slots[np.lexsort((fields["arrival"][slots], -fields["priority"][slots]))]:
            entry, need = self._waiting[slot]
            if (fits[slot] and _has(need.only_lacking, row)) or (by_evicting[slot] and _has(need.preemptible, row)):
                yield entry

    def _gains_from(self, offer: _Offer) -> Mask:
        """A pod gains nothing for its preemption from the leaving of a pod that it could have evicted anyway."""
        below = self._fields["evicts_below"]
        highest = max(priority if self._covers(scheduler) else NEVER for priority, scheduler in offer.leavers)
        return (below <= highest) & (below > -NEVER)

    def _evictable(self, row: int, cluster: Cluster) -> list[Pod]:
        pods = (pod for pod in cluster.placed.by_row[row].values() if self._covers(pod.spec.scheduler_name))
        return sorted(pods, key=lambda pod: pod.priority)

    def _covers(self, scheduler: str) -> bool:
        return self._schedulers is None or scheduler in self._schedulers


def _has(packed: bytes, row: int) -> bool:
    return row >> 3 < len(packed) and bool(packed[row >> 3] & 128 >> (row & 7))


class FreedRoom:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.kept: Kept = (), 0
        self._latest_taker: tuple[QueuedPod | None, float] = None, 0.0  # With the time at which it was woken.
        self._tables: dict[frozenset[str] | None, _Needs] = {}
        self._table_of: dict[QueuedPod, _Needs] = {}
        self._lines: Counter[Hashable] = Counter()
        self._due: dict[int, _Offer] = {}  # By row.
        self._taken_up: dict[QueuedPod, tuple[int, _Offer]] = {}  # Each waits for the attempt of the pod that it woke.

    @property
    def has_waiters(self) -> bool:
        return bool(self._table_of)

    @property
    def has_offers_due(self) -> bool:
        """Between lines, each taker changes whose turn is next, so its attempt comes before the next offer."""
        if self._due and len(self._lines) > 1:
            taker, since = self._latest_taker
            return taker not in self._taken_up or self._cluster.now >= since + LONGEST_WAIT_FOR_A_TAKER
        return bool(self._due)

    @property
    def work_for_an_offer(self) -> int:
        return 4 * COLUMN_WORK + len(self._table_of) // 8

    def add(self, entry: QueuedPod, need: RoomNeed) -> None:
        schedulers = need.rule.schedulers if need.rule else None
        if schedulers not in self._tables:
            self._tables[schedulers] = _Needs(schedulers)
        nominated = self._cluster.nominator.by_uid.get(entry.pod.uid)
        self._table_of[entry] = table = self._tables[schedulers]
        table.add(entry, need, nominated.row if nominated else -1)
        self._lines[entry.line] += 1

    def discard(self, entry: QueuedPod) -> None:
        if table := self._table_of.pop(entry, None):
            table.remove(entry)
            self._lines[entry.line] -= 1
            if not self._lines[entry.line]:
                del self._lines[entry.line]
            if not self._table_of:
                self._tables.clear()

    def offer(self, row: int, leaver: Pod, ticket: int) -> None:
        # No pod could have evicted a nominee, and yet a queue's guarantee keeps its room against any priority.
        priority = leaver.priority if leaver.spec.node_name else NEVER
        self._reopen(row, _Offer(ticket, {(priority, leaver.spec.scheduler_name)}))

    def attempt_ended(self, entry: QueuedPod) -> None:
        if taken_up := self._taken_up.pop(entry, None):
            self._reopen(*taken_up)

    def _reopen(self, row: int, offer: _Offer) -> None:
        if (known := self._due.setdefault(row, offer)) is not offer:
            known.ticket = max(known.ticket, offer.ticket)
            known.leavers |= offer.leavers

    def next_taker(self, sorter: QueueSort) -> QueuedPod | None:
        """Takes one offer that is due, and returns the pod to wake for it, if any can use the room."""
        offer = self._due.pop(row := next(iter(self._due)))
        able: list[QueuedPod] = []
        for table in self._tables.values():
            heads: dict[Hashable, QueuedPod] = {}
            for entry in table.able_to_use(row, offer, self._cluster, self.kept):
                heads.setdefault(entry.line, entry)
                if len(heads) == len(self._lines):
                    break
            able += heads.values()
        if taker := first_of(able, sorter, self._cluster):
            self._taken_up[taker], self._latest_taker = (row, offer), (taker, self._cluster.now)
        return taker
