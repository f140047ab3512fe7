"""The pods that wait: ready to be tried, backing off, or parked until something changes that could help them."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from math import inf

from scheduler_core.cluster.changes import Change
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.objects.pod import Pod

RETRY_REGARDLESS_SECONDS = 300


class Place(StrEnum):
    ACTIVE = "active"
    BACKOFF = "backoff"
    PARKED = "unschedulable"
    GATED = "gated"
    TAKEN = "taken"  # By a cycle or a bind.


@dataclass(slots=True, eq=False)
class QueuedPod:
    pod: Pod
    first_seen: float
    state: PodState = PodState.QUEUED
    cause: str = ""
    message: str = ""
    attempts: int = 0
    routine: bool = False  # Whether only the passing of time brought on its latest attempt.
    last_reasons: object = None  # What its previous decision came to, by which a repeat is known.
    backoff_until: float = 0.0
    place: Place = Place.TAKEN
    retry_on: Change = Change.NONE
    ticket: int = -1  # A heap's entry counts only while it holds the pod's current ticket.


class SchedulingQueue:
    def __init__(self) -> None:
        self.waiting: dict[str, QueuedPod] = {}
        self.lengths: Counter[Place] = Counter()
        self._tickets = count()
        self._active: list[tuple[bool, int, int, QueuedPod]] = []
        self._timers: list[tuple[float, int, QueuedPod]] = []
        self._parked: dict[Change, dict[QueuedPod, None]] = defaultdict(dict)

    def add(self, pod: Pod, now: float) -> QueuedPod:
        entry = self.waiting[pod.uid] = QueuedPod(pod, now)
        self.lengths[entry.place] += 1
        return entry

    def discard(self, uid: str) -> QueuedPod | None:
        if entry := self.waiting.pop(uid, None):
            self._move(entry, Place.TAKEN)
            self.lengths[Place.TAKEN] -= 1
        return entry

    def holds(self, entry: QueuedPod) -> bool:
        return self.waiting.get(entry.pod.uid) is entry

    def activate(self, entry: QueuedPod, routine: bool = False) -> None:
        """A routine retry, with nothing changed, will most likely fail again, so all other pods go before it."""
        retry_on = entry.retry_on
        self._move(entry, Place.ACTIVE)
        if routine:
            self._listen(entry, retry_on)  # A real change still earns it its proper place.
        heapq.heappush(self._active, (routine, -entry.pod.priority, entry.ticket, entry))

    def gate(self, entry: QueuedPod) -> None:
        self._move(entry, Place.GATED)

    def back_off(self, entry: QueuedPod) -> None:
        self._move(entry, Place.BACKOFF)
        heapq.heappush(self._timers, (entry.backoff_until, entry.ticket, entry))

    def park(self, entry: QueuedPod, retry_on: Change, now: float) -> None:
        self._move(entry, Place.PARKED)
        self._listen(entry, retry_on)
        heapq.heappush(self._timers, (now + RETRY_REGARDLESS_SECONDS, entry.ticket, entry))

    def wake(self, change: Change) -> None:
        for retry_on in [retry_on for retry_on in self._parked if retry_on & change]:
            for entry in list(self._parked[retry_on]):
                self.back_off(entry)

    def pop(self, now: float) -> QueuedPod | None:
        if self._timers and self._timers[0][0] <= now:
            self._activate_due(now)
        while self._active:
            routine, _, ticket, entry = heapq.heappop(self._active)
            if ticket == entry.ticket:
                entry.routine = routine
                self._move(entry, Place.TAKEN)
                return entry
        return None

    def _activate_due(self, now: float) -> None:
        """Oldest first. How often each was tried before decides nothing, so that a what-if foretells who wins."""
        due = []
        while self._timers and self._timers[0][0] <= now:
            _, ticket, entry = heapq.heappop(self._timers)
            if ticket == entry.ticket:
                due.append(entry)
        for entry in sorted(due, key=lambda entry: (entry.pod.created, entry.pod.key)):
            self.activate(entry, routine=entry.place is Place.PARKED)

    @property
    def next_due(self) -> float:
        return self._timers[0][0] if self._timers else inf

    def sweep(self) -> None:
        """Drops void entries, which would otherwise hold on to their pods for minutes, or for all of a pause."""
        if len(self._timers) + len(self._active) > 2 * len(self.waiting):
            self._timers = sorted(timer for timer in self._timers if timer[1] == timer[2].ticket)
            self._active = sorted(turn for turn in self._active if turn[2] == turn[3].ticket)

    def _listen(self, entry: QueuedPod, retry_on: Change) -> None:
        entry.retry_on = retry_on
        self._parked[retry_on][entry] = None

    def _move(self, entry: QueuedPod, place: Place) -> None:
        if entry.retry_on is not Change.NONE:
            del self._parked[entry.retry_on][entry]
            if not self._parked[entry.retry_on]:
                del self._parked[entry.retry_on]
            entry.retry_on = Change.NONE
        self.lengths[entry.place] -= 1
        self.lengths[place] += 1
        entry.place, entry.ticket = place, next(self._tickets)
