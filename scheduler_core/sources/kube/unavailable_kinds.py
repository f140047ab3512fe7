"""Logs which optional kinds Berth goes on without, and when it reads them again."""

import asyncio
import logging
from collections.abc import Collection

from scheduler_core.cluster.store import NOT_SERVED
from scheduler_core.sources.kube.watcher import Watcher

log = logging.getLogger(__name__)

LOOK_SECONDS = 5  # Longer than a watcher waits before it tries again.


async def log_unavailable_kinds(watchers: Collection[Watcher]) -> None:
    """A server that is down or starting fails every kind, so only what lasts while it is well gets a line."""
    known = dict.fromkeys(watchers, "")
    before: dict[Watcher, str] = {}
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        now = {} if any(each.problem for each in watchers) else {each: each.unavailable for each in watchers}
        for watcher, why in now.items():
            if why == before.get(watcher) and why != known[watcher]:
                kind = watcher.reader.kind.group_kind()
                if known[watcher] or why != NOT_SERVED:  # Most clusters lack most CRDs.
                    log.info("%s", f"Going on without {kind}: {why}." if why else f"Now reading {kind}.")
                known[watcher] = why
        before = now
