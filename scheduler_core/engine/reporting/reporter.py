"""Turns the journal into a report."""

from collections import Counter
from collections.abc import Mapping
from copy import copy
from itertools import chain, islice
from typing import TypeVar

from scheduler_core.cluster.groups import members_of
from scheduler_core.cluster.health import NodeState
from scheduler_core.cluster.selector_index import selector_labels
from scheduler_core.engine.context import Context
from scheduler_core.engine.queue.queued_pod import Place
from scheduler_core.engine.reporting.reports import NodeReport, PodReport, PodState, Report, Totals
from scheduler_core.engine.scheduling.gangs.guard import gang_or_none
from scheduler_core.engine.status.limiter import limiter_state
from scheduler_core.objects.groups import Service
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.sharing import shared
from scheduler_core.objects.workloads import WORKLOAD_KINDS, Workload, WorkloadRef

T = TypeVar("T")

# A report is made on the loop's thread, which must not stop for long.
MOST_PER_REPORT = 2000
# Enough pods and nodes to keep up with the binds. The recorder shares the GIL, and a backlog would hold the loop up.
MOST_WHILE_BINDING = 400


class Reporter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._fresh_start = False

    @property
    def has_news(self) -> bool:
        journal = self._context.journal
        changes = journal.ledger, journal.pods, journal.services, journal.workloads, self._context.cluster.changed_nodes
        return bool(journal.decisions) or any(changes)

    def start_afresh(self) -> None:
        cluster, journal = self._context.cluster, self._context.journal
        self._fresh_start = True
        journal.pods = dict.fromkeys([*(pod.uid for pod in cluster.pending_pods()), *cluster.pods])
        journal.services = set(cluster.store[Service])
        journal.workloads = {WorkloadRef.of(one) for kind in WORKLOAD_KINDS.values() for one in cluster.all_of(kind)}
        cluster.changed_nodes = set(cluster.nodes.row_of)

    def note_service(self, key: str, new: Service | None) -> None:
        """A pod's report names its Services, so it is due again when one of them comes, goes or selects others."""
        cluster, journal = self._context.cluster, self._context.journal
        old = cluster.store[Service].get(key)
        if not self._context.leading or (old and new and old.spec == new.spec):
            return
        journal.services.add(key)
        for selector in (members_of(service) for service in (old, new) if service and service.spec.selector):
            placed = (placement.pod for placement in cluster.placed.pod_counts.select(selector))
            waiting = (entry.pod for entry in self._context.queue.waiting.values())
            for pod in chain(placed, (pod for pod in waiting if selector.matches(selector_labels(pod)))):
                journal.pod_changed(pod.uid)

    def note_workload(self, workload: Workload) -> None:
        if self._context.leading:
            self._context.journal.workloads.add(WorkloadRef.of(workload))

    def report(self, is_busy_binding: bool) -> Report:
        """A former leader still reports its decisions, but no pods or nodes: the new leader reports those."""
        context = self._context
        cluster, journal = context.cluster, context.journal
        report = Report(at=cluster.now, fresh_start=self._fresh_start, totals=journal.totals)
        self._fresh_start, journal.totals = False, Totals()
        report.victims_by_queue, journal.victims_by_queue = journal.victims_by_queue, Counter()
        report.decisions = [journal.decisions.popleft() for _ in range(min(len(journal.decisions), MOST_PER_REPORT))]
        if not context.leading:
            for changes in (journal.ledger, journal.pods, journal.services, journal.workloads, cluster.changed_nodes):
                changes.clear()
        most = MOST_WHILE_BINDING if is_busy_binding else MOST_PER_REPORT
        report.ledger = [copy(entry) for entry in _take(journal.ledger, most).values()]
        for uid in _take(journal.pods, most):
            if pod := cluster.pods.get(uid):
                report.pods.append(self._pod(pod))
            else:
                report.removed_pods.append(uid)
        for name in _take_any(cluster.changed_nodes, most):
            if (row := cluster.nodes.row_of.get(name)) is None:
                report.forgotten_nodes.append(name)
            else:
                report.nodes.append(self._node(name, row))
        for key in _take_any(journal.services, most):
            if service := cluster.store[Service].get(key):
                report.services.append(service)
            else:
                report.removed_services.append(key)
        for ref in _take_any(journal.workloads, most):
            workloads: Mapping[str, Workload] = cluster.store[WORKLOAD_KINDS[ref.kind]]
            if workload := workloads.get(ref.key):
                report.workloads.append(workload)
            else:
                report.removed_workloads.append(ref)
        report.caught_up = not self.has_news
        report.limiters = [limiter_state(profile, cluster) for profile in context.policy.profiles.values()]
        report.queues = context.queue.sorter.standings(cluster) if context.leading else []
        report.queue_lengths = {place.value: context.queue.lengths[place] for place in Place if place != Place.TAKEN}
        return report

    def _pod(self, pod: Pod) -> PodReport:
        cluster = self._context.cluster
        services = shared(tuple(service.name for service in cluster.groups.services_of(pod)))
        node = pod.spec.node_name or cluster.reserved.get(pod.uid, "")
        if entry := self._context.queue.waiting.get(pod.uid):
            state, cause, message = entry.state, entry.cause, entry.message
            queue = next(iter(self._context.queue.sorter.queues_of(pod, cluster)), "")
        else:
            (state, cause, message), queue = state_of_unqueued(pod), ""
        if gang := gang_or_none(pod, self._context.policy, cluster):
            return PodReport(pod, state, node, services, cause, message, gang.name, gang.minimum, queue)
        return PodReport(pod, state, node, services, cause, message, queue=queue)

    def _node(self, name: str, row: int) -> NodeReport:
        cluster = self._context.cluster
        health, idle_since = cluster.states.health[row], cluster.states.idle_since.get(row)
        until = None if idle_since is None else idle_since + self._context.policy.forget_nodes_after
        dormant = until is not None and until <= cluster.now and health.state != NodeState.GONE
        return NodeReport(name, cluster.nodes.objects[row], health, cluster.usage.requested_on(row), until, dormant)


def state_of_unqueued(pod: Pod) -> tuple[PodState, str, str]:
    status = pod.status
    containers = status.init_container_statuses + status.container_statuses
    if pod.deleting:
        return PodState.TERMINATING, "", ""
    if pod.pending:
        said = pod.scheduled_condition
        return PodState.OTHER_SCHEDULER, pod.spec.scheduler_name, said.message if said else ""
    if status.phase == "Failed" and status.reason and not containers and pod.spec.node_name:
        return PodState.NOT_STARTED, status.reason, status.message  # The kubelet turned it away.
    if pod.finished:
        return PodState.FINISHED, status.reason, status.message
    if status.phase == "Pending":
        reasons = (each.state.waiting.reason for each in containers if each.state and each.state.waiting)
        return PodState.NOT_STARTED, status.reason or next(reasons, ""), status.message
    return PodState.RUNNING, "", ""


def _take(entries: dict[str, T], most: int) -> dict[str, T]:
    return {key: entries.pop(key) for key in list(islice(entries, most))}


def _take_any(names: set[T], most: int) -> list[T]:
    return [names.pop() for _ in range(min(len(names), most))]
