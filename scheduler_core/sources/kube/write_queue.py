"""Queues of writes, in which no namespace can hold up another, and the one rate limit that they share."""

import asyncio
import copy
import logging
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

from aiolimiter import AsyncLimiter
from msgspec.structs import replace

from scheduler_core.engine.ports import Done, Reply, Result
from scheduler_core.sources.kube.backoff import back_off
from scheduler_core.sources.kube.client import ApiError, Client, Request
from scheduler_core.sources.kube.lease import Lease

log = logging.getLogger(__name__)

BURST = 4  # This many open writes in a queue are a burst, which lower queues let pass.
BURST_LINGERS_SECONDS = 0.2
STALLED_SECONDS = 1
STALLED_NAMESPACES_AT_FULL_SPEED = 4
LOOK_SECONDS = 0.1
TURNED_AWAY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.UNAUTHORIZED)  # Before the request was looked at.
TRIES_WHEN_TURNED_AWAY = 12  # About 20 s. A webhook that answers 429 for ever must not hold a sender for ever.
NOT_LEADING = Reply(Result.FAILED, "This scheduler no longer leads")


class RateLimitedClient:
    """A client under the rate limit."""

    def __init__(self, client: Client, qps: float, burst: int) -> None:
        self._client = client
        self._lease: Lease | None = None
        self._limiter = AsyncLimiter(max(burst, 1), max(burst, 1) / qps) if qps > 0 else None
        self._throttled: set[object] = set()  # One token for each request that waits. Copies of this client share it.

    @property
    def throttled(self) -> bool:
        """Whether requests are waiting for the rate limit."""
        return bool(self._throttled)

    def under(self, lease: Lease) -> "RateLimitedClient":
        """A client under the same limit, which sends only while it holds the Lease."""
        guarded = copy.copy(self)
        guarded._lease = lease
        return guarded

    async def send(self, request: Request, retries: int = 0, server_timeout: float = 0) -> bytes:
        """Tries again when turned away. `retries` is for other passing faults, if a repeat is harmless.

        The API server is told to give up after `server_timeout`, or sooner if another worker could lead by then.
        """
        failures = 0
        while True:
            await self._wait_for_the_limit()
            try:
                return await self._client.send(self._with_timeout(request, server_timeout), self.may_send)
            except ApiError as error:
                allowed = max(retries, TRIES_WHEN_TURNED_AWAY) if error.status in TURNED_AWAY else retries
                if not error.transient or failures >= allowed:
                    raise
                await back_off(failures, error.retry_after)
                failures += 1

    def may_send(self) -> bool:
        return self._lease is None or self._lease.held()

    def _with_timeout(self, request: Request, seconds: float) -> Request:
        if not seconds:
            return request
        if self._lease:
            seconds = min(seconds, self._lease.seconds_until_takeover())
        return replace(request, path=f"{request.path}?timeout={max(int(seconds * 1000), 1)}ms")

    async def _wait_for_the_limit(self) -> None:
        if self._limiter:
            self._throttled.add(token := object())
            try:
                await self._limiter.acquire()
            finally:
                self._throttled.remove(token)


@dataclass(eq=False, slots=True)
class QueuedWrite:
    send: Callable[[RateLimitedClient], Awaitable[Reply]]
    done: Done | None
    queued_at: float


@dataclass(eq=False, slots=True)
class NamespaceWrites:
    name: str
    waiting: deque[QueuedWrite] = field(default_factory=deque)
    sending: set[QueuedWrite] = field(default_factory=set)
    stalled: int = 0  # How many of `sending` are.

    def __len__(self) -> int:
        return len(self.waiting) + len(self.sending)


class GiveWay(NamedTuple):
    """Writes let a burst in other queues pass, for as many seconds as `max_delay` gives for their own queue."""

    to: tuple["WriteQueue", ...]
    max_delay: Callable[["WriteQueue"], float]


