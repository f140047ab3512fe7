"""A watch can miss an event, and a pod that it missed would wait for ever. So pending pods are checked by a list."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable

from scheduler_core.engine.ports import Cache
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube.client import ApiError
from scheduler_core.sources.kube.watcher import Watcher

log = logging.getLogger(__name__)

EVERY_SECONDS = 180
SETTLE_SECONDS = 10


class DriftCheck:
    def __init__(self, pods: Watcher, cache: Cache) -> None:
        self.missed = 0
        self._pods, self._cache = pods, cache
        self._asked = asyncio.Event()

    def check_now(self) -> None:
        self._asked.set()

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), EVERY_SECONDS)
            self._asked.clear()
            await self._pods.current.wait()
            with contextlib.suppress(ApiError):  # The watcher reports a server that is down.
                await self._check()

    async def _check(self) -> None:
        # A list and a watch are never read at the same instant, so only a difference that lasts is drift.
        if not (suspects := await self._differences()):
            return
        await asyncio.sleep(SETTLE_SECONDS)
        if missed := {uid for uid, _ in suspects & await self._differences()}:
            self.missed += len(missed)
            log.warning("The watch missed changes to %d pending pods. Listing pods again.", len(missed))
            self._pods.list_again()

    async def _differences(self) -> set[tuple[str, str]]:
        listed, _ = await self._pods.reader.list("spec.nodeName=")
        return _versions(listed) ^ _versions(self._cache.pending_pods())


def _versions(pods: Iterable[Object]) -> set[tuple[str, str]]:
    return {(pod.uid, pod.metadata.resource_version) for pod in pods if isinstance(pod, Pod) and pod.pending}
