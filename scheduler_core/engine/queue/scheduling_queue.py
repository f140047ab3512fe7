"""The pods that wait: ready to be tried, backing off, gated, or parked until a change that could help them."""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from math import inf

from scheduler_core.cluster.changes import ChangeKind, InTurn, UseFell
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import SLICE
from scheduler_core.engine.queue.freed_room import FreedRoom
from scheduler_core.engine.queue.freed_use import FreedUse
from scheduler_core.engine.queue.guarded_sort import GuardedSort
from scheduler_core.engine.queue.queued_pod import ActivePods, Parked, Place, QueuedPod
from scheduler_core.engine.queue.wake_condition import Listeners, WakeCondition
from scheduler_core.framework.hooks import QueueSort
from scheduler_core.objects.pod import Pod

RETRY_REGARDLESS_SECONDS = 300
# Routine retries are left out while they are sure to fail, but not for so long that the pod's event would expire.
LONGEST_PARKED_SECONDS = 1500
MOVE_WORK = 6  # To move one pod from place to place.
CHANGES_AT_ONCE = 64


class SchedulingQueue:
    def __init__(self, cluster: Cluster, sorter: QueueSort) -> None:
        self.waiting: dict[str, QueuedPod] = {}
        self.lengths: Counter[Place] = Counter()
        self.retry_regardless_after: float = RETRY_REGARDLESS_SECONDS
        self.sorter = sorter = GuardedSort(sorter)
        self._cluster = cluster
        self._tickets = count(1)
        self._active = ActivePods(sorter.new_order(cluster))
        # Retries with nothing changed, which will most likely fail again.
        self._routine = ActivePods(sorter.new_order(cluster))
        self._timers: list[tuple[float, int, bool, QueuedPod]] = []  # When, the ticket, and whether it is routine.
        self._round = 0  # Pods that become ready together share a round, and so go in order of arrival.
        self._listeners: Listeners[QueuedPod] = Listeners()
        self._freed_room = FreedRoom(cluster)
        self._freed_use = FreedUse(cluster)
        self._seen_version = cluster.changes.version
        self._latest_version_of = dict.fromkeys(ChangeKind, 0)  # Of the changes that a parked pod could have seen.
        self._skipped_to = 0  # The changes up to this version may have been of any kind.
        self._unheard: deque[range] = deque()  # Versions of the cluster whose changes are to wake no pod.
        self._to_wake: deque[Iterator[tuple[QueuedPod, int]]] = deque()  # With the ticket at which each was woken.

    def set_sorter(self, sorter: QueueSort) -> None:
        """A pod stays in its old line until it is activated again."""
        self.sorter = sorter = GuardedSort(sorter)
        for pods in (self._active, self._routine):
            pods.sweep(sorter.new_order(self._cluster))

    def add(self, pod: Pod) -> QueuedPod:
        entry = self.waiting[pod.uid] = QueuedPod(pod, self._cluster.now, next(self._tickets))
        self.lengths[entry.place] += 1
        return entry

    def discard(self, uid: str) -> None:
        if entry := self.waiting.pop(uid, None):
            self.take(entry)
            self.attempt_ended(entry)
            self.lengths[Place.TAKEN] -= 1

    def holds(self, entry: QueuedPod) -> bool:
        return self.waiting.get(entry.pod.uid) is entry

    def activate(self, entry: QueuedPod, round_number: int | None = None) -> None:
        self._move(entry, Place.ACTIVE)
        entry.line = self.sorter.line_of(entry.pod, self._cluster)
        self._active.push(entry, entry.ticket if round_number is None else round_number)

    def take(self, entry: QueuedPod) -> None:
        self._move(entry, Place.TAKEN)

    def attempt_ended(self, entry: QueuedPod) -> None:
        entry.in_attempt = False
        self._freed_room.attempt_ended(entry)
        if behind := self._freed_use.attempt_ended(entry):
            self._wake(behind)

    def gate(self, entry: QueuedPod, until: WakeCondition) -> None:
        self._move(entry, Place.GATED)
        self._listen(entry, until)
        self.attempt_ended(entry)

    def back_off(self, entry: QueuedPod) -> None:
        """The pod still gets the offers of freed room that it waits for, since those need no backoff."""
        self._move(entry, Place.BACKOFF, keeps_need=True)
        heapq.heappush(self._timers, (entry.backoff_until, entry.ticket, False, entry))

    def park(self, entry: QueuedPod, until: WakeCondition) -> None:
        self._move(entry, Place.PARKED)
        self._listen(entry, until)
        entry.parked = Parked(until, self._cluster.now, self._seen_version)
        self._set_timer(entry, until.at)

    def keep_room_against_later_pods(self, uids: Container[str], since: float) -> None:
        """The nominations of these pods hide no freed room from a pod of their priority that is older than this."""
        self._freed_room.kept = uids, since

    def wake_all(self) -> None:
        self._wake(list(self.waiting.values()))

    def new_ticket(self) -> int:
        return next(self._tickets)

    def wake_parked_since(self, ticket: int) -> None:
        self._wake([entry for entry in self.waiting.values() if entry.ticket > ticket])

    @contextmanager
    def waking_no_one(self) -> Iterator[None]:
        before = self._cluster.changes.version
        yield
        self._unheard.append(range(before + 1, self._cluster.changes.version + 1))

    def pop(self, may_go: Callable[[str], bool]) -> QueuedPod | None:
        """`may_go` says whether a namespace's pods can be tried just now."""
        # A pod that is set aside passes on the freed room that it was woken for, or other namespaces would wait too.
        if entry := self._active.pop(may_go, self.attempt_ended):
            entry.routine = False
        elif not self._active and (entry := self._routine.pop(may_go, self.attempt_ended)):
            entry.routine = True
        if entry:
            self.take(entry)
        return entry

    @property
    def has_ready_pods(self) -> bool:
        return bool(self._active or self._routine)

    @property
    def next_due(self) -> float:
        return self._timers[0][0] if self._timers else inf

    @property
    def is_behind(self) -> bool:
        """Whether `catch_up` has anything to do."""
        return (
            self._seen_version != self._cluster.changes.version
            or bool(self._to_wake)
            or self._freed_room.has_offers_due
            or self._freed_use.has_offers_due
            or self.next_due <= self._cluster.now
        )

    def catch_up(self) -> int:
        """Wakes the pods that the latest changes or the clock concern, for about a slice. Returns the work done."""
        work = self._follow_changes()
        while self._to_wake and work < SLICE:
            work += MOVE_WORK
            if (woken := next(self._to_wake[0], None)) is None:
                self._to_wake.popleft()
            elif woken[0].triggers and woken[0].ticket < woken[1]:  # Else the pod was tried after the change.
                self.back_off(woken[0])
        while self._freed_room.has_offers_due and work < SLICE:
            work += self._freed_room.work_for_an_offer
            if taker := self._freed_room.next_taker(self.sorter):
                self.activate(taker, round_number=0)  # It has waited longer than any pod that is ready.
        while self._freed_use.has_offers_due and work < SLICE:
            work += self._freed_use.work_for_an_offer
            if taker := self._freed_use.next_taker(self.sorter):
                self.activate(taker, round_number=0)
        while self.next_due <= self._cluster.now and work < SLICE:
            work += MOVE_WORK
            self._end_timer()
        if work < SLICE:
            self._round = 0
        return work

    def sweep(self) -> None:
        """Drops void items, which would otherwise hold on to their pods for minutes, or for all of a pause."""
        if len(self._timers) > 2 * len(self.waiting):
            self._timers = [timer for timer in self._timers if timer[1] == timer[3].ticket]
            heapq.heapify(self._timers)
        for pods in (self._active, self._routine):
            if len(pods) > 2 * len(self.waiting):
                pods.sweep(self.sorter.new_order(self._cluster))
        if self._freed_use.size > 2 * len(self.waiting):
            self._freed_use.sweep()

    def _follow_changes(self) -> int:
        log, work = self._cluster.changes, 0
        while self._seen_version != log.version and work < SLICE:
            changes = log.since(self._seen_version, CHANGES_AT_ONCE)
            if changes is None or not (self._listeners or self._freed_room.has_waiters):
                self._seen_version = log.version
                self._unheard.clear()
                self._skipped_to = log.version
                if changes is None:
                    self.wake_all()
                break
            for change in changes:
                self._seen_version += 1
                self._latest_version_of[change.kind] = self._seen_version
                while self._unheard and self._unheard[0].stop <= self._seen_version:
                    self._unheard.popleft()
                if self._unheard and self._seen_version in self._unheard[0]:
                    continue
                work += self._listeners.work_for(change)
                for listeners in self._listeners.take(change):
                    self._wake(listeners)
                if change.kind is ChangeKind.POD_REMOVED and change.pod:
                    self._offer(change.row, change.pod)
                elif change.kind is ChangeKind.LIMIT_RELEASED and change.pod:
                    self._offer_use(change.pod)
                elif change.of and self._freed_use.size:
                    self._freed_use.offer(change.of, next(self._tickets))
                if work >= SLICE:
                    break
        return work

    def _wake(self, entries: Iterable[QueuedPod]) -> None:
        ticket = next(self._tickets)
        self._to_wake.append((entry, ticket) for entry in entries)

    def _set_timer(self, entry: QueuedPod, at: float) -> None:
        regardless = self._cluster.now + self.retry_regardless_after
        heapq.heappush(self._timers, (min(at, regardless), entry.ticket, at > regardless, entry))

    def _would_fail_again(self, parked: Parked) -> bool:
        """It goes by every change, and not by the pod's triggers, since a routine retry is there in case they fail."""
        futile = parked.until.futile_changes
        return (
            futile is not None
            and self._cluster.now < parked.at + LONGEST_PARKED_SECONDS
            and self._seen_version == self._cluster.changes.version
            and self._skipped_to <= parked.version
            and all(version <= parked.version or kind in futile for kind, version in self._latest_version_of.items())
        )

    def _end_timer(self) -> None:
        _, ticket, routine, entry = heapq.heappop(self._timers)
        if ticket != entry.ticket:
            return
        if routine and entry.parked and self._would_fail_again(entry.parked):
            self._set_timer(entry, entry.parked.until.at)
            return
        self._round = self._round or next(self._tickets)
        if routine:
            # The pod keeps its ticket and its triggers, so that a real change still earns it its proper place.
            self._set_place(entry, Place.ACTIVE)
            self._routine.push(entry, self._round)
        else:
            self.activate(entry, self._round)

    def _offer(self, row: int, leaver: Pod) -> None:
        if self._freed_room.has_waiters:
            self._freed_room.offer(row, leaver, next(self._tickets))
        self._offer_use(leaver)

    def _offer_use(self, leaver: Pod) -> None:
        if self._freed_use.size:
            for queue in self.sorter.queues_of(leaver, self._cluster):
                self._freed_use.offer(queue, next(self._tickets))

    def _listen(self, entry: QueuedPod, until: WakeCondition) -> None:
        self._follow_changes()  # The pod has seen these, such as the end of its own nomination.
        entry.ticket, entry.triggers = next(self._tickets), until.triggers
        self._listeners.add(entry, until.triggers)
        for trigger in until.triggers:
            if isinstance(trigger, UseFell | InTurn):
                self._freed_use.add(entry, trigger)
        if until.room:
            self._freed_room.add(entry, until.room)

    def _move(self, entry: QueuedPod, place: Place, keeps_need: bool = False) -> None:
        if entry.triggers:
            self._listeners.discard(entry, entry.triggers)
            entry.triggers = frozenset()
        if not keeps_need:
            self._freed_room.discard(entry)
        self._set_place(entry, place)
        entry.ticket, entry.in_attempt = next(self._tickets), False

    def _set_place(self, entry: QueuedPod, place: Place) -> None:
        self.lengths[entry.place] -= 1
        self.lengths[place] += 1
        entry.place = place
