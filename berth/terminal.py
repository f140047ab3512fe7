"""Warnings and progress. Names and messages come from files, and a terminal would obey escape sequences in them."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from scheduler_core.simulation.pace import Pace, unhurried

WARNINGS_SHOWN = 10
PROGRESS_AFTER_SECONDS, PROGRESS_EVERY_SECONDS = 1.0, 0.2
_CLEAR_LINE = "\r\x1b[K"


def printable(line: str) -> str:
    """Spells out control characters, and those that hide or reorder text."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def print_warnings(warnings: Sequence[str]) -> None:
    """On standard error, so that JSON on standard output stays whole."""
    for warning in warnings[:WARNINGS_SHOWN]:
        print("berth: warning:", printable(warning), file=sys.stderr)
    if len(warnings) > WARNINGS_SHOWN:
        print(f"berth: and {len(warnings) - WARNINGS_SHOWN:,} more warning(s)", file=sys.stderr)


@contextmanager
def progress_line() -> Iterator[Pace]:
    """Shows how far long work has got, on standard error if that is a terminal, and clears the line at the end."""
    if not sys.stderr.isatty():
        yield unhurried
        return
    due = time.monotonic() + PROGRESS_AFTER_SECONDS

    def show(stage: str, done: float) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + PROGRESS_EVERY_SECONDS
            print(f"{_CLEAR_LINE}{printable(stage)}: {done:.0%}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
