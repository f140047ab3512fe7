"""The websocket that tells a page when to fetch itself again. It carries no data of the cluster."""

import asyncio
from contextlib import suppress
from typing import Any

import django.db
from channels.auth import get_user
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from channels.security.websocket import WebsocketDenier
from channels.sessions import SessionMiddlewareStack
from django.conf import settings
from django.urls import path, re_path

from dashboard.access.hosts import is_allowed_host
from dashboard.access.scopes import scope_of
from dashboard.pacing import pace
from scheduler_core.advice.scope.scope import NOTHING
from scheduler_core.models.changes import PAGES_GROUP

MIN_GAP_SECONDS = 0.5
# Pages refresh even without a change, since ages grow, a heartbeat can stop and a login can end.
MAX_GAP_SECONDS = 4.0
LOGGED_OUT = 4401


class PageConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    """A change only sets a flag, so any number of them become one message and a slow browser delays only itself."""

    groups = [PAGES_GROUP]

    def __init__(self) -> None:
        super().__init__()
        self._changed = asyncio.Event()
        self._notifying: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        if self._from_own_page() and await self._may_read():
            await self.accept()
            self._notifying = asyncio.create_task(self._notify_then_close())
        else:
            await self.close()

    async def disconnect(self, code: int) -> None:
        if self._notifying:
            self._notifying.cancel()

    async def changed(self, message: dict[str, Any]) -> None:
        self._changed.set()

    async def _notify_then_close(self) -> None:
        with suppress(OSError):  # The browser has left, and the server has yet to say so.
            try:
                await self._notify_while_allowed()
            except django.db.Error:
                await self.close()  # The login cannot be checked just now. The page says so, and tries again.
            else:
                await self.close(LOGGED_OUT)

    async def _notify_while_allowed(self) -> None:
        # The first message is sent at once, so that a page that reconnects catches up with what it missed.
        while True:
            self._changed.clear()
            await self.send(text_data="slowed" if pace.in_a_burst else "changed")
            await asyncio.sleep(MIN_GAP_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), MAX_GAP_SECONDS - MIN_GAP_SECONDS)
            await pace.wait_for_turn(lambda: self.send(text_data="waiting"))
            if not await self._may_read():
                return

    def _from_own_page(self) -> bool:
        """Applies the checks that Django makes of a form: an allowed Host, and an Origin that matches it."""
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        origin, host = headers.get(b"origin", ""), headers.get(b"host", "")
        own_origins = (f"http://{host}", f"https://{host}", *settings.CSRF_TRUSTED_ORIGINS)
        return is_allowed_host(host) and origin in own_origins

    async def _may_read(self) -> bool:
        # A session object caches its data, so only a new one notices a logout.
        session = self.scope["session"]
        user = await get_user({"session": session.__class__(session.session_key)})
        return bool(user.is_active and await database_sync_to_async(scope_of)(user) != NOTHING)


websocket_application = SessionMiddlewareStack(
    URLRouter([path("ws/", PageConsumer.as_asgi()), re_path("", WebsocketDenier.as_asgi())])
)
