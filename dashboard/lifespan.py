"""Without Redis no channel layer joins worker and web, so the web process follows the change counter itself."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import Error, connection

from dashboard.pacing import pace
from dashboard.queries.situation import Situation
from scheduler_core.models.changes import CHANGED, PAGES_GROUP, ChangeCounter

POLL_SECONDS = 0.2

Message = dict[str, Any]


async def lifespan(
    scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
) -> None:
    await receive()
    polling = None if settings.REDIS_URL else asyncio.create_task(_follow_counter())
    await send({"type": "lifespan.startup.complete"})
    await receive()
    if polling:
        polling.cancel()
    await send({"type": "lifespan.shutdown.complete"})


async def _follow_counter() -> None:
    layer, seen = get_channel_layer(), None
    with ThreadPoolExecutor(1, "change-counter") as thread:  # One thread, and so one connection.
        while True:
            if layer.groups.get(PAGES_GROUP):  # Poll the database only while a page is open.
                count, pace.in_a_burst = await asyncio.wrap_future(thread.submit(_read_changes, seen))
                if count != seen:
                    seen = count
                    await layer.group_send(PAGES_GROUP, CHANGED)
            else:
                pace.in_a_burst = False
            await asyncio.sleep(POLL_SECONDS)


def _read_changes(seen: int | None) -> tuple[int | None, bool]:
    """The change counter, and whether many pods are queued. A burst cannot begin unless the counter has moved."""
    try:
        count = ChangeCounter.read()
        return count, (count != seen or pace.in_a_burst) and Situation.read().in_a_burst
    except Error:
        connection.close()
        return None, False
