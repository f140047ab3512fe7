"""Joins the watches, the Lease and the writes."""

import asyncio
import contextlib
import itertools
import logging
import socket
import uuid
from collections.abc import Awaitable

from scheduler_core.engine.ports import Cache, SourceStatus
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.policy.schema import ClientConnection, LeaderElection
from scheduler_core.sources.kube.api import KubeApi
from scheduler_core.sources.kube.client import Client
from scheduler_core.sources.kube.clients import Clients
from scheduler_core.sources.kube.drift import DriftCheck
from scheduler_core.sources.kube.lease import Lease
from scheduler_core.sources.kube.unavailable_kinds import log_unavailable_kinds
from scheduler_core.sources.kube.version import VersionPoller
from scheduler_core.sources.kube.watcher import Watcher
from scheduler_core.sources.kube.write_queue import RateLimitedClient

log = logging.getLogger(__name__)

WRITTEN_BY_A_LEADER: tuple[type[Object], ...] = (Pod, PersistentVolume, PersistentVolumeClaim, ResourceClaim)
# On a stop, open binds and events are given up once none of them has succeeded for so long.
BINDS_SILENCE_SECONDS = 2.0
EVENTS_SILENCE_SECONDS = 2.0
FINISH_BINDS_SECONDS = 5.0  # Until the binds are finished, no other worker may lead.
RELEASE_SECONDS = 1.0
FIRST_LEASE_SECONDS = 0.5  # A source that has no Lease by then lists as a standby.


