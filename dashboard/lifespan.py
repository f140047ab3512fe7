"""Without Redis no channel layer joins worker and web, so the web process follows the change counter itself."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import Error, connection

from scheduler_core.models.changes import CHANGED, PAGES_GROUP, ChangeCounter

POLL_SECONDS = 0.2

Message = dict[str, Any]


async def lifespan(
    scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
) -> None:
    await receive()
    follower = None if settings.REDIS_URL else asyncio.create_task(_follow_counter())
    await send({"type": "lifespan.startup.complete"})
    await receive()
    if follower:
        follower.cancel()
    await send({"type": "lifespan.shutdown.complete"})


async def _follow_counter() -> None:
    seen = None
    with ThreadPoolExecutor(1, "change-counter") as thread:  # One thread, and so one connection.
        while True:
            count = await asyncio.wrap_future(thread.submit(_read_counter))
            if count != seen:
                seen = count
                await get_channel_layer().group_send(PAGES_GROUP, CHANGED)
            await asyncio.sleep(POLL_SECONDS)


def _read_counter() -> int | None:
    try:
        return ChangeCounter.read()
    except Error:
        connection.close()
        return None
