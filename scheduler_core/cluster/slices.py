"""Long work, written as a generator so that the scheduling loop can do other things in between.

Work is counted and never timed, so the same cluster gives the same decisions on any machine.
"""

from collections.abc import Callable, Generator
from typing import TypeVar

T = TypeVar("T")

# Yields how much work it has done since it last yielded, and returns its result. The cluster may change at each yield,
# so no transaction may be open there.
Sliced = Generator[int, None, T]

# One unit of work is a look at one pod or one selector, about a microsecond. A slice ends once it has done this much.
SLICE = 4000
COLUMN_WORK = 30  # For a few NumPy operations over all nodes.
CYCLE_WORK = 10 * COLUMN_WORK  # To filter and score all nodes for one pod.


class Wait(int):
    """Yielded as no work at all by an attempt that awaits an answer. The loop sets the attempt aside until `end`."""

    is_over = False
    on_end: Callable[[], None] | None = None

    def end(self) -> None:
        self.is_over = True
        if self.on_end:
            self.on_end()

    def until_over(self) -> Sliced[None]:
        while not self.is_over:
            yield self


def finish(work: Sliced[T]) -> T:
    """Does all the work at once, for a caller that has the cluster to itself."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result
