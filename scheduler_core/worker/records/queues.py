"""Queues as rows, and their totals by the minute."""

from scheduler_core.engine.reporting.reports import Outcome, Report
from scheduler_core.framework.results import QueueStanding
from scheduler_core.models.queues import QUEUE_BUCKET_SECONDS
from scheduler_core.worker.records.batch import Batch
from scheduler_core.worker.records.tables import QUEUES, RowValues
from scheduler_core.worker.records.values import as_json


class QueueRows:
    """Each report has every queue, so this compares it with the last, and writes only what differs."""

    def __init__(self) -> None:
        self._written: dict[str, QueueStanding] = {}

    def add(self, report: Report, batch: Batch) -> None:
        if not (report.queues or self._written):
            return
        rows, written = batch.mirror[QUEUES], self._written
        self._written = {queue.name: queue for queue in report.queues}
        rows |= dict.fromkeys(written.keys() - self._written.keys())
        rows |= {queue.name: _row(queue) for queue in report.queues if queue != written.get(queue.name)}


def count_by_queue(report: Report, batch: Batch) -> None:
    start = int(report.at // QUEUE_BUCKET_SECONDS * QUEUE_BUCKET_SECONDS)
    for decision in report.decisions:
        if decision.queue and decision.outcome is Outcome.BOUND:
            batch.queue_buckets[start, decision.queue].update({"bound": 1, "waited_seconds": decision.waited})
    for queue, victims in report.victims_by_queue.items():
        batch.queue_buckets[start, queue]["victims"] += victims


def _row(queue: QueueStanding) -> RowValues:
    amounts = map(as_json, (queue.guarantee, queue.limit, queue.use))
    return queue.name, queue.parent, queue.weight, *amounts, queue.share, queue.waiting
