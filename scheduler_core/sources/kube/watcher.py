"""Keeps one kind in the cache: a list, then watches that each resume where the last one ended."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import urlencode

import msgspec

from scheduler_core.engine.ports import Cache
from scheduler_core.errors import BadInput
from scheduler_core.objects.base import Object
from scheduler_core.objects.storage import CSIStorageCapacity
from scheduler_core.sources.kube.backoff import back_off
from scheduler_core.sources.kube.client import ApiError, Client, Status
from scheduler_core.sources.kube.listing import Reader, bare_meta
from scheduler_core.sources.kube.paths import collection_path

log = logging.getLogger(__name__)

# The server ends each watch after this long, with a bookmark, so a longer silence means a dead connection.
WATCH_SECONDS = 25
# A quiet watch learns the server's version only from that bookmark, which is due 2 s before the watch ends.
CATCH_UP_WATCH_SECONDS = 3
ASK_AGAIN_SECONDS = 60  # For a kind that is forbidden or not served.
DENIALS_AT_START = 5  # A server that is starting denies everyone for a moment.
NOT_ALWAYS_SERVED = (CSIStorageCapacity,)  # It is the one kind that came after Kubernetes 1.21.
VERSION_LOST = (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT)  # Too old, or too new after a restore of etcd.


class WatchEvent(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_changes = msgspec.json.Decoder(WatchEvent).decode_lines


def _in_order(*versions: str) -> bool:
    """False for versions that are not numbers, which prove nothing."""
    return all(map(str.isdecimal, versions)) and list(versions) == sorted(versions, key=int)


class Watcher:
    def __init__(self, client: Client, kind: type[Object], cache: Cache, optional: bool) -> None:
        self.reader = Reader(client, kind)
        self.current = asyncio.Event()  # The latest list that was asked for has been applied.
        self.synced = False  # Some list has.
        self.forbidden = False
        self.problem = ""
        self.heard_at = 0.0
        self._client, self._kind, self._cache, self._optional = client, kind, cache, optional
        self._version = ""
        self._catching_up = False
        self._following: asyncio.Task[None] | None = None

    async def run(self) -> None:
        this_task = asyncio.current_task()
        while True:
            self._following = asyncio.create_task(self._follow())
            try:
                await self._following
            except asyncio.CancelledError:
                if this_task and this_task.cancelling():
                    raise

    def list_again(self) -> None:
        """`current` is next set by a list that starts after this call."""
        self.current.clear()
        self._version = ""
        self._follow_anew()

    async def catch_up(self) -> bool:
        """Once this has returned and `current` is set, the cache holds every change made before the call.

        Returns whether that rests on the watch, and not on a whole list.
        """
        if self._version:
            try:
                return await self._list_unless_overtaken()
            except ApiError as error:  # The watcher's own list knows how to recover.
                await back_off(0, error.retry_after)
        self.list_again()
        return False

    async def _list_unless_overtaken(self) -> bool:
        """The watch goes on meanwhile. If it reaches the list's version, the other pages can tell nothing new."""
        start = self._version
        objects: list[Object] = []
        try:
            async for page, meta in self.reader.pages():
                # A watch that began ahead of the server has followed an etcd that was since restored.
                if meta.next_page and _in_order(start, meta.resource_version, self._version):
                    return True
                objects += page
                if meta.next_page and not self._catching_up:
                    self._catching_up = True
                    self._follow_anew()
        finally:
            self._catching_up = False
        self._adopt(objects, meta.resource_version)
        self._follow_anew()
        return False

    def _follow_anew(self) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        failures = denials = 0
        while True:
            started = time.monotonic()
            try:
                if not self._version:
                    self._adopt(*await self.reader.list())
                await self._watch()
            except ApiError as error:
                denials = denials + 1 if error.denied else 0
                failures = failures + 1 if time.monotonic() - started < WATCH_SECONDS / 5 else 0
                await self._recover(error, failures, denials)
            else:
                failures = denials = 0
                if time.monotonic() - started < 1:  # A server that ends every watch at once is not hammered.
                    await back_off(0)

    async def _recover(self, error: ApiError, failures: int, denials: int) -> None:
        forbidden = error.status == HTTPStatus.FORBIDDEN and self._optional
        # Otherwise a 404 is a gateway's, and says nothing of the objects.
        not_served = error.status == HTTPStatus.NOT_FOUND and not self.heard_at and self._kind in NOT_ALWAYS_SERVED
        if not_served or (forbidden and (not self.heard_at or denials > DENIALS_AT_START)):
            if not self._version:
                self._replace([])
            self.forbidden, self.problem, self._version = forbidden, "", ""
            await asyncio.sleep(ASK_AGAIN_SECONDS if failures > 3 else 1)
            return
        if denials >= DENIALS_AT_START and not self.synced:
            raise BadInput(f"{error}. `berth doctor` lists what Berth needs.")
        if error.status in VERSION_LOST:
            self._version = ""
        if error.status != HTTPStatus.GONE:
            self.problem = str(error)
        await back_off(failures, error.retry_after)

    def _adopt(self, objects: list[Object], version: str) -> None:
        self._replace(objects)
        self._version, self.heard_at, self.problem = version, time.time(), ""

    def _replace(self, objects: list[Object]) -> None:
        try:
            self._cache.replace(self._kind, objects)
        except Exception:
            self._cache.replace(self._kind, [obj for obj in objects if self._offer(self._cache.apply, obj)])
        self.synced = True
        self.current.set()

    async def _watch(self) -> None:
        query = {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": self._version}
        seconds = CATCH_UP_WATCH_SECONDS if self._catching_up else WATCH_SECONDS
        path = f"{collection_path(self._kind)}?{urlencode(query)}&timeoutSeconds={seconds}"
        async with contextlib.aclosing(self._client.stream(path)) as chunks:
            unfinished = b""
            async for chunk in chunks:
                lines, _, unfinished = (unfinished + chunk).rpartition(b"\n")
                self.heard_at, self.problem, self.forbidden = time.time(), "", False
                try:
                    for change in _decode_changes(lines):
                        self._apply(change)
                except msgspec.DecodeError:
                    raise ApiError(HTTPStatus.GONE, "The watch was garbled") from None

    def _apply(self, change: WatchEvent) -> None:
        if change.type == "ERROR":
            status = msgspec.json.decode(change.object, type=Status)
            # Whatever broke the stream might break it again at the same place, so only a busy server is resumed from.
            busy = status.code == HTTPStatus.TOO_MANY_REQUESTS
            raise ApiError(status.code if busy else HTTPStatus.GONE, status.message)
        obj = None if change.type == "BOOKMARK" else self.reader.decode(change.object)
        if obj is None:
            meta = bare_meta(change.object)
            self._version = meta.resource_version
            if change.type != "DELETED":
                return
            # An earlier version of it may have been readable.
            obj = msgspec.convert({"metadata": msgspec.to_builtins(meta)}, self._kind)
        self._version = obj.metadata.resource_version
        if change.type == "DELETED":
            self.reader.undecodable.discard(obj.metadata.uid)
        self._offer(self._cache.remove if change.type == "DELETED" else self._cache.apply, obj)

    def _offer(self, take: Callable[[Object], None], obj: Object) -> bool:
        """An object that the cache chokes on is skipped like one that cannot be decoded."""
        try:
            take(obj)
        except Exception as error:
            self.reader.skip(obj.metadata, error)
            return False
        return True
