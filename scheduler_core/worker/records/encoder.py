"""Turns reports into rows. It never touches the database, so it goes on while that is down."""

from collections import Counter
from typing import Any

from msgspec.structs import asdict

from scheduler_core.engine.reporting.reports import Outcome, Report
from scheduler_core.models.buckets import bucket_start
from scheduler_core.worker.records.batch import Batch
from scheduler_core.worker.records.decisions import DecisionRows
from scheduler_core.worker.records.mirror import MirrorRows
from scheduler_core.worker.records.queues import count_by_queue


class Encoder:
    def __init__(self) -> None:
        self._decisions = DecisionRows()
        self._mirror = MirrorRows(reconcile=False)

    def encode(self, report: Report) -> Batch:
        batch = Batch()
        if report.fresh_start:
            self._mirror = MirrorRows(reconcile=True)
            self._decisions.runs.clear()
        self._decisions.add(report.decisions, batch)
        self._mirror.add(report, self._decisions.runs, batch)
        for uid in report.removed_pods:
            self._decisions.runs.pop(uid, None)
        if counts := _counts(report):
            batch.buckets[bucket_start(report.at)].update(counts)
        count_by_queue(report, batch)
        batch.oldest = report.at if batch else None
        return batch


def _counts(report: Report) -> dict[str, Any]:
    """By the names of Bucket's fields."""
    outcomes = Counter(decision.outcome for decision in report.decisions)
    counts = asdict(report.totals) | {
        "attempts": len(report.decisions),
        "bound": outcomes[Outcome.BOUND],
        "unschedulable": outcomes[Outcome.UNSCHEDULABLE] + outcomes[Outcome.PREEMPTING],
        "errors": outcomes[Outcome.ERROR],
        "cycle_seconds": sum(decision.seconds for decision in report.decisions),
        "waited_seconds": sum(decision.waited for decision in report.decisions if decision.outcome is Outcome.BOUND),
    }
    return {name: count for name, count in counts.items() if count}
