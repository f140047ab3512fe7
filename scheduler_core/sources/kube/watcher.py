"""Keeps one kind in the cache: a list, then watches that each resume where the last one ended."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from urllib.parse import urlencode

import msgspec

from scheduler_core.engine.ports import Cache
from scheduler_core.errors import BadInput
from scheduler_core.objects.base import Object
from scheduler_core.sources.kube import clients
from scheduler_core.sources.kube.backoff import back_off
from scheduler_core.sources.kube.client import ApiError, Client, Status
from scheduler_core.sources.kube.discovery import why_unavailable
from scheduler_core.sources.kube.listing import SLICE, Listed, Reader, bare_meta, in_slices

# A quiet watch learns the server's version only from a bookmark, which is due 2 s before the watch ends.
CATCH_UP_WATCH_SECONDS = 3
ASK_IF_SERVED_SECONDS = 10
ASK_IF_ALLOWED_SECONDS = 60  # Every denial is a line in the cluster's audit log.
OPTIONAL_LIST_SECONDS = 5  # How long leadership waits for the first list of an optional kind.
DENIALS_AT_START = 5  # A server that is starting denies everyone for a moment.
VERSION_LOST = (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT)  # Too old, or too new after a restore of etcd.


class WatchEvent(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_events = msgspec.json.Decoder(WatchEvent).decode_lines


def _in_order(*versions: str) -> bool:
    """False for versions that are not numbers, which prove nothing."""
    return all(map(str.isdecimal, versions)) and list(versions) == sorted(versions, key=int)


class Watcher:
    """Berth goes on without an optional kind whatever is wrong with it, and an observer without any forbidden kind."""

    def __init__(self, client: Client, kind: type[Object], cache: Cache, observe: bool) -> None:
        self.reader = Reader(client, kind)
        self.current = asyncio.Event()  # The latest list that was asked for has been applied, or is gone without.
        self.synced = False  # Some list has.
        # Picks the objects of a first list that are applied page by page, while the API server works on the next.
        self.may_apply_early: Callable[[Object], bool] | None = None
        self.forbidden = False
        self.unavailable = ""  # Why Berth goes on without this optional kind.
        self.problem = ""
        self.heard_at = 0.0
        self.version = ""  # Where the watch stands. Empty while a list is due.
        self.versions: dict[str, str] = {}  # Each object's, by UID. Every list brings a new dict.
        self._client, self._kind, self._cache, self._observe = client, kind, cache, observe
        self._listed: Listed | None = None  # A list that `catch_up` has read, and that is still to be applied.
        self._changed: set[str] | None = None
        self._catching_up = False
        self._following: asyncio.Task[None] | None = None

    @property
    def watching(self) -> bool:
        return bool(self.version) and not self.problem

    def has_reached(self, version: str) -> bool:
        return _in_order(version, self.version)

    @contextlib.contextmanager
    def noting_changes(self) -> Iterator[set[str]]:
        """Collects the UID of every object that the watch tells of."""
        self._changed = set()
        try:
            yield self._changed
        finally:
            self._changed = None

    async def run(self) -> None:
        this_task = asyncio.current_task()
        alarm = asyncio.get_running_loop().call_later(OPTIONAL_LIST_SECONDS, self._stop_waiting_if_optional)
        while True:
            self._following = asyncio.create_task(self._follow())
            try:
                await self._following
            except asyncio.CancelledError:
                if this_task and this_task.cancelling():
                    alarm.cancel()
                    raise

    def list_again(self) -> None:
        """For a kind that is not optional, `current` is next set by a list that starts after this call."""
        self._start_over(None)

    async def catch_up(self) -> bool:
        """Once this has returned and `current` is set, the cache holds every change made before the call.
        An optional kind may instead be marked unavailable, until it does.

        Returns whether that rests on the watch, and not on a whole list.
        """
        if self._kind.optional:
            if not self.unavailable:  # As for its first list, a leader goes on without the kind if this takes long.
                self.current.clear()
                asyncio.get_running_loop().call_later(OPTIONAL_LIST_SECONDS, self._stop_waiting_if_optional)
        elif self.version:
            try:
                return await self._list_unless_overtaken()
            except ApiError as error:  # The watcher's own list knows how to recover.
                await back_off(0, error.retry_after)
        self.list_again()
        return False

    async def _list_unless_overtaken(self) -> bool:
        """The watch goes on meanwhile. If it reaches the list's version, the other pages can tell nothing new."""
        start = self.version
        try:
            async for listed in self.reader.list_by_page():
                # A watch that began ahead of the server has followed an etcd that was since restored.
                if not listed.complete and _in_order(start, listed.version, self.version):
                    return True
                if not listed.complete and not self._catching_up:
                    self._catching_up = True
                    self._restart_following()
        finally:
            self._catching_up = False
        self._start_over(listed)
        return False

    def _start_over(self, listed: Listed | None) -> None:
        if not self._kind.optional:  # Leadership waits for `current`, and must not wait for an optional kind again.
            self.current.clear()
        self.version, self._listed = "", listed
        self._restart_following()

    def _restart_following(self) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        """The only task that feeds this kind to the cache, so a list's slices never mix with a watch's events."""
        failures = denials = 0
        while True:
            started = time.monotonic()
            try:
                if not self.version:
                    listed, self._listed = self._listed, None
                    await self._adopt(listed or await self._list())
                await self._watch()
            except ApiError as error:
                denials = denials + 1 if error.denied else 0
                failures = failures + 1 if time.monotonic() - started < clients.WATCH_SECONDS / 5 else 0
                await self._recover(error, failures, denials)
            else:
                failures = denials = 0
                if time.monotonic() - started < 1:  # A server that ends every watch at once is not hammered.
                    await back_off(0)

    async def _list(self) -> Listed:
        if self.synced or not self.may_apply_early:
            return await self.reader.list()
        applied = 0
        async for listed in self.reader.list_by_page():
            async for objects in in_slices(listed.objects[applied:]):
                for obj in filter(self.may_apply_early, objects):
                    self._offer(self._cache.apply, obj)
            applied = len(listed.objects)
        return listed

    async def _recover(self, error: ApiError, failures: int, denials: int) -> None:
        optional = self._kind.optional
        forbidden = error.status == HTTPStatus.FORBIDDEN and (optional or self._observe)
        # For any other kind a 404 is a gateway's, and says nothing of the objects.
        not_served = error.status == HTTPStatus.NOT_FOUND and optional
        if not_served or (forbidden and (not self.heard_at or denials > DENIALS_AT_START)):
            if not self.version:  # Otherwise only the watch has failed, and the next list decides.
                self._set_unavailable(why_unavailable(error))
                await self._replace(Listed())
            self.forbidden, self.problem, self.version = forbidden, "", ""
            long_wait = ASK_IF_ALLOWED_SECONDS if forbidden else ASK_IF_SERVED_SECONDS
            await asyncio.sleep(long_wait if failures > 3 else 1)
            return
        if denials >= DENIALS_AT_START and not (self.synced or optional):
            raise BadInput(f"{error}. `berth doctor` lists what Berth needs.")
        if error.status in VERSION_LOST:
            self.version = ""
        if optional and not self.version and failures > 3:
            self._set_unavailable(why_unavailable(error))
            self._mark_current()
        if error.status != HTTPStatus.GONE and not optional:  # One broken CRD does not make the cluster unreachable.
            self.problem = str(error)
        await back_off(failures, error.retry_after)

    def _stop_waiting_if_optional(self) -> None:
        if self._kind.optional and not self.current.is_set():
            self._set_unavailable("Berth has not finished listing it")
            self._mark_current()

    def _set_unavailable(self, why: str) -> None:
        if self._kind.optional and why != self.unavailable:
            self.unavailable = why
            self._cache.set_unavailable(self._kind, why)

    def _mark_current(self) -> None:
        self.synced = True
        self.current.set()

    async def _adopt(self, listed: Listed) -> None:
        """If this is cancelled half way, `version` stays empty, so the next list is applied over what is there."""
        await self._replace(listed)
        self._set_unavailable("")
        self.version, self.heard_at, self.problem = listed.version, time.time(), ""
        while listed.objects:  # Most are copies of what the cache holds, and freeing them all at once is a long step.
            del listed.objects[-10 * SLICE :]
            await asyncio.sleep(0)

    async def _replace(self, listed: Listed) -> None:
        try:
            await _take_steps(self._cache.replace(self._kind, listed.objects))
        except Exception:
            accepted = [
                obj async for some in in_slices(listed.objects) for obj in some if self._offer(self._cache.apply, obj)
            ]
            await _take_steps(self._cache.replace(self._kind, accepted))
        self.versions = listed.versions
        self.reader.undecodable = {uid for uid in self.reader.undecodable if uid in self.versions}
        self._mark_current()

    async def _watch(self) -> None:
        query = {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": self.version}
        seconds = CATCH_UP_WATCH_SECONDS if self._catching_up else clients.WATCH_SECONDS
        path = f"{self.reader.path}?{urlencode(query)}&timeoutSeconds={seconds}"
        async with contextlib.aclosing(self._client.stream(path)) as chunks:
            unfinished, applied = b"", 0
            async for chunk in chunks:
                lines, _, unfinished = (unfinished + chunk).rpartition(b"\n")
                self.heard_at, self.problem, self.forbidden = time.time(), "", False
                try:
                    for event in _decode_events(lines):
                        self._apply(event)
                        if (applied := applied + 1) % SLICE == 0:  # After a pause, thousands come at once.
                            await asyncio.sleep(0)
                except msgspec.DecodeError:
                    raise ApiError(HTTPStatus.GONE, "The watch was garbled") from None

    def _apply(self, event: WatchEvent) -> None:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=Status)
            # Whatever broke the stream might break it again at the same place, so only a busy server is resumed from.
            busy = status.code == HTTPStatus.TOO_MANY_REQUESTS
            raise ApiError(status.code if busy else HTTPStatus.GONE, status.message)
        if event.type == "BOOKMARK":
            self.version = bare_meta(event.object).resource_version
            return
        obj = self.reader.decode(event.object)
        meta = obj.metadata if obj else bare_meta(event.object)
        self.version = self.versions[meta.uid] = meta.resource_version
        if self._changed is not None:
            self._changed.add(meta.uid)
        if event.type == "DELETED":
            del self.versions[meta.uid]
            self.reader.undecodable.discard(meta.uid)
            # The cache may hold an earlier version of an object that cannot be decoded any more.
            self._offer(self._cache.remove, obj or msgspec.convert({"metadata": msgspec.to_builtins(meta)}, self._kind))
        elif obj:
            self._offer(self._cache.apply, obj)

    def _offer(self, take: Callable[[Object], None], obj: Object) -> bool:
        """An object for which the cache raises an error is skipped like one that cannot be decoded."""
        try:
            take(obj)
        except Exception as error:
            self.reader.count_undecodable(obj.metadata, error)
            return False
        return True


async def _take_steps(steps: Iterator[None]) -> None:
    for _ in steps:
        await asyncio.sleep(0)