class WriteQueue:
    """Namespaces take turns, and each has at most `senders` writes on their way.

    A write that has had no answer for a second is stalled, as when its namespace's admission webhook hangs. Twice
    `senders` writes that are not stalled may be on their way in all, so stalled ones hold up no other namespace.
    """

    def __init__(self, senders: int, give_way: GiveWay | None = None, rate: float = 0) -> None:
        """`rate` caps this queue alone."""
        self.open = 0  # Waiting or being sent.
        self.senders = senders
        self._give_way = give_way
        self._cap = AsyncLimiter(1, 1 / rate) if rate else None
        self._namespaces: dict[str, NamespaceWrites] = {}  # Those with open writes.
        self._turns: OrderedDict[str, NamespaceWrites] = OrderedDict()  # Those with waiting writes, the next first.
        self._stalled_namespaces: set[NamespaceWrites] = set()
        self._not_stalled: dict[QueuedWrite, tuple[float, NamespaceWrites]] = {}  # With when each was sent.
        # Any sender begins the first of these, since edits of one object must begin in the order of their calls.
        self._taken: deque[tuple[NamespaceWrites, QueuedWrite]] = deque()
        self._sending = 0
        self._running: tuple[asyncio.TaskGroup, RateLimitedClient] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._burst_until = 0.0
        self._none_queued_before = 0.0  # No write that waits is older, unless its namespace may send no more.
        self._written = 0

    @property
    def moving(self) -> int:
        """The open writes of the namespaces in which none is stalled."""
        return self.open - sum(map(len, self._stalled_namespaces)) if self._stalled_namespaces else self.open

    def open_in(self, namespace: str) -> int:
        return len(self._namespaces.get(namespace, ()))

    def is_stalled(self, namespace: str) -> bool:
        return self._namespaces.get(namespace) in self._stalled_namespaces

    def put(
        self, namespace: str, send: Callable[[RateLimitedClient], Awaitable[Reply]], done: Done | None = None
    ) -> None:
        if (writes := self._namespaces.get(namespace)) is None:
            writes = self._namespaces[namespace] = NamespaceWrites(namespace)
        writes.waiting.append(QueuedWrite(send, done, now := time.monotonic()))
        self._turns[namespace] = writes
        self.open += 1
        if self.moving >= BURST:
            self._burst_until = now + BURST_LINGERS_SECONDS
        self._send_what_may_go()

    async def run(self, client: RateLimitedClient) -> None:
        async with asyncio.TaskGroup() as group:
            self._running = group, client
            self._taken.clear()  # Their senders were cancelled with the previous run.
            try:
                self._send_what_may_go()
                await asyncio.Future()
            finally:
                self._running = None

    async def drain(self, max_silence: float) -> None:
        """Returns once the queue is empty, or no write has succeeded for `max_silence` seconds."""
        written, written_at = self._written, time.monotonic()
        while self.open and time.monotonic() - written_at < max_silence:
            await asyncio.sleep(0.01)
            if written != self._written:
                written, written_at = self._written, time.monotonic()

    def abandon(self) -> None:
        """Fails every write that is left, once `run` has ended."""
        while self._namespaces:
            writes = next(iter(self._namespaces.values()))
            while writes.waiting:
                self._take(writes)
            for write in list(writes.sending):
                self._finish(writes, write, NOT_LEADING)

    def _send_what_may_go(self) -> None:
        if not self._running:
            return
        group, client = self._running
        while writes := self._next_turn():
            self._taken.append((writes, self._take(writes)))
            group.create_task(self._keep_sending(client))
        if self.open and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(LOOK_SECONDS, self._look_again)

    def _delay(self, give_way: GiveWay, now: float) -> float:
        """For how long each write gives way just now."""
        for queue in give_way.to:
            if now < queue._burst_until or queue.moving >= BURST:
                return give_way.max_delay(self)
        return 0

    def _next_turn(self) -> NamespaceWrites | None:
        if not (self._running and self._turns) or len(self._not_stalled) >= 2 * self.senders:
            return None
        oldest = now = time.monotonic()
        queued_by = now - self._delay(self._give_way, now) if self._give_way else now
        if queued_by < self._none_queued_before:  # A look at every namespace for each new write would slow a burst.
            return None
        for writes in self._turns.values():
            if (queued_at := writes.waiting[0].queued_at) > queued_by:
                oldest = min(oldest, queued_at)
            elif self._may_send(writes):
                return writes
        self._none_queued_before = oldest
        return None

    def _may_send(self, writes: NamespaceWrites) -> bool:
        if len(writes.sending) >= self.senders:
            return False
        # Each write that hangs holds a seat in the API server, so all stalled namespaces together have a limit.
        return not writes.stalled or self._sending < STALLED_NAMESPACES_AT_FULL_SPEED * self.senders

    def _look_again(self) -> None:
        """Time alone makes a write stall, or stop giving way."""
        self._timer, self._none_queued_before = None, 0.0
        if self._running and not self._running[1].throttled:  # A wait for the rate limit is no fault of a namespace.
            for write, (sent_at, writes) in list(self._not_stalled.items()):
                if time.monotonic() - sent_at >= STALLED_SECONDS:
                    del self._not_stalled[write]
                    writes.stalled += 1
                    self._stalled_namespaces.add(writes)
        self._send_what_may_go()

    def _take(self, writes: NamespaceWrites) -> QueuedWrite:
        writes.sending.add(write := writes.waiting.popleft())
        self._sending += 1
        self._not_stalled[write] = time.monotonic(), writes
        if writes.waiting:
            self._turns.move_to_end(writes.name)
        else:
            del self._turns[writes.name]
        return write

    async def _keep_sending(self, client: RateLimitedClient) -> None:
        """Goes on with the next write at once. A new task would wait for the scheduler's turn to end."""
        while True:
            writes, write = self._taken.popleft()
            try:
                if self._cap:
                    await self._cap.acquire()
                reply = await write.send(client)
            except ApiError as error:
                reply = Reply(Result.FAILED, str(error))
            except Exception as error:
                log.exception("A write to the API server failed")
                reply = Reply(Result.FAILED, f"{type(error).__name__}: {error}")
            self._finish(writes, write, reply)
            # A write that was not wanted has let nothing else run, and thousands of those may be next.
            if reply.result is not Result.DONE or (next_writes := self._next_turn()) is None:
                return self._send_what_may_go()
            self._taken.append((next_writes, self._take(next_writes)))

    def _finish(self, writes: NamespaceWrites, write: QueuedWrite, reply: Reply) -> None:
        self.open -= 1
        self._sending -= 1
        self._written += reply.result is not Result.FAILED
        writes.sending.remove(write)
        if self._not_stalled.pop(write, None) is None:
            writes.stalled -= 1
            if not writes.stalled:
                self._stalled_namespaces.remove(writes)
        if writes.waiting:
            self._none_queued_before = min(self._none_queued_before, writes.waiting[0].queued_at)
        if not writes:
            del self._namespaces[writes.name]
        if write.done:
            write.done(reply)
