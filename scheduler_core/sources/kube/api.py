"""The engine's writes, sorted into queues so that binds go first."""

import asyncio
from collections.abc import Sequence
from functools import partial

from scheduler_core.engine.ports import Done, Event, ExtenderApi, StatusUpdate, Wanted, Write, always
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube import object_writes, pod_writes
from scheduler_core.sources.kube.clients import BIND_SENDERS
from scheduler_core.sources.kube.events import Events, event_max_delay
from scheduler_core.sources.kube.write_queue import GiveWay, RateLimitedClient, WriteQueue

# Not counting those of stalled namespaces. More would bind no faster, and an urgent pod would wait behind them.
OPEN_BINDS = 3 * BIND_SENDERS
OPEN_BINDS_WITH_STALLED = 10_000
REPEATS_PER_SECOND = 200
REPEATS_SHARE_OF_QPS = 0.2
URGENT_MAX_DELAY_SECONDS, STATUS_MAX_DELAY_SECONDS = 1, 10
FLOOD = 200  # So many status writes would take as much of the API server as the binds do.


def _urgent_max_delay(queue: WriteQueue) -> float:
    return URGENT_MAX_DELAY_SECONDS if queue.moving <= FLOOD else STATUS_MAX_DELAY_SECONDS


class KubeApi:
    """`can_bind` and `can_bind_in` bound the binds, and a capacity the events. Of the rest, a pod has one open."""

    def __init__(self, qps: float, identity: str) -> None:
        qps = qps if qps > 0 else float("inf")
        self.closing = False
        self._most_binds = max(min(OPEN_BINDS, qps), 1)  # So that a stop can send what was accepted quickly.
        self.binds = WriteQueue(senders=BIND_SENDERS)
        self._preemptions = WriteQueue(senders=32)  # Evictions, and the nominations that keep their room.
        self.updates = WriteQueue(senders=32)  # Mostly of claims, which each come before a bind.
        self._object_writer = object_writes.ObjectWriter()
        self._urgent = WriteQueue(senders=8, give_way=GiveWay((self.binds,), _urgent_max_delay))
        placing = self.binds, self.updates, self._preemptions
        repeat_rate = min(REPEATS_PER_SECOND, qps * REPEATS_SHARE_OF_QPS)
        self._repeats = WriteQueue(
            senders=4, give_way=GiveWay(placing, lambda _: STATUS_MAX_DELAY_SECONDS), rate=repeat_rate
        )
        # Apart from the other binds, so that an extender that hangs delays only its own pods.
        self.extender_binds, self._extender_calls = WriteQueue(senders=32), WriteQueue(senders=256)
        self._extender_api: ExtenderApi | None = None
        self._leaders_queues = *placing, self._urgent, self._repeats, self.extender_binds, self._extender_calls
        self.event_queue = WriteQueue(senders=16, give_way=GiveWay(placing, event_max_delay))
        self.events = Events(self.event_queue, identity)

    @property
    def can_bind(self) -> bool:
        moving, all_open = self.binds.moving + self.updates.moving, self.binds.open + self.updates.open
        return moving < self._most_binds and all_open < OPEN_BINDS_WITH_STALLED and not self.closing

    def can_bind_in(self, namespace: str) -> bool:
        # Only a stall lets pods of other namespaces overtake, whatever their priority. A bind that waited behind
        # stalled ones would only keep its room from other pods.
        binds, updates = self.binds, self.updates
        return (not binds.is_stalled(namespace) or binds.open_in(namespace) < binds.senders) and (
            not updates.is_stalled(namespace) or updates.open_in(namespace) < OPEN_BINDS
        )

    def bind(self, pod: Pod, node: str, done: Done) -> None:
        self.binds.put(pod.namespace, partial(pod_writes.bind, pod, node), done)

    def write_status(self, pod: Pod, update: StatusUpdate, urgent: bool, done: Done, wanted: Wanted = always) -> None:
        queue = (self._preemptions if update.nominated_node else self._urgent) if urgent else self._repeats
        queue.put(pod.namespace, partial(pod_writes.write_status, pod, update, wanted), done)

    def evict(self, victim: Pod, preemptor: Pod, done: Done, wanted: Wanted = always) -> None:
        self._preemptions.put(victim.namespace, partial(pod_writes.evict, victim, preemptor, wanted), done)

    def update(self, writes: Sequence[Write], done: Done) -> None:
        self.updates.put(writes[0].after.namespace, partial(self._object_writer.update, writes), done)

    def emit(self, event: Event) -> None:
        self.events.emit(event)

    def extender_api(self) -> ExtenderApi:
        if self._extender_api is None:
            from scheduler_core.sources.kube.extenders.calls import ExtenderCalls

            self._extender_api = ExtenderCalls(self._extender_calls, self.extender_binds)
        return self._extender_api

    async def send_decisions(self, client: RateLimitedClient) -> None:
        """Sends what only a leader may. Events report what has happened, so their queue runs on a standby too."""
        async with asyncio.TaskGroup() as group:
            for queue in self._leaders_queues:
                group.create_task(queue.run(client))

    def abandon_decisions(self) -> None:
        for queue in self._leaders_queues:
            queue.abandon()
