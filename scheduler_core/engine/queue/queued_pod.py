"""A pod that waits for this scheduler, and the lines in which such pods stand when they are ready to be tried."""

import heapq
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from scheduler_core.cluster.changes import Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.queue.wake_condition import WakeCondition
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.framework.hooks import LineOrder, QueueSort
from scheduler_core.objects.pod import Pod

MOST_SET_ASIDE = 500  # In one call of `pop`.


class Place(StrEnum):
    """The first four have the names of kube-scheduler's queues."""

    ACTIVE = "active"
    BACKOFF = "backoff"
    PARKED = "unschedulable"
    GATED = "gated"
    TAKEN = "taken"  # By an attempt or a bind.


class Parked(NamedTuple):
    until: WakeCondition
    at: float
    version: int  # Of the cluster.


@dataclass(slots=True, eq=False)
class QueuedPod:
    pod: Pod
    first_seen: float
    arrival: int  # Its number in the order in which pods joined the queue.
    state: PodState = PodState.QUEUED
    cause: str = ""
    message: str = ""
    attempts: int = 0
    routine: bool = False  # Whether only the passing of time brought on its latest attempt.
    last_reasons: object = None  # What its previous decision came to, by which a repeat is known.
    backoff_until: float = 0.0
    place: Place = Place.TAKEN
    in_attempt: bool = False  # Of a taken pod: whether it is still being judged, and not yet being bound.
    line: Hashable = None
    triggers: frozenset[Trigger] = frozenset()
    parked: Parked | None = None
    ticket: int = -1  # Each move gives a new one. An item in a heap is void unless it holds the current ticket.

    @property
    def since(self) -> float:
        return self.pod.created or self.first_seen


Turn = tuple[int, int, int, int, QueuedPod]  # The negated priority, the round, the arrival and the ticket.


def is_void(turn: Turn) -> bool:
    return turn[3] != turn[4].ticket


def first_of(entries: Iterable[QueuedPod], sorter: QueueSort, cluster: Cluster) -> QueuedPod | None:
    """The one whose turn would come first."""
    heads: dict[Hashable, QueuedPod] = {}
    for entry in sorted(entries, key=lambda entry: (-entry.pod.priority, entry.arrival)):
        heads.setdefault(entry.line, entry)
    if len(heads) < 2:
        return next(iter(heads.values()), None)
    order = sorter.new_order(cluster)
    for line, head in heads.items():
        order.set_head(line, head.pod)
    return heads[order.next_line()]


class ActivePods:
    """Each line is in order of priority, then of the round in which its pods became ready, and then of arrival."""

    def __init__(self, order: LineOrder) -> None:
        self._order = order
        self._lines: dict[Hashable, list[Turn]] = {}
        self._set_aside: dict[str, list[Turn]] = {}  # By namespace, while it may have no more binds open.

    def __bool__(self) -> bool:
        return bool(self._lines)

    def __len__(self) -> int:
        """Void items count too."""
        return sum(map(len, self._lines.values()))

    def push(self, entry: QueuedPod, round_number: int) -> None:
        self._push((-entry.pod.priority, round_number, entry.arrival, entry.ticket, entry))

    def pop(self, may_go: Callable[[str], bool], on_set_aside: Callable[[QueuedPod], None]) -> QueuedPod | None:
        """`may_go` is asked about namespaces. None can also mean that the next call is to look further."""
        for namespace in [namespace for namespace in self._set_aside if may_go(namespace)]:
            turns = self._set_aside[namespace]
            while turns and is_void(turns[0]):
                heapq.heappop(turns)
            if turns:
                self._push(heapq.heappop(turns))
            if not turns:
                del self._set_aside[namespace]
        for _ in range(MOST_SET_ASIDE):
            if not self._lines:
                break
            turn = self._pop(self._order.next_line() if len(self._lines) > 1 else next(iter(self._lines)))
            if not is_void(turn):
                if may_go(turn[4].pod.namespace):
                    return turn[4]
                heapq.heappush(self._set_aside.setdefault(turn[4].pod.namespace, []), turn)
                on_set_aside(turn[4])
        return None

    def sweep(self, order: LineOrder) -> None:
        """Drops the void items, and goes on with a new order."""
        turns = [turn for line in self._lines.values() for turn in line if not is_void(turn)]
        self._lines, self._order = {}, order
        for turn in turns:
            self._push(turn)

    def _push(self, turn: Turn) -> None:
        line = self._lines.setdefault(turn[4].line, [])
        heapq.heappush(line, turn)
        if line[0] is turn:
            self._order.set_head(turn[4].line, turn[4].pod)

    def _pop(self, name: Hashable) -> Turn:
        line = self._lines[name]
        turn = heapq.heappop(line)
        self._order.set_head(name, line[0][4].pod if line else None)
        if not line:
            del self._lines[name]
        return turn
