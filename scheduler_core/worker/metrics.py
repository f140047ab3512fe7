"""Prometheus metrics, under kube-scheduler's names where they mean the same. They come from reports, off the loop."""

from collections import Counter as Tally
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import Outcome, Report
from scheduler_core.worker.heartbeat import LoopState
from scheduler_core.worker.queue_metrics import QueueMetrics
from scheduler_core.worker.recorder import Recorder

# What an observer concludes is no attempt to schedule.
RESULTS = {
    Outcome.BOUND: "scheduled",
    Outcome.UNSCHEDULABLE: "unschedulable",
    Outcome.PREEMPTING: "unschedulable",
    Outcome.ERROR: "error",
}
QUEUES = ("active", "backoff", "unschedulable", "gated")


def _doubling(first: float, count: int) -> list[float]:
    return [first * 2**power for power in range(count)]


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._attempts = Counter(
            "scheduler_schedule_attempts", "Attempts to schedule pods.", ["result", "profile"], registry=registry
        )
        self._cycle = Histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "The time that choosing a node took.",
            buckets=_doubling(0.000125, 18),
            registry=registry,
        )
        self._wait = Histogram(
            "berth_pod_wait_seconds",
            "From first seeing a pod to binding it.",
            buckets=_doubling(0.01, 20),
            registry=registry,
        )
        self._status = Counter("berth_status_updates", "Pod status updates.", ["result"], registry=registry)
        self._victims = Counter("berth_preemption_victims", "Pods evicted for others.", registry=registry)
        self._pending = Gauge("scheduler_pending_pods", "Pods that wait, by queue.", ["queue"], registry=registry)
        self._nodes = Gauge("berth_nodes", "Nodes by state. Only the leader counts them.", ["state"], registry=registry)
        self._queues = QueueMetrics(registry)
        self._node_states: dict[str, NodeState] = {}

    def watch(self, loop_state: Callable[[], LoopState], recorder: Recorder) -> None:
        self.gauge("leader_election_master_status", "1 on the worker that binds.", lambda: loop_state().leading)
        self.gauge("berth_ready", "1 while the cache is synced and the loop answers.", lambda: loop_state().warm)
        self.gauge("berth_cluster_reachable", "0 while the API server fails.", lambda: not loop_state().status.problem)
        self.gauge("berth_watch_drift_pods", "Objects that a watch has missed.", lambda: loop_state().status.drift)
        self.gauge("berth_undecodable_objects", "Objects that are ignored.", lambda: loop_state().status.undecodable)
        self.gauge(
            "berth_dropped_events", "Events not sent since the start.", lambda: loop_state().status.dropped_events
        )
        self.gauge("berth_recorder_lag_seconds", "The age of the oldest unstored record.", lambda: recorder.lag)
        self.gauge(
            "berth_recorder_buffered_decisions", "Decisions not stored yet.", lambda: recorder.buffered_decisions
        )
        self.gauge("berth_dropped_decisions", "Decisions lost since the start.", lambda: recorder.dropped_decisions)
        self.gauge("berth_unstorable_records", "Rows left out since the start.", lambda: recorder.unstorable_records)

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, registry=self.registry).set_function(read)

    def count(self, report: Report, leading: bool) -> None:
        attempts = [decision for decision in report.decisions if decision.outcome in RESULTS]
        for (outcome, profile), count in Tally((d.outcome, d.profile) for d in attempts).items():
            self._attempts.labels(RESULTS[outcome], profile).inc(count)
        for decision in attempts:
            self._cycle.observe(decision.seconds)
            if decision.outcome is Outcome.BOUND:
                self._wait.observe(decision.waited)
        for result in ("written", "unchanged", "held_back"):
            self._status.labels(result).inc(getattr(report.totals, result))
        self._victims.inc(report.totals.victims)
        for queue in QUEUES:
            self._pending.labels(queue).set(report.queue_lengths.get(queue, 0))
        self._count_nodes(report, leading)
        self._queues.count(report)

    def _count_nodes(self, report: Report, leading: bool) -> None:
        if report.fresh_start or not leading:
            self._node_states.clear()
        for name in report.forgotten_nodes:
            self._node_states.pop(name, None)
        self._node_states |= {node.name: node.health.state for node in report.nodes}
        states = Tally(self._node_states.values())
        for state in NodeState:
            self._nodes.labels(state).set(states[state])
