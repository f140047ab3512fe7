"""Drives a scheduler on an event loop, which it shares with the watches and the writes."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from scheduler_core.engine.scheduler import Scheduler

# Cycles in a row keep the columns in the processor's cache. A longer turn would delay the binds that they start.
TURN_SECONDS = 0.005
BUSY_TURN_SECONDS = 0.02  # While the API server has enough to do, both it and the loop gain from larger batches.
# The timers of a burst's pods come due a fraction of a millisecond apart, and uvloop would spin between them.
SHORTEST_SLEEP_SECONDS = 0.005
FINISH_GANGS_SECONDS = 2


async def run(scheduler: Scheduler) -> NoReturn:
    loop, work = asyncio.get_running_loop(), asyncio.Event()
    scheduler.on_work = work.set
    while True:
        work.clear()
        if scheduler.work_for(BUSY_TURN_SECONDS if scheduler.is_busy_binding else TURN_SECONDS):
            await asyncio.sleep(0)
            continue
        alarm = loop.call_later(max(scheduler.idle_seconds(), SHORTEST_SLEEP_SECONDS), work.set)
        try:
            await work.wait()
        finally:
            alarm.cancel()


async def finish_gangs(scheduler: Scheduler) -> None:
    """After `run`, on a stop. A gang with more members than binds may be open would else be left half bound."""
    with suppress(TimeoutError):
        async with asyncio.timeout(FINISH_GANGS_SECONDS):
            while scheduler.send_gang_binds():
                await asyncio.sleep(SHORTEST_SLEEP_SECONDS)
