"""The workloads of the input that are short of pods, and the pods that are Pending on their nodes."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from berth.explain.inquiry import Inquiry
from scheduler_core.advice.diagnosis.applying import answers_to_applying
from scheduler_core.advice.diagnosis.missing_pods import lacks_pods, nodes_left_out
from scheduler_core.advice.diagnosis.notes import notes_on_placed
from scheduler_core.advice.diagnosis.pods import PodFacts, pod_answer
from scheduler_core.advice.diagnosis.refusal import Answer
from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus, WorkloadTracker
from scheduler_core.engine.reporting.reporter import state_of_unqueued
from scheduler_core.engine.reporting.reports import PodReport, PodState
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import (
    WORKLOAD_KINDS,
    DaemonSet,
    Job,
    Replicated,
    Workload,
    WorkloadRef,
    has_template,
)
from scheduler_core.simulation.controllers.daemon_sets import belongs_on
from scheduler_core.simulation.templates import daemon_spec

_STARTING = ("", "ContainerCreating", "PodInitializing")  # What a kubelet says of every pod for a while.


class StuckPod(NamedTuple):
    pod: Pod
    cause: str
    answer: Answer
    notes: list[str]


class DiagnosedWorkload(NamedTuple):
    status: WorkloadStatus
    notes: list[str]


class Survey:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, self._cluster = inquiry, inquiry.cluster
        self._pods = [pod for pod in inquiry.manifests.pods if inquiry.covers(pod)]
        self._workloads = {
            WorkloadRef.of(obj): obj
            for obj in inquiry.dump.objects
            if isinstance(obj, Workload) and inquiry.namespace in ("", obj.namespace)
        }

    @cached_property
    def stuck_pods(self) -> list[StuckPod]:
        """Those that have a node, and a reason not to start there."""
        stuck = []
        for pod in self._pods:
            if pod.spec.node_name and pod.status.phase == "Pending" and not (pod.deleting or pod.ready):
                state, cause, message = state_of_unqueued(pod)
                if (notes := notes_on_placed(pod, self._cluster)) or cause not in _STARTING:
                    answer = pod_answer(PodFacts(state, pod.spec.node_name, cause, message), subject=pod.key)
                    stuck.append(StuckPod(pod, cause, answer, notes))
        return sorted(stuck, key=lambda one: one.pod.key)

    @cached_property
    def applied(self) -> dict[WorkloadRef, Answer]:
        """For each manifest of a running workload, what applying it would do."""
        inquiry = self._inquiry
        if not (manifests := [one for one in inquiry.running_manifests if not isinstance(one, Job)]):
            return {}
        return dict(
            answers_to_applying(manifests, inquiry.dump.objects, inquiry.policy, inquiry.dump.kinds, time.time())
        )

    @cached_property
    def workloads(self) -> list[DiagnosedWorkload]:
        """The one that was asked about, or else those that are short of pods, the shortest first."""
        inquiry, tracker = self._inquiry, WorkloadTracker()
        if inquiry.wanted and not inquiry.wanted_workload:
            return []
        for workload in self._workloads.values():
            # A manifest says what is wished for, and not what its controller aims at.
            if workload.metadata.uid:
                tracker.set_workload(workload)
        for report, ready in self._reports():
            tracker.set_pod(report.pod.uid, report, ready)
        statuses = [status for _, status in tracker.changes() if status and inquiry.covers_workload(status)]
        diagnosed = [
            self._diagnose(status) for status in statuses if inquiry.wanted or self._has_its_pods_listed(status)
        ]
        shown = [one for one in diagnosed if one.status.short or inquiry.wanted]
        return sorted(shown, key=lambda one: (-one.status.short, one.status.ref))

    def _reports(self) -> Iterator[tuple[PodReport, bool]]:
        """Each pod as the engine would report it, and whether it is ready."""
        stuck = {one.pod.uid for one in self.stuck_pods}
        for pod in self._pods:
            state, cause, _ = self._inquiry.state_of(pod)
            # A dump that was written or trimmed by hand has no status. Its placed pods are taken to run.
            untold = not (pod.status.conditions or pod.status.container_statuses or pod.uid in stuck)
            if runs := untold and state in (PodState.NOT_STARTED, PodState.RUNNING) and not pod.finished:
                state = PodState.RUNNING
            report = PodReport(pod, state, pod.spec.node_name, (), cause)
            if gang := self._inquiry.policy.gang_of(pod, self._cluster):
                report.gang, report.gang_minimum = gang.name, gang.minimum
            yield report, runs or pod.ready

    def _has_its_pods_listed(self, status: WorkloadStatus) -> bool:
        """A dump may have a workload and leave out the pods that its status counts, or have only its selector."""
        workload = self._workloads.get(status.ref)
        if workload is None or status.refusal:
            return True
        if isinstance(workload, Replicated):
            counted = workload.status.replicas
        elif isinstance(workload, DaemonSet):
            counted = workload.status.current_number_scheduled
        else:
            counted = workload.status.active if isinstance(workload, Job) else 0
        return has_template(workload) and counted <= sum(group.pods for group in status.groups)

    def _diagnose(self, status: WorkloadStatus) -> DiagnosedWorkload:
        inquiry, notes = self._inquiry, list[str]()
        workload = self._workloads.get(status.ref) if status.kind in WORKLOAD_KINDS else None
        if isinstance(workload, DaemonSet) and status.known and not status.idle:
            nodes = list(filter(None, self._cluster.nodes.objects))
            if not workload.status.desired_number_scheduled:
                spec = daemon_spec(workload)
                status.wanted = max(sum(belongs_on(spec, node) for node in nodes), status.pods)
            if status.short or inquiry.wanted:
                notes += nodes_left_out(workload, nodes)
        if workload and has_template(workload) and status.known and lacks_pods(status) and not status.refusal:
            status.refusal = inquiry.failed_create(status.ref) or inquiry.manifests.sample(workload).refusal
        return DiagnosedWorkload(status, notes)
