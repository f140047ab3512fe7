"""Queues of writes, each with a fixed pool of senders, and the one rate limit that they share."""

import asyncio
import copy
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import NamedTuple

from aiolimiter import AsyncLimiter

from scheduler_core.engine.ports import Done, Reply, Result
from scheduler_core.sources.kube.backoff import back_off
from scheduler_core.sources.kube.client import ApiError, Client, Request

log = logging.getLogger(__name__)

BURST = 4  # This many open writes in a queue are a burst, which lower queues let pass.
BURST_LINGERS_SECONDS = 0.2
TURNED_AWAY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.UNAUTHORIZED)  # Before the request was looked at.
TRIES_WHEN_TURNED_AWAY = 12  # About 20 s. A webhook that answers 429 for ever must not hold a sender for ever.
NOT_LEADING = Reply(Result.FAILED, "This scheduler no longer leads")


class RateLimitedClient:
    """A client under the rate limit."""

    def __init__(self, client: Client, qps: float, burst: int) -> None:
        self._client = client
        self._may_write: Callable[[], bool] = lambda: True
        self._limiter = AsyncLimiter(max(burst, 1), max(burst, 1) / qps) if qps > 0 else None

    def only_if(self, may_write: Callable[[], bool]) -> "RateLimitedClient":
        """A client under the same limit, which asks `may_write` just before each request."""
        guarded = copy.copy(self)
        guarded._may_write = may_write
        return guarded

    async def send(self, request: Request, retries: int = 0) -> bytes:
        """Tries again when turned away. `retries` is for other passing faults, if a repeat is harmless."""
        failures = 0
        while True:
            if self._limiter:
                await self._limiter.acquire()
            try:
                return await self._client.send(request, self._may_write)
            except ApiError as error:
                allowed = max(retries, TRIES_WHEN_TURNED_AWAY) if error.status in TURNED_AWAY else retries
                if not error.transient or failures >= allowed:
                    raise
                await back_off(failures, error.retry_after)
                failures += 1


class Job(NamedTuple):
    send: Callable[[RateLimitedClient], Awaitable[Reply]]
    done: Done | None
    queued_at: float


class GiveWay(NamedTuple):
    """Jobs let a burst in another queue pass, for as many seconds as `max_delay` gives for their own queue's length."""

    to: "WriteQueue"
    max_delay: Callable[[int], float]


class WriteQueue:
    def __init__(self, senders: int, give_way: GiveWay | None = None, rate: float = 0) -> None:
        """`rate` caps this queue alone."""
        self.open = 0  # Queued or being sent.
        self._senders, self._give_way = senders, give_way
        self._cap = AsyncLimiter(1, 1 / rate) if rate else None
        self._jobs: deque[Job] = deque()
        self._idle: list[asyncio.Future[None]] = []
        self._burst_until = 0.0

    def put(self, send: Callable[[RateLimitedClient], Awaitable[Reply]], done: Done | None = None) -> None:
        now = time.monotonic()
        self._jobs.append(Job(send, done, now))
        self.open += 1
        if self.open >= BURST:
            self._burst_until = now + BURST_LINGERS_SECONDS
        if self._idle and not (sender := self._idle.pop()).done():
            sender.set_result(None)

    async def run(self, client: RateLimitedClient) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._senders):
                    group.create_task(self._serve(client))
        finally:
            self._idle.clear()

    async def drain(self) -> None:
        while self.open:
            await asyncio.sleep(0.01)

    def abandon(self) -> None:
        """Fails every job that is left, once `run` has ended."""
        while self._jobs:
            self._finish(self._jobs.popleft(), NOT_LEADING)

    async def _serve(self, client: RateLimitedClient) -> None:
        while True:
            if not self._jobs:
                self._idle.append(wake := asyncio.get_running_loop().create_future())
                await wake
            elif self._must_give_way():
                await asyncio.sleep(BURST_LINGERS_SECONDS)
            else:
                await self._send(self._jobs.popleft(), client)

    def _must_give_way(self) -> bool:
        if not self._give_way:
            return False
        (ahead, max_delay), now = self._give_way, time.monotonic()
        return now < ahead._burst_until and now - self._jobs[0].queued_at < max_delay(self.open)

    async def _send(self, job: Job, client: RateLimitedClient) -> None:
        try:
            if self._cap:
                await self._cap.acquire()
            reply = await job.send(client)
        except asyncio.CancelledError:
            self._jobs.appendleft(job)
            raise
        except ApiError as error:
            reply = Reply(Result.FAILED, str(error))
        except Exception as error:
            log.exception("A write to the API server failed")
            reply = Reply(Result.FAILED, f"{type(error).__name__}: {error}")
        self._finish(job, reply)

    def _finish(self, job: Job, reply: Reply) -> None:
        self.open -= 1
        if job.done:
            job.done(reply)
