"""Lets units call an extender one at a time, in the order of the queue.

kube-scheduler asks about one pod at a time, and extenders that hand out devices rely on that. Only a call that is slow
is overtaken, so that a pod on which an extender hangs delays the next pod for a moment and no more.
"""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count
from math import inf

from scheduler_core.cluster.slices import Wait
from scheduler_core.engine.context import Context
from scheduler_core.engine.queue.queued_pod import QueuedPod, first_of

OVERTAKE_SECONDS = 0.1
MOST_AT_ONCE = 64


@dataclass(eq=False, slots=True)
class ExtenderTurn:
    entry: QueuedPod
    granted: Wait = field(default_factory=Wait)
    called_at: float = 0.0  # When it was granted, or began its latest call.
    ended: bool = False


class Turns:
    """Of one extender."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._numbers = count()
        self._lines: dict[Hashable, list[tuple[int, int, ExtenderTurn]]] = {}
        self.taken: set[ExtenderTurn] = set()

    @property
    def next_due(self) -> float:
        if not self._lines or len(self.taken) >= MOST_AT_ONCE:
            return inf
        return max((turn.called_at for turn in self.taken), default=-inf) + OVERTAKE_SECONDS

    def request(self, entry: QueuedPod) -> ExtenderTurn:
        turn = ExtenderTurn(entry)
        heapq.heappush(self._lines.setdefault(entry.line, []), (-entry.pod.priority, next(self._numbers), turn))
        self.grant()
        return turn

    def end(self, turn: ExtenderTurn) -> None:
        turn.ended = True
        self.taken.discard(turn)

    def grant(self) -> None:
        """The line is chosen only now, since each pod that is placed changes its queue's share."""
        context = self._context
        while self.next_due <= context.cluster.now:
            heads = {line[0][2].entry: name for name, line in self._lines.items()}
            first = first_of(heads, context.queue.sorter, context.cluster)
            assert first is not None
            turn = heapq.heappop(line := self._lines[heads[first]])[2]
            if not line:
                del self._lines[heads[first]]
            if not turn.ended:
                turn.called_at = context.cluster.now
                self.taken.add(turn)
                turn.granted.end()
