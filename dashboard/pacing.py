"""Has open pages take turns during a burst of pods, where the web process shares a machine with the loop."""

import asyncio
import time

TURN_SECONDS = 1.5  # A page costs up to a tenth of this.
LONGEST_WAIT = 9.0  # With the longest gap between hints, still less than the silence that live.js allows.
LOOK_SECONDS = 0.25


class Pace:
    def __init__(self) -> None:
        self.in_a_burst = False
        self._booked_until = 0.0

    def book_turn(self, now: float) -> float:
        turn = min(max(self._booked_until, now), now + LONGEST_WAIT)
        self._booked_until = turn + TURN_SECONDS
        return turn

    async def wait_for_turn(self) -> None:
        """Or for the burst's end."""
        turn = self.book_turn(time.monotonic()) if self.in_a_burst else 0
        while self.in_a_burst and time.monotonic() < turn:
            await asyncio.sleep(LOOK_SECONDS)


pace = Pace()
