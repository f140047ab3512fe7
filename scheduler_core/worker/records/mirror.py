"""Pods, nodes, Services, workloads, queues and the status ledger as rows."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler_core.cluster.health import Health
from scheduler_core.engine.reporting.reports import LedgerEntry, NodeReport, PodReport, Report
from scheduler_core.models.text import text
from scheduler_core.objects.node import ZONE, Node
from scheduler_core.objects.workloads import pod_revision
from scheduler_core.worker.records.batch import Batch, Transition
from scheduler_core.worker.records.decisions import Run
from scheduler_core.worker.records.queues import QueueRows
from scheduler_core.worker.records.refusals import UNENCODABLE
from scheduler_core.worker.records.spread import SpreadTracker
from scheduler_core.worker.records.tables import LEDGER, MIRROR, NODES, PODS, SERVICES, RowValues, Table
from scheduler_core.worker.records.values import as_json, moment, optional_moment, recurring_moment
from scheduler_core.worker.records.workloads import WorkloadRows


class KnownNode(NamedTuple):
    """Each bind changes only what a node has requested, so its other columns are encoded once."""

    node: Node | None
    health: Health
    state_columns: RowValues
    zone: str
    node_columns: RowValues


class MirrorRows:
    """It lasts from one fresh start to the next."""

    def __init__(self, reconcile: bool) -> None:
        self._spread = SpreadTracker()
        self._workloads = WorkloadRows(catching_up=reconcile)
        self._queues = QueueRows()
        self._nodes: dict[str, KnownNode] = {}
        self._in_ledger: set[str] = set()
        self._reported: dict[Table, set[str]] | None = {table: set() for table in MIRROR} if reconcile else None

    def add(self, report: Report, runs: Mapping[str, Run], batch: Batch) -> None:
        self._remove(report, batch)
        pods, nodes, services, ledger = (batch.mirror[table] for table in (PODS, NODES, SERVICES, LEDGER))
        self._workloads.add(report, batch)
        self._queues.add(report, batch)
        for node in report.nodes:
            try:
                nodes[node.name] = self._node_row(node, report.at, batch)
            except UNENCODABLE as error:
                batch.lose_from_mirror(NODES, node.name, error)
        for pod in report.pods:
            uid = pod.pod.uid
            try:
                pods[uid] = self._pod_row(uid, pod, report.at, runs.get(uid))
            except UNENCODABLE as error:
                batch.lose_from_mirror(PODS, uid, error)
        for entry in report.ledger:
            if pods.get(uid := entry.pod.uid, ()) is not None:
                self._in_ledger.add(uid)
                try:
                    ledger[uid] = _ledger_row(entry)
                except UNENCODABLE as error:
                    batch.lose_from_mirror(LEDGER, uid, error)
        for service in report.services:
            self._spread.set_service(service)
        for service in self._spread.changed_services():
            try:
                services[service.key] = self._spread.row(service)
            except UNENCODABLE as error:
                batch.lose_from_mirror(SERVICES, service.key, error)
        if self._reported is not None:
            for table, keys in self._reported.items():
                keys.update(batch.mirror[table])
            if report.caught_up:
                batch.survivors, self._reported = self._reported, None

    def _remove(self, report: Report, batch: Batch) -> None:
        for uid in report.removed_pods:
            batch.mirror[PODS][uid] = None
            self._spread.remove_pod(uid)
            if uid in self._in_ledger:
                self._in_ledger.remove(uid)
                batch.mirror[LEDGER][uid] = None
        for name in report.forgotten_nodes:
            batch.mirror[NODES][name] = None
            self._nodes.pop(name, None)
            self._spread.set_zone(name, None)
        for key in report.removed_services:
            batch.mirror[SERVICES][key] = None
            self._spread.remove_service(key)

    def _pod_row(self, uid: str, report: PodReport, now: float, run: Run | None) -> RowValues:
        pod = report.pod
        meta, owner, scheduled, ready = pod.metadata, pod.controller, pod.scheduled_condition, pod.ready
        self._spread.set_pod(uid, report, ready)
        return (
            uid,
            meta.namespace,
            meta.name,
            str(report.state),
            report.node,
            ready,
            f" {' '.join(report.services)} " if report.services else "",
            pod_revision(pod),
            text(f"{owner.kind}/{owner.name}") if owner else "",
            text(report.cause),
            recurring_moment(pod.created or now),
            text(pod.spec.scheduler_name),
            pod.spec.priority,
            bool(run and run.only_berth_refuses and not report.node),
            as_json(meta.labels),
            as_json(pod.requests),
            text(report.message),
            text(scheduled.message) if scheduled else "",
            report.gang and text(report.gang),
            report.queue,
        )

    def _node_row(self, report: NodeReport, now: float, batch: Batch) -> RowValues:
        known = self._nodes.get(report.name)
        if known is None or known.node is not report.node or known.health != report.health:
            changed = known is None or known.health != report.health
            known = self._nodes[report.name] = _know(report.node, report.health)
            if changed:
                batch.transitions[report.name].append(Transition(report.health, now))
            self._spread.set_zone(report.name, known.zone if report.node else None)
        idle_until, requested = optional_moment(report.idle_until), as_json(report.requested)
        return (
            report.name,
            *known.state_columns,
            idle_until,
            report.dormant,
            known.zone,
            requested,
            *known.node_columns,
        )


def _know(node: Node | None, health: Health) -> KnownNode:
    state = (str(health.state), text(health.why), moment(health.since))
    if node is None:
        return KnownNode(None, health, state, "", ("{}", "[]", "{}"))
    columns = (node.allocatable, [str(taint) for taint in node.spec.taints], node.labels)
    return KnownNode(node, health, state, text(node.labels.get(ZONE, "")), tuple(map(as_json, columns)))


def _ledger_row(entry: LedgerEntry) -> RowValues:
    return (
        entry.pod.uid,
        entry.pod.namespace,
        entry.pod.name,
        entry.written,
        entry.unchanged,
        entry.held_back,
        optional_moment(entry.written_at),
        optional_moment(entry.due_at),
        text(entry.written_text),
        text(entry.held_text),
        text(entry.write_error),
    )
