"""The sandbox as the engine sees it."""

import time
from collections.abc import Iterable

from scheduler_core.engine.ports import Cache, Clock, SourceStatus
from scheduler_core.files.dump import Dump
from scheduler_core.files.rollout import applied
from scheduler_core.objects.base import Object
from scheduler_core.sources.sandbox.api import SandboxApi
from scheduler_core.sources.sandbox.world import World


class SandboxSource:
    """Nothing moves but what the scheduler does, and what timers set on `world` do."""

    def __init__(self, objects: Iterable[Object] = (), clock: Clock = time.time) -> None:
        self.world = World(objects, clock)
        self.api = SandboxApi(self.world)
        self._synced = False

    @classmethod
    def of_dump(cls, dump: Dump, clock: Clock = time.time) -> "SandboxSource":
        return cls(applied(dump), clock)

    @property
    def status(self) -> SourceStatus:
        return SourceStatus(synced=self._synced, heard_at=self.world.clock())

    @property
    def lease_lapsed(self) -> bool:
        return False

    def start(self, cache: Cache) -> None:
        """With this and `world.advance`, a caller can run the sandbox in virtual time."""
        self.world.connect(cache)
        self._synced = True
        cache.lead()

    async def run(self, cache: Cache) -> None:
        self.start(cache)
        try:
            while True:
                self.world.advance()
                await self.world.wait()
        finally:
            cache.stand_by()
