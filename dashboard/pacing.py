"""Has open pages take turns during a burst of pods, where the web process shares a machine with the loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable

TURN_SECONDS = 3.0  # A page costs about a thirtieth of this.
LONGEST_WAIT = 30.0
LOOK_SECONDS = 1.0


class RefreshPacer:
    def __init__(self) -> None:
        self.in_a_burst = False
        self._booked_until = 0.0

    def book_turn(self, now: float) -> float:
        turn = min(max(self._booked_until, now), now + LONGEST_WAIT)
        self._booked_until = turn + TURN_SECONDS
        return turn

    async def wait_for_turn(self, reassure: Callable[[], Awaitable[None]]) -> None:
        """Or for the burst's end. A page that heard nothing for so long would take its socket for dead."""
        turn = self.book_turn(time.monotonic()) if self.in_a_burst else 0
        while self.in_a_burst and time.monotonic() < turn:
            await reassure()
            await asyncio.sleep(LOOK_SECONDS)


pace = RefreshPacer()
