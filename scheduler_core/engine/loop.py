"""Drives a scheduler on an event loop, which it shares with the watches and the writes."""

import asyncio
from typing import NoReturn

from scheduler_core.engine.scheduler import Scheduler

# Cycles in a row keep the columns in the processor's cache. More would delay the binds that they start.
CYCLES_PER_TURN = 16

# A full queue of binds drains without a word to the scheduler, so a loop that waits for it looks again this often.
LONGEST_SLEEP = 0.1


async def run(scheduler: Scheduler) -> NoReturn:
    loop, work = asyncio.get_running_loop(), asyncio.Event()
    scheduler.on_work = work.set
    while True:
        work.clear()
        if all(scheduler.step() for _ in range(CYCLES_PER_TURN)):
            await asyncio.sleep(0)
            continue
        alarm = loop.call_later(min(scheduler.idle_seconds(), LONGEST_SLEEP), work.set)
        try:
            await work.wait()
        finally:
            alarm.cancel()
