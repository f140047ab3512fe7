"""Standard output, which may be a terminal with another encoding, or a pipe that closes early."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from berth.terminal import printable


@contextmanager
def tolerating_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_lines(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for line in lines:
        print(printable(line))
