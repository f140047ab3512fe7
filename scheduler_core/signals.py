"""A first SIGINT or SIGTERM asks a process to finish its work, and a second to stop at once."""

import signal
import time
from collections.abc import Callable

# A wrapper such as `uv run` passes on a signal that its whole process group has had, so one can arrive twice.
ECHO_SECONDS = 0.5


def on_second_signal(stop_at_once: Callable[[], None]) -> None:
    """Call it on the main thread, when the first signal has come."""
    first_at = time.monotonic()

    def handle(*_: object) -> None:
        if time.monotonic() - first_at > ECHO_SECONDS:
            stop_at_once()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
