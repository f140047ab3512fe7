"""The thread on which the source and the scheduler run, and the one way to reach them from another."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, TypeVar

import uvloop

from scheduler_core.engine.loop import run
from scheduler_core.engine.ports import Source
from scheduler_core.engine.scheduler import Scheduler

T = TypeVar("T")


class LoopEnded(Exception):
    pass


class LoopThread:
    def __init__(self, scheduler: Scheduler, source: Source) -> None:
        self.scheduler, self.source = scheduler, source
        self.ended: Future[None] = Future()  # With the exception, if that is what ended it.
        self._loop = uvloop.new_event_loop()
        self._stopping = asyncio.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="loop", daemon=True).start()

    def stop(self, timeout: float) -> bool:
        """Lets the source finish its binds and give up the Lease. Returns whether the thread has ended."""
        self._loop.call_soon_threadsafe(self._stopping.set)
        return bool(wait([self.ended], timeout).done)

    def call(self, function: Callable[[], T]) -> T:
        """Runs `function` between two cycles. It waits for as long as the loop is stuck, which heartbeats rely on."""
        answer: Future[T] = Future()

        def respond() -> None:
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)

        self._loop.call_soon_threadsafe(respond)
        either: list[Future[Any]] = [answer, self.ended]
        wait(either, return_when=FIRST_COMPLETED)
        if not answer.done():
            raise LoopEnded
        return answer.result()

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve())
        except BaseException as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    async def _serve(self) -> None:
        cycles = asyncio.create_task(run(self.scheduler))
        feed = asyncio.create_task(self.source.run(self.scheduler))
        stopping = asyncio.create_task(self._stopping.wait())
        await asyncio.wait([cycles, feed, stopping], return_when=asyncio.FIRST_COMPLETED)
        # Cycles end first, so that no bind is begun while the source finishes those that are open.
        for task in (stopping, cycles, feed):
            task.cancel()
        await asyncio.wait([cycles, feed])
        for task in (cycles, feed):
            with suppress(asyncio.CancelledError):
                task.result()
