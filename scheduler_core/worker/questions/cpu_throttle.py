"""Shares the GIL between the scheduling loop and the tasks that answer questions.

A thread that never blocks is worse for the loop than it seems: each time that the loop touches a socket or a large
array it gives the GIL away, and waits a whole switch interval to get it back. So a task works in slices, and while
other threads have work it rests between them.

Only one task works at a time, so that several cost the loop no more than one. Nobody knows beforehand how long a
question will take, so the next slice goes to the task that has worked least: a short one then overtakes the long ones.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

SLICE_SECONDS = 0.02
LOOK_SECONDS = 0.001  # The rest after a slice when the process seems idle, which is how a task learns otherwise.
REST_PER_WORK = 3
BUSY = 0.2  # The share of recent rests in which other threads ran.
SMOOTHING = 0.25
REPORT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 1.0  # For a slice. So a stream of short questions slows a long one, and never stops it.
# The limits on a question's size bound its work. This only ends a task that a fault keeps going.
MOST_WORK_SECONDS = 3600


class OutOfTime(Exception):
    pass


class _Waiter(NamedTuple):
    worked: float
    since: float
    turn: threading.Event


class _Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken = False
        self._waiters: list[_Waiter] = []  # The longest waiting first.

    def wait(self, worked: float, release: bool = False) -> None:
        """With `release`, the caller has the turn, and keeps it unless another task should go first."""
        waiter = _Waiter(worked, time.monotonic(), threading.Event())
        with self._lock:
            self._waiters.append(waiter)
            if release or not self._taken:
                self._pass_on()
        waiter.turn.wait()

    def release(self) -> None:
        with self._lock:
            self._pass_on()

    def _pass_on(self) -> None:
        self._taken = bool(self._waiters)
        if self._waiters:
            overdue = time.monotonic() - self._waiters[0].since > LONGEST_WAIT_SECONDS
            chosen = self._waiters[0] if overdue else min(self._waiters, key=lambda waiter: waiter.worked)
            self._waiters.remove(chosen)
            chosen.turn.set()


_turns = _Turns()


class CpuThrottle:
    """A `Pace`, for use inside `with`. Take no lock inside it that another task may hold."""

    def __init__(self, report: Callable[[str, float], None]) -> None:
        self._report = report
        self._reported_at = time.monotonic()
        self._worked = self._others_busy = 0.0

    def __enter__(self) -> Self:
        _turns.wait(self._worked)
        self._began = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        _turns.release()

    def __call__(self, stage: str, done: float) -> None:
        now = time.monotonic()
        if (worked := now - self._began) < SLICE_SECONDS:
            return
        self._worked += worked
        if self._worked > MOST_WORK_SECONDS:
            raise OutOfTime
        self._rest(REST_PER_WORK * worked if self._others_busy > BUSY else LOOK_SECONDS)
        if now - self._reported_at >= REPORT_SECONDS:
            self._reported_at = now
            self._report(stage, done)
        _turns.wait(self._worked, release=True)
        self._began = time.monotonic()

    @contextmanager
    def holding(self, lock: "threading.Lock") -> Iterator[None]:
        """For use outside `with`. It reports while it waits for the lock, since a silent task is taken for dead."""
        while not lock.acquire(timeout=REPORT_SECONDS):
            self._report("Waiting for another question", 0)
        try:
            yield
        finally:
            lock.release()

    def _rest(self, seconds: float) -> None:
        before = time.process_time()
        time.sleep(seconds)
        used = min((time.process_time() - before) / seconds, 1)
        self._others_busy += SMOOTHING * (used - self._others_busy)
