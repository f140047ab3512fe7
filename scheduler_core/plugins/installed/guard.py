"""Runs another package's code so that its errors, and the time that it takes, cost only the pods that it judges.

Python cannot interrupt a call that blocks, so each call runs on a helper thread while the caller waits, and the caller
leaves it behind after a time limit.
"""

import asyncio
import ctypes
import logging
import os
import threading
import time
from collections.abc import Callable
from math import inf
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from scheduler_core.errors import first_line, one_line

log = logging.getLogger(__name__)

T = TypeVar("T")

CALL_SECONDS = 2.0
QUICK_SECONDS = 0.01  # A call that is this quick costs none of the plugin's allowance.
SLOW_SECONDS = 0.1  # A slower call is logged.
ALLOWANCE_SECONDS = 4.0
SHARE_OF_TIME = 0.1  # The rate at which the allowance comes back.
SKIP_POD_SECONDS = 60
MOST_LEFT_BEHIND = 8
LOG_SECONDS = 60
TOO_SLOW = "is too slow"


class PluginFault(Exception):
    def __init__(self, verdict: str, detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict  # It follows the plugin's name in a pod's status, so it holds no text of the plugin's.


class BadResult(Exception):
    """The text says what the plugin returned, and what it should have."""


class _Outcome(NamedTuple):
    result: Any
    error: BaseException | None
    seconds: float


class _Helper(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="plugin", daemon=True)
        self.calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.outcomes: SimpleQueue[_Outcome] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while work := self.calls.get():
            result, error, start = None, None, time.monotonic()
            try:
                result = work()
            except BaseException as raised:  # A plugin's sys.exit is one more error.
                error = raised
            self.outcomes.put(_Outcome(result, error, time.monotonic() - start))

    def leave_behind(self) -> None:
        """An endless loop would go on taking half the processor, so SystemExit is raised in the thread."""
        self.calls.put(None)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit))


_idle: list[_Helper] = []
os.register_at_fork(after_in_child=_idle.clear)


def _take_helper() -> _Helper:
    try:
        return _idle.pop()
    except IndexError:
        return _Helper()


class _Allowance:
    """The time that a plugin may still take in slow calls."""

    def __init__(self) -> None:
        self._whole_at = -inf

    @property
    def is_used_up(self) -> bool:
        return (self._whole_at - time.monotonic()) * SHARE_OF_TIME > ALLOWANCE_SECONDS

    def spend(self, seconds: float) -> None:
        self._whole_at = max(self._whole_at, time.monotonic()) + seconds / SHARE_OF_TIME


def _is_on_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


class Guard:
    """One for each plugin, across policy revisions."""

    def __init__(self, name: str) -> None:
        self._name = name
        # On the scheduling loop every slow call holds up other pods. Elsewhere only a call that times out counts, so
        # that the answers of commands and forecasts do not depend on the machine's speed.
        self._of_loop, self._of_others = _Allowance(), _Allowance()
        self._left_behind: list[_Helper] = []
        self._skip_until: dict[str, float] = {}  # By the key of a pod for which a call timed out.
        self._logged_at: dict[str, float] = {}

    def call(self, what: str, pod_key: str, work: Callable[[], T], on_timeout: Callable[[], None] = lambda: None) -> T:
        """`what` names the hook. Raises PluginFault."""
        on_loop = _is_on_event_loop()
        allowance = self._of_loop if on_loop else self._of_others
        timed_out = PluginFault(TOO_SLOW, f"{what} did not return within {CALL_SECONDS:g} s")
        if time.monotonic() < self._skip_until.get(pod_key, -inf):
            raise timed_out
        if allowance.is_used_up or sum(map(_Helper.is_alive, self._left_behind)) >= MOST_LEFT_BEHIND:
            raise self._logged(PluginFault(TOO_SLOW, "it has used up its share of the time, and is not asked for now"))
        if (outcome := self._run(work, CALL_SECONDS, on_timeout)) is None:
            allowance.spend(CALL_SECONDS)
            now = time.monotonic()
            skipped = {key: until for key, until in self._skip_until.items() if until > now}
            self._skip_until = skipped | {pod_key: now + SKIP_POD_SECONDS}
            raise self._logged(timed_out, pod_key)
        if on_loop and outcome.seconds > QUICK_SECONDS:
            allowance.spend(outcome.seconds)
        if outcome.seconds > SLOW_SECONDS:
            self._logged(PluginFault("is slow", f"{what} took {outcome.seconds:.1f} s"), pod_key)
        if outcome.error:
            raise self._logged(PluginFault("failed", _describe(what, outcome.error)), pod_key, outcome.error)
        result: T = outcome.result
        return result

    def load(self, work: Callable[[], T], seconds: float) -> T:
        """Raises PluginFault."""
        if (outcome := self._run(work, seconds, lambda: None)) is None:
            raise PluginFault(TOO_SLOW, f"its import did not end within {seconds:g} s")
        if outcome.error:
            raise PluginFault("failed", _describe("its import", outcome.error))
        result: T = outcome.result
        return result

    def _run(self, work: Callable[[], object], seconds: float, on_timeout: Callable[[], None]) -> _Outcome | None:
        helper = _take_helper()
        helper.calls.put(work)
        try:
            outcome = helper.outcomes.get(timeout=seconds)
        except Empty:
            on_timeout()  # First, so that the thread is not stopped half way through a read that fills a cache.
            helper.leave_behind()
            self._left_behind = [*filter(_Helper.is_alive, self._left_behind), helper]
            return None
        _idle.append(helper)
        return outcome

    def _logged(self, fault: PluginFault, pod_key: str = "", error: BaseException | None = None) -> PluginFault:
        if time.monotonic() >= self._logged_at.get(fault.verdict, -inf) + LOG_SECONDS:
            self._logged_at[fault.verdict] = time.monotonic()
            where = f" (for {pod_key})" if pod_key else ""
            trace = None if isinstance(error, BadResult) else error
            log.warning("The plugin %s %s: %s%s", self._name, fault.verdict, fault, where, exc_info=trace)
        return fault


def _describe(what: str, error: BaseException) -> str:
    if isinstance(error, BadResult):
        return f"{what} gave {error}"
    return one_line(f"{what} raised {type(error).__name__}: {first_line(error)}".removesuffix(": "))
