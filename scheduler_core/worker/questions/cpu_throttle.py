"""Keeps a task from starving the scheduling loop, with which it shares the GIL.

A thread that never blocks is worse for the loop than it seems: each time that the loop touches a socket or a large
array it gives the GIL away, and waits a whole switch interval to get it back. So a task works in slices, and while
other threads have work it rests between them.
"""

import threading
import time
from collections.abc import Callable
from typing import Self

SLICE_SECONDS = 0.02
LOOK_SECONDS = 0.001  # The rest after a slice when the process seems idle, which is how a task learns otherwise.
REST_PER_WORK = 3
BUSY = 0.2  # The share of recent rests in which other threads ran.
SMOOTHING = 0.25
REPORT_SECONDS = 1.0

# Tasks take turns, so that two cost the loop no more than one. Without the turnstile, one would win every time.
_turn, _turnstile = threading.Lock(), threading.Lock()


class OutOfTime(Exception):
    pass


class CpuThrottle:
    """A `Pace`, for use inside `with`. Take no lock inside it that another task may hold."""

    def __init__(self, seconds: float, report: Callable[[str, float], None]) -> None:
        self._report = report
        self._reported_at = time.monotonic()
        self._deadline = self._reported_at + seconds
        self._others_busy = 0.0

    def __enter__(self) -> Self:
        with _turnstile:
            _turn.acquire()
        self._began = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        _turn.release()

    def __call__(self, stage: str, done: float) -> None:
        now = time.monotonic()
        if now - self._began < SLICE_SECONDS:
            return
        if now > self._deadline:
            raise OutOfTime
        self._rest(REST_PER_WORK * (now - self._began) if self._others_busy > BUSY else LOOK_SECONDS)
        if now - self._reported_at >= REPORT_SECONDS:
            self._reported_at = now
            self._report(stage, done)
        self.__exit__()
        self.__enter__()

    def _rest(self, seconds: float) -> None:
        before = time.process_time()
        time.sleep(seconds)
        used = min((time.process_time() - before) / seconds, 1)
        self._others_busy += SMOOTHING * (used - self._others_busy)
