"""Workloads as rows."""

from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus, WorkloadTracker
from scheduler_core.engine.reporting.reports import Report
from scheduler_core.models.mirror import workload_key
from scheduler_core.models.text import text
from scheduler_core.worker.records.batch import Batch
from scheduler_core.worker.records.refusals import UNENCODABLE
from scheduler_core.worker.records.tables import WORKLOADS, RowValues
from scheduler_core.worker.records.values import as_json


def add_workloads(report: Report, tracker: WorkloadTracker, batch: Batch) -> None:
    for ref in report.removed_workloads:
        tracker.remove_workload(ref)
    for workload in report.workloads:
        tracker.set_workload(workload)
    for uid in report.removed_pods:
        tracker.remove_pod(uid)
    for pod in report.pods:
        tracker.set_pod(pod.pod.uid, pod, pod.pod.ready)
    for ref, status in tracker.changes():
        key = text(workload_key(ref))
        try:
            batch.mirror[WORKLOADS][key] = _row(key, status) if status else None
        except UNENCODABLE as error:
            batch.lose_from_mirror(WORKLOADS, key, error)


def _row(key: str, status: WorkloadStatus) -> RowValues:
    names = map(text, (status.namespace, status.kind, status.name, status.owner))
    return key, *names, status.wanted, status.ready, status.short, as_json(status)
