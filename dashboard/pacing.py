"""Spaces out the refreshes of open pages while many pods are queued.

Under `berth up` the web process shares a machine with the scheduler, and would otherwise slow down its binds.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

TURN_SECONDS = 3.0  # Between two refreshes. Rendering a page takes about 0.1 s.
LONGEST_WAIT = 30.0
POLL_SECONDS = 1.0


class RefreshPacer:
    def __init__(self) -> None:
        self.in_a_burst = False
        self._booked_until = 0.0

    def book_turn(self, now: float) -> float:
        turn = min(max(self._booked_until, now), now + LONGEST_WAIT)
        self._booked_until = turn + TURN_SECONDS
        return turn

    async def wait_for_turn(self, keep_alive: Callable[[], Awaitable[None]]) -> None:
        """Returns early if the burst ends. Without `keep_alive`, the waiting page would take its socket for dead."""
        turn = self.book_turn(time.monotonic()) if self.in_a_burst else 0
        while self.in_a_burst and time.monotonic() < turn:
            await keep_alive()
            await asyncio.sleep(POLL_SECONDS)


pace = RefreshPacer()
