"""A stored answer as a limited operator reads it. A worker answers for the whole cluster."""

from collections.abc import Iterable
from typing import TypeVar

from scheduler_core.advice.backlog import Backlog
from scheduler_core.advice.capacity.report import Capacity
from scheduler_core.advice.fixes.fix import Fix
from scheduler_core.advice.scope.scope import Scope
from scheduler_core.advice.what_if.forecast import Forecast, Origin, Problem
from scheduler_core.worker.questions.answers import PodAdvice, WorkloadAdvice

T = TypeVar("T")

NO_COMMAND = "The command names other teams' objects, so ask an admin for it."
NEEDED_BY_OTHERS = "Another team's pod cannot leave it."
NO_REASON = "The reason is shown to that team."


def limit_answer(answer: T, scope: Scope) -> T:
    """Changes `answer`: first drops what concerns only other teams, and then takes their names out of the rest."""
    if not scope.limited:
        return answer
    match answer:
        case PodAdvice() | WorkloadAdvice():
            _limit_fixes(answer.advice.fixes, scope)
        case Backlog():
            _limit_fixes((change.fix for change in answer.changes), scope)
        case Forecast():
            _limit_forecast(answer, scope)
        case Capacity():
            for node in (node for pool in answer.pools for node in pool.needed):
                if scope.text(node.message) != node.message:  # It goes on to name the pod's budget or quota.
                    node.message = NEEDED_BY_OTHERS
        case _:
            raise TypeError(f"No rule says what a limited operator may read of a {type(answer).__name__}.")
    limited = scope.limit(answer)
    if isinstance(limited, Forecast):
        for problem in (*limited.blocked, *limited.not_created, *limited.stalled, *limited.skipped):
            problem.message = problem.message or NO_REASON
    return limited


def _limit_fixes(fixes: Iterable[Fix], scope: Scope) -> None:
    for fix in fixes:
        if len(own := [change for change in fix.changes if scope.sees(change.namespace)]) < len(fix.changes):
            fix.changes, fix.command, fix.gives_up = own, "", f"{fix.gives_up} {NO_COMMAND}"


def _limit_forecast(forecast: Forecast, scope: Scope) -> None:
    """What the change does to other teams stays, as amounts. What they had to bear before it does not."""

    def own_or_new(problems: list[Problem]) -> list[Problem]:
        return [one for one in problems if scope.sees(one.namespace) or not one.existing]

    forecast.pending = [pod for pod in forecast.pending if scope.sees(pod.namespace) or pod.origin != Origin.PENDING]
    forecast.placed = [pod for pod in forecast.placed if scope.sees(pod.namespace) or pod.origin != Origin.PENDING]
    forecast.not_created, forecast.stalled = own_or_new(forecast.not_created), own_or_new(forecast.stalled)
    forecast.spread = [service for service in forecast.spread if scope.sees(service.namespace)]
    forecast.workloads = [workload for workload in forecast.workloads if scope.sees(workload.namespace)]
