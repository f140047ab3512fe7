"""How long work gives way to its caller, which alone has a clock."""

from collections.abc import Callable

# Called many times a second, with what is being done and how much of it is done, from 0 to 1.
# It may sleep to let other threads run, and raises to end the work.
Pace = Callable[[str, float], None]


def unhurried(stage: str, done: float) -> None:
    """For a caller with no time limit and nothing else to do."""
