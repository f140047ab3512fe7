"""Finds the events that a watch has lost, by comparing what the watch has delivered with a list of metadata.

Without this check, a lost pending pod would wait for ever, and the room of a lost placed pod would be given twice.
"""

import asyncio
import contextlib
import logging
import random
import time

from scheduler_core.sources.kube.client import ApiError
from scheduler_core.sources.kube.watcher import Watcher

log = logging.getLogger(__name__)

EVERY_SECONDS = 180
OBJECTS_PER_SECOND = 500  # A kind with very many objects is checked less often, which caps the API server's load.
SETTLE_SECONDS = 10
POLL_SECONDS = 0.1


class DriftCheck:
    """Checks one kind."""

    def __init__(self, watcher: Watcher) -> None:
        self.missed = 0
        self._watcher = watcher
        self._asked = asyncio.Event()

    def check_now(self) -> None:
        self._asked.set()

    async def run(self) -> None:
        watcher = self._watcher
        while True:
            interval = max(EVERY_SECONDS, len(watcher.versions) / OBJECTS_PER_SECOND)
            with contextlib.suppress(TimeoutError):  # The jitter keeps all kinds and workers from listing at once.
                await asyncio.wait_for(self._asked.wait(), interval * random.uniform(0.9, 1))
            self._asked.clear()
            with contextlib.suppress(ApiError):  # The watcher reports a server that is down.
                if watcher.watching and (missed := await self._missed_objects()):
                    self.missed += len(missed)
                    plural = watcher.reader.kind.plural
                    log.warning("The watch missed changes to %d %s, so they are listed again.", len(missed), plural)
                    watcher.list_again()

    async def _missed_objects(self) -> set[str]:
        """The UIDs of the objects that differ from the list, and of which the watch says nothing meanwhile."""
        watcher, versions = self._watcher, self._watcher.versions
        unlisted, differing = versions.copy(), set()
        with watcher.noting_changes() as changed:
            async for page in watcher.reader.metadata_pages():
                for item in page.items or ():
                    if unlisted.pop(item.metadata.uid, None) != item.metadata.resource_version:
                        differing.add(item.metadata.uid)
            differing.update(unlisted)
            if differing - changed:
                await self._let_the_watch_reach(page.metadata.resource_version)
        listed_again = watcher.versions is not versions or not watcher.watching
        return set() if listed_again else differing - changed

    async def _let_the_watch_reach(self, version: str) -> None:
        """A watch that is merely behind has lost nothing. One that stands still is not waited for long."""
        watcher, position, moved_at = self._watcher, "", time.monotonic()
        while not watcher.has_reached(version) and time.monotonic() - moved_at < SETTLE_SECONDS:
            if watcher.version != position:
                position, moved_at = watcher.version, time.monotonic()
            await asyncio.sleep(POLL_SECONDS)
