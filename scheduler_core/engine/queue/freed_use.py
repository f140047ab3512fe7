"""Wakes the pods that wait for a queue's use to fall, one at a time and in queue order, while it has fallen enough.

It is to a queue's limit what `freed_room.py` is to a node: a pod's end costs one attempt, however many pods wait.
It does the same for what a plugin has pods wait for with `InTurn`, such as devices.
"""

import heapq
from collections.abc import Hashable

from scheduler_core.cluster.changes import InTurn, UseFell
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.queue.queued_pod import QueuedPod, Turn, first_of, is_void
from scheduler_core.framework.hooks import QueueSort

WORK_FOR_A_GROUP = 10


class FreedUse:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # By queue or change. Pods of one line and trigger ask for the same, so only the first of them is looked at.
        self._waiting: dict[Hashable, dict[tuple[Hashable, UseFell | InTurn], list[Turn]]] = {}
        self._due: dict[Hashable, int] = {}  # For each, the ticket before which a parked pod has not seen the fall.
        # Each offer waits for the attempt of the pod that it woke. With InTurn, the pods behind that one are noted too.
        self._taken_up: dict[QueuedPod, tuple[Hashable, int, list[Turn]]] = {}
        self.size = 0  # Void items count too.

    @property
    def has_offers_due(self) -> bool:
        return bool(self._due)

    @property
    def work_for_an_offer(self) -> int:
        return WORK_FOR_A_GROUP * (1 + len(self._waiting.get(next(iter(self._due)), ())))

    def add(self, entry: QueuedPod, trigger: UseFell | InTurn) -> None:
        topic = trigger.queue if isinstance(trigger, UseFell) else trigger.change
        turns = self._waiting.setdefault(topic, {}).setdefault((entry.line, trigger), [])
        heapq.heappush(turns, (-entry.pod.priority, 0, entry.arrival, entry.ticket, entry))
        self.size += 1

    def offer(self, queue: Hashable, ticket: int) -> None:
        if queue in self._waiting:
            self._due[queue] = max(ticket, self._due.get(queue, 0))

    def attempt_ended(self, entry: QueuedPod) -> list[QueuedPod]:
        """Returns the pods to wake after their backoff: if a pod failed in its turn, so may all that are behind it."""
        if not (taken_up := self._taken_up.pop(entry, None)):
            return []
        queue, ticket, behind = taken_up
        self.offer(queue, ticket)
        if entry.pod.uid in self._cluster.placed.by_uid:
            return []
        return [turn[4] for turn in behind if turn[3] < ticket and not is_void(turn)]

    def next_taker(self, sorter: QueueSort) -> QueuedPod | None:
        """Takes one offer that is due, and returns the pod to wake for it, if it is enough for any."""
        ticket = self._due.pop(queue := next(iter(self._due)))
        able: dict[QueuedPod, list[Turn]] = {}
        groups = self._waiting.get(queue, {})
        for (line, trigger), turns in list(groups.items()):
            while turns and is_void(turns[0]):
                heapq.heappop(turns)
                self.size -= 1
            if not turns:
                del groups[line, trigger]
            if not (turns and turns[0][3] < ticket):
                continue
            if isinstance(trigger, InTurn):
                able |= {turns[0][4]: turns} if trigger.is_enough() else {}
            elif sorter.has_fallen_enough(trigger, turns[0][4].pod, self._cluster):
                able[turns[0][4]] = []
        if taker := first_of(list(able), sorter, self._cluster):
            self._taken_up[taker] = queue, ticket, able[taker]
        return taker

    def sweep(self) -> None:
        waiting, self._waiting, self.size = self._waiting, {}, 0
        for groups in waiting.values():
            for (_, trigger), turns in groups.items():
                for turn in turns:
                    if not is_void(turn):
                        self.add(turn[4], trigger)
