"""The simulation on the wall clock, as a source for the engine."""

import asyncio
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from math import inf

from scheduler_core.engine.ports import Cache, Clock, SourceStatus
from scheduler_core.files.dump import Dump
from scheduler_core.objects.base import Object
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import version_among
from scheduler_core.simulation.kubernetes import Kubernetes


class SandboxSource:
    extender_api = None

    def __init__(
        self, objects: Iterable[Object] = (), clock: Clock = time.time, listed: Collection[str] | None = None
    ) -> None:
        """Unless `listed` names the kinds that `objects` is known to hold in full, it holds all in full."""
        self.kubernetes = Kubernetes(objects, clock, {kind.__name__ for kind in KINDS} if listed is None else listed)
        self.world, self.api = self.kubernetes.world, self.kubernetes.scheduler_api
        self.kubernetes.start_controllers()
        self.world.advance()
        self._synced = False
        self._version = version_among(self.world.objects())

    @classmethod
    def of_dump(cls, dump: Dump, clock: Clock = time.time) -> "SandboxSource":
        return cls(dump.objects, clock, dump.kinds)

    def waits_for(self, schedulers: Collection[str]) -> bool:
        """Whether a pending pod names one of these schedulers."""
        return any(pod.pending and pod.spec.scheduler_name in schedulers for pod in self.world.all(Pod))

    @property
    def status(self) -> SourceStatus:
        return SourceStatus(synced=self._synced, heard_at=self.world.clock(), kubernetes_version=self._version)

    @property
    def lease_lapsed(self) -> bool:
        return False

    def start(self, cache: Cache) -> None:
        """With this and `world.advance`, a caller can run the sandbox on a clock of its own."""
        self.world.connect(cache, self.world.in_order_of_arrival())
        self._synced = True
        cache.lead()

    async def run(self, cache: Cache) -> None:
        world, timer_added = self.world, asyncio.Event()
        world.on_timer_added = timer_added.set
        self.start(cache)
        try:
            while True:
                world.advance()
                timer_added.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if world.next_due == inf else world.next_due - world.clock()):
                        await timer_added.wait()
        finally:
            cache.stand_by()
