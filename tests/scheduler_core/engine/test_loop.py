"""The event loop's side of a scheduler."""

import asyncio
import contextlib
import time
from types import SimpleNamespace

import uvloop

from scheduler_core.engine import loop


def test_timers_that_are_close_together_do_not_make_the_loop_spin():
    turns = []
    scheduler = SimpleNamespace(is_busy_binding=False, work_for=turns.append, idle_seconds=lambda: 0.0003)
    began = time.monotonic()
    with contextlib.suppress(TimeoutError):
        uvloop.run(asyncio.wait_for(loop.run(scheduler), 0.1))
    assert 1 <= len(turns) <= 1 + (time.monotonic() - began) / 0.002