class KubeSource:
    def __init__(
        self, clients: Clients, client: ClientConnection, election: LeaderElection, observe: bool = False
    ) -> None:
        """Any connections that the clients have must belong to the event loop on which the source will run."""
        self.identity = f"{socket.gethostname()[:63]}_{uuid.uuid4()}"
        self.api = KubeApi(client.qps, self.identity)
        self.extender_api = self.api.extender_api
        self._clients = clients
        self._limits, self._election, self._observe = client, election, observe
        self._watchers: dict[type[Object], Watcher] = {}
        self._lease: Lease | None = None
        self._may_list = asyncio.Event()  # The kinds that a leader writes.
        self._drift: dict[type[Object], DriftCheck] = {}
        self._versions = VersionPoller()

    @property
    def status(self) -> SourceStatus:
        watchers = self._watchers.values()
        problems = [each.problem for each in watchers] + [self._lease.problem if self._lease else ""]
        return SourceStatus(
            synced=bool(watchers) and all(each.synced for each in watchers),
            problem=next(filter(None, problems), ""),
            heard_at=max((each.heard_at for each in watchers), default=0.0),
            leader=self._lease.holder if self._lease else "",
            forbidden_kinds=tuple(kind.__name__ for kind, each in self._watchers.items() if each.forbidden),
            kubernetes_version=self._versions.version,
            drift=sum(each.missed for each in self._drift.values()),
            undecodable=sum(len(each.reader.undecodable) for each in watchers),
            dropped_events=self.api.events.dropped,
        )

    @property
    def lease_lapsed(self) -> bool:
        return self._lease is not None and not self._lease.held()

    async def run(self, cache: Cache) -> None:
        credentials = self._clients.credentials
        with (
            self._clients.reads as reads,
            self._clients.writes as writes,
            # Apart from the rest, so that no queue or limit can delay a renewal, and with time for a second try.
            Client(credentials, self._election.renew_seconds / 2) as renewals,
        ):
            self._watchers = {kind: Watcher(reads, kind, cache, self._observe) for kind in KINDS}
            self._watchers[Node].may_apply_early = lambda node: True
            self._watchers[Pod].may_apply_early = self._is_on_a_listed_node
            self._drift = {kind: DriftCheck(each) for kind, each in self._watchers.items()}
            if self._election.leader_elect and not self._observe:
                self._lease = Lease(renewals, self._election, self.identity)
            client = RateLimitedClient(writes, self._limits.qps, self._limits.burst)
            chores = [self._follow(kind) for kind in self._watchers] + [each.run() for each in self._drift.values()]
            chores += credentials.keep_fresh(), self._versions.run(reads, cache)
            chores.append(log_unavailable_kinds(self._watchers.values()))
            if not self._observe:
                chores.append(self.api.event_queue.run(client))
            leading = asyncio.create_task(self._lead_whenever_possible(cache, client))
            tasks = [leading, *map(asyncio.create_task, chores)]
            try:
                await _first_to_end(tasks)
            except asyncio.CancelledError:
                await self._hand_over(leading)
                raise
            finally:
                await _cancel(tasks)

    def _is_on_a_listed_node(self, pod: Object) -> bool:
        """Until the nodes are listed, its node could pass for Gone."""
        return self._watchers[Node].synced and isinstance(pod, Pod) and bool(pod.spec.node_name)

    async def _follow(self, kind: type[Object]) -> None:
        if self._lease and kind in WRITTEN_BY_A_LEADER:  # A new leader could not rely on an earlier list of these.
            await _within(FIRST_LEASE_SECONDS, self._may_list.wait())
            self._may_list.set()
        await self._watchers[kind].run()

    async def _lead_whenever_possible(self, cache: Cache, client: RateLimitedClient) -> None:
        if not (lease := self._lease):
            await self._lead(cache, client)
            return
        while True:
            await lease.acquire()
            log.info("Took the Lease as %s", self.identity)
            leading = self._take_over(cache, client.under(lease))
            term = [asyncio.create_task(lease.keep()), asyncio.create_task(leading)]
            try:
                await _first_to_end(term)
            finally:
                await _cancel(term)
            log.warning("Lost the Lease, and stopped binding. %s", lease.problem)

    async def _take_over(self, cache: Cache, client: RateLimitedClient) -> None:
        if self._may_list.is_set():  # A standby's watches may lag behind its predecessor's last writes.
            by_watch = await asyncio.gather(*(self._watchers[kind].catch_up() for kind in WRITTEN_BY_A_LEADER))
            for kind in itertools.compress(WRITTEN_BY_A_LEADER, by_watch):
                self._drift[kind].check_now()  # A whole list would also have mended an event that the watch lost.
        self._may_list.set()
        await self._lead(cache, client)

    async def _lead(self, cache: Cache, client: RateLimitedClient) -> None:
        for each in self._watchers.values():
            await each.current.wait()
        await self._versions.has_asked.wait()
        cache.lead()
        try:
            await (asyncio.Future() if self._observe else self.api.send_decisions(client))
        finally:
            cache.stand_by()
            self.api.abandon_decisions()

    async def _finish_binds(self) -> None:
        await self.api.updates.drain(BINDS_SILENCE_SECONDS)
        await self.api.binds.drain(BINDS_SILENCE_SECONDS)
        await self.api.extender_binds.drain(BINDS_SILENCE_SECONDS)

    async def _hand_over(self, leading: asyncio.Task[None]) -> None:
        self.api.closing = True
        await _within(FINISH_BINDS_SECONDS, self._finish_binds())
        # A bind that is still open may yet arrive. The next leader must then wait for the Lease to run out.
        settled = not (self.api.binds.open or self.api.updates.open or self.api.extender_binds.open)
        await _cancel([leading])
        if self._lease and settled:
            await _within(RELEASE_SECONDS, self._lease.release())
        events = self.api.event_queue
        await _within(1, events.drain(EVENTS_SILENCE_SECONDS))  # A stop that is quick says nothing.
        if events.open:
            log.info("Sending %d events before stopping.", events.open)
            await events.drain(EVENTS_SILENCE_SECONDS)
        if events.open:
            log.warning("%d events are not sent: the API server has stopped taking them.", events.open)


async def _first_to_end(tasks: list[asyncio.Task[None]]) -> None:
    """Raises what that task raised. Unlike a TaskGroup, it leaves the others running when it is cancelled."""
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    ended.pop().result()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _within(seconds: float, work: Awaitable[object]) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(work, seconds)
