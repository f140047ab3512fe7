"""The thread on which the source and the scheduler run, and the one way to reach them from another."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, TypeVar

import uvloop

from scheduler_core.engine.loop import finish_gangs, run
from scheduler_core.engine.ports import Source
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.policy.policy import Policy
from scheduler_core.worker.early_loop import GIL_SWITCH_SECONDS, EarlyLoop

T = TypeVar("T")


class LoopEnded(Exception):
    pass


class LoopThread:
    def __init__(
        self, source: Source, policy: Policy, revision: int, observe: bool = False, early: EarlyLoop | None = None
    ) -> None:
        """A source for a real cluster comes with the `early` loop on which its connections were opened."""
        self.source = source
        self.scheduler = Scheduler(policy, source.api, time.time, revision, observe, extender_api=source.extender_api)
        self.ended: Future[None] = Future()  # With the exception, if that is what ended it.
        self._loop = early.hand_over() if early else uvloop.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="loop", daemon=True)

    def start(self) -> None:
        """Does nothing if the loop has had a head start."""
        if self._thread.ident is None:
            sys.setswitchinterval(GIL_SWITCH_SECONDS)
            self._thread.start()

    def stop(self) -> None:
        """Tells the source to finish its binds, give up the Lease and send its events."""
        self._loop.call_soon_threadsafe(self._stopping.set)

    def wait_to_stand_by(self, timeout: float) -> bool:
        """Returns whether the scheduler has stopped leading. The source may still be sending events."""
        deadline = time.monotonic() + timeout
        while self.scheduler.leading and not wait([self.ended], 0.01).done:
            if time.monotonic() > deadline:
                return False
        return True

    def join(self, max_silence: float) -> None:
        """Waits for the thread to end, unless the loop is stuck for `max_silence` seconds."""
        with suppress(LoopEnded, TimeoutError):
            while not wait([self.ended], 1).done:
                self.call(lambda: None, max_silence)

    def call(self, function: Callable[[], T], timeout: float | None = None) -> T:
        """Runs `function` between two cycles. By default it waits while the loop is stuck, which heartbeats rely on."""
        answer: Future[T] = Future()

        def respond() -> None:
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)

        self._loop.call_soon_threadsafe(respond)
        either: list[Future[Any]] = [answer, self.ended]
        wait(either, timeout, return_when=FIRST_COMPLETED)
        if not answer.done():
            raise LoopEnded if self.ended.done() else TimeoutError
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
        stopping.cancel()
        if cycles.cancel() and not feed.done():
            await finish_gangs(self.scheduler)
        feed.cancel()
        await asyncio.wait([cycles, feed])
        for task in (cycles, feed):
            with suppress(asyncio.CancelledError):
                task.result()
