"""Wakes the pods that wait for a queue's use to fall, one at a time and in queue order, while it has fallen enough.

It is to a queue's limit what `freed_room.py` is to a node: a pod's end costs one attempt, however many pods wait.
"""

import heapq
from collections.abc import Hashable

from scheduler_core.cluster.changes import UseFell
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.queue.queued_pod import QueuedPod, Turn, first_of, is_void
from scheduler_core.framework.hooks import QueueSort

WORK_FOR_A_GROUP = 10


class FreedUse:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # By queue. Pods of one line and trigger ask for the same, so only the first of them is looked at.
        self._waiting: dict[str, dict[tuple[Hashable, UseFell], list[Turn]]] = {}
        self._due: dict[str, int] = {}  # By queue, the ticket before which a parked pod has not seen the fall.
        self._taken_up: dict[QueuedPod, tuple[str, int]] = {}  # Each waits for the attempt of the pod that it woke.
        self.size = 0  # Void items count too.

    @property
    def has_offers_due(self) -> bool:
        return bool(self._due)

    @property
    def work_for_an_offer(self) -> int:
        return WORK_FOR_A_GROUP * (1 + len(self._waiting.get(next(iter(self._due)), ())))

    def add(self, entry: QueuedPod, trigger: UseFell) -> None:
        turns = self._waiting.setdefault(trigger.queue, {}).setdefault((entry.line, trigger), [])
        heapq.heappush(turns, (-entry.pod.priority, 0, entry.arrival, entry.ticket, entry))
        self.size += 1

    def offer(self, queue: str, ticket: int) -> None:
        if queue in self._waiting:
            self._due[queue] = max(ticket, self._due.get(queue, 0))

    def attempt_ended(self, entry: QueuedPod) -> None:
        if taken_up := self._taken_up.pop(entry, None):
            self.offer(*taken_up)

    def next_taker(self, sorter: QueueSort) -> QueuedPod | None:
        """Takes one offer that is due, and returns the pod to wake for it, if it is enough for any."""
        ticket = self._due.pop(queue := next(iter(self._due)))
        able = []
        for (_, trigger), turns in self._waiting.get(queue, {}).items():
            while turns and is_void(turns[0]):
                heapq.heappop(turns)
                self.size -= 1
            if turns and turns[0][3] < ticket and sorter.has_fallen_enough(trigger, turns[0][4].pod, self._cluster):
                able.append(turns[0][4])
        if taker := first_of(able, sorter, self._cluster):
            self._taken_up[taker] = queue, ticket
        return taker

    def sweep(self) -> None:
        waiting, self._waiting, self.size = self._waiting, {}, 0
        for groups in waiting.values():
            for (_, trigger), turns in groups.items():
                for turn in turns:
                    if not is_void(turn):
                        self.add(turn[4], trigger)
