"""Workloads as rows, and the events of their timelines."""

from collections import Counter

from scheduler_core.advice.diagnosis.workload_events import EventKind, Happening, WorkloadHistory, appearance
from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus, WorkloadTracker
from scheduler_core.advice.words import counted
from scheduler_core.engine.reporting.reports import Report
from scheduler_core.models.mirror import workload_key
from scheduler_core.models.text import text
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.worker.records.batch import Batch
from scheduler_core.worker.records.refusals import UNENCODABLE
from scheduler_core.worker.records.tables import WORKLOADS, RowValues
from scheduler_core.worker.records.values import as_json, recurring_moment


class WorkloadRows:
    def __init__(self, catching_up: bool) -> None:
        self._tracker = WorkloadTracker()
        self._histories: dict[WorkloadRef, WorkloadHistory] = {}
        # A new leader reports the cluster in parts, and a workload whose pods are still to come has not lost them.
        self._catching_up = catching_up

    def add(self, report: Report, batch: Batch) -> None:
        tracker, happenings = self._tracker, self._preemptions(report)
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
            happenings += [(ref, one) for one in self._follow(ref, status)]
        self._catching_up &= not report.caught_up
        batch.workload_events += [
            (text(workload_key(ref)), text(ref.namespace), recurring_moment(report.at), str(kind), text(words))
            for ref, (kind, words) in happenings
        ]

    def _follow(self, ref: WorkloadRef, status: WorkloadStatus | None) -> list[Happening]:
        if status is None:
            return [Happening(EventKind.GONE, "It went away.")] if self._histories.pop(ref, None) else []
        if (history := self._histories.get(ref)) and not self._catching_up:
            return history.follow(status)
        history = self._histories[ref] = WorkloadHistory(status)
        return [appearance(status)] * (not self._catching_up) + history.follow(status)

    def _preemptions(self, report: Report) -> list[tuple[WorkloadRef, Happening]]:
        """The preemptor is left out, since it may be another team's. Each victim's own page names it."""
        lost = Counter(
            (ref, preemption.node)
            for decision in report.decisions
            if (preemption := decision.evidence.preemption)
            for victim in preemption.victims
            for ref in self._tracker.workloads_of(victim.uid)
        )
        return [
            (ref, Happening(EventKind.PREEMPTED, f"Berth preempted {counted(pods, 'pod')} to make room on {node}."))
            for (ref, node), pods in lost.items()
        ]


def _row(key: str, status: WorkloadStatus) -> RowValues:
    names = map(text, (status.namespace, status.kind, status.name, status.owner))
    return key, *names, status.wanted, status.ready, status.short, as_json(status)
