"""Runs attempts a slice at a time, so that no pod can keep the loop from the others.

Most attempts end within their first slice. The others, such as a search for victims among thousands of nodes, go on in
later steps, the highest priority first. One that awaits an extender is set aside, and holds up no other.
"""

import heapq
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from scheduler_core.cluster.slices import SLICE, Sliced, Wait
from scheduler_core.engine.context import Context
from scheduler_core.engine.modes import Mode
from scheduler_core.engine.queue.queued_pod import Place
from scheduler_core.engine.scheduling.plan import Unit

log = logging.getLogger(__name__)

# One attempt runs at a time, so that each sees the outcome of those before it. Only one that has done this much work
# is overtaken by the next.
VERY_LONG = 25 * SLICE
MOST_AT_ONCE = 8


@dataclass(slots=True, eq=False)
class _Attempt:
    unit: Unit
    tickets: list[int]  # The members' own. A member that has another was deleted, edited or sent back to the queue.
    steps: Sliced[None]
    work: int = 0

    @property
    def is_wanted(self) -> bool:
        return all(entry.ticket == ticket for entry, ticket in zip(self.unit.members, self.tickets, strict=True))


class Attempts:
    def __init__(self, context: Context, mode: Mode, on_work: Callable[[], None]) -> None:
        self._context, self._mode, self._on_work = context, mode, on_work
        self._set_aside: dict[_Attempt, None] = {}
        self._running: deque[_Attempt] = deque()
        self._deferred: list[tuple[int, int, _Attempt]] = []  # Not begun, so that they hold no memory.

    def __bool__(self) -> bool:
        return bool(self._running or self._deferred)

    def start(self, unit: Unit, may_run_long: bool) -> int:
        """Returns the work done beyond an ordinary cycle."""
        for entry in unit.members:
            entry.attempts += 1
            entry.in_attempt = True
        attempt = _Attempt(unit, [entry.ticket for entry in unit.members], self._mode.attempt(unit))
        may_run_long = may_run_long and not self
        if self._run(attempt, SLICE if may_run_long else 0):
            return attempt.work
        if may_run_long:
            self._running.append(attempt)
        else:
            attempt.steps = self._mode.attempt(unit)
            heapq.heappush(self._deferred, (-unit.members[0].pod.priority, attempt.tickets[0], attempt))
        return attempt.work

    def resume(self) -> int:
        """Does a slice of one long attempt, and returns the work done."""
        running = self._running
        if self._deferred and len(running) < MOST_AT_ONCE and all(each.work >= VERY_LONG for each in running):
            running.appendleft(heapq.heappop(self._deferred)[2])
        attempt = running.popleft()
        before = attempt.work
        if not attempt.is_wanted:
            self._call_off(attempt)
        elif not self._run(attempt, SLICE):
            running.append(attempt)
        return attempt.work - before

    def call_off_all(self) -> None:
        """What they relied on has changed, such as the policy."""
        for attempt in (*self._running, *self._set_aside, *(attempt for _, _, attempt in self._deferred)):
            self._call_off(attempt)
        self._running.clear()
        self._set_aside.clear()
        self._deferred.clear()

    def _run(self, attempt: _Attempt, budget: int) -> bool:
        """Returns whether the attempt has ended, or was set aside."""
        end, cluster = attempt.work + budget, self._context.cluster
        in_a_trial = cluster.in_transaction  # A fix is tried by a whole scheduler, inside the adviser's transaction.
        try:
            for work in attempt.steps:
                if isinstance(work, Wait):
                    self._set_aside[attempt], work.on_end = None, partial(self._take_up, attempt)
                    return True
                attempt.work += work
                if attempt.work >= end:
                    assert in_a_trial or not cluster.in_transaction, "a transaction is open across a yield"
                    return False
        except Exception as error:
            attempt.steps.close()
            log.exception("Could not schedule %s", attempt.unit.members[0].pod.key)
            for entry, ticket in zip(attempt.unit.members, attempt.tickets, strict=True):
                if entry.ticket == ticket and entry.in_attempt:
                    self._mode.fail(entry, error)
        for entry in attempt.unit.members:
            self._context.queue.attempt_ended(entry)
        return True

    def _take_up(self, attempt: _Attempt) -> None:
        if attempt in self._set_aside:  # Else it was called off.
            del self._set_aside[attempt]
            self._running.appendleft(attempt)
            self._on_work()

    def _call_off(self, attempt: _Attempt) -> None:
        attempt.steps.close()
        for entry, ticket in zip(attempt.unit.members, attempt.tickets, strict=True):
            if entry.ticket == ticket and entry.place is Place.TAKEN:
                entry.attempts -= 1
                self._context.queue.activate(entry)
