"""What the parts of a scheduler share, and the steps that all of them take."""

from dataclasses import dataclass, field

from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.ports import Clock
from scheduler_core.engine.queue.scheduling_queue import QueuedPod, SchedulingQueue
from scheduler_core.engine.reporting.evidence import Evidence
from scheduler_core.engine.reporting.journal import Journal
from scheduler_core.engine.reporting.reports import Decision, Outcome, PodState
from scheduler_core.plugins.node_health import NodeHealth
from scheduler_core.policy.policy import Policy


@dataclass(eq=False)
class Context:
    policy: Policy
    revision: int | None
    clock: Clock
    cluster: Cluster = field(default_factory=Cluster)
    queue: SchedulingQueue = field(default_factory=SchedulingQueue)
    journal: Journal = field(default_factory=Journal)
    leading: bool = False
    keeps_evidence: bool = True
    changes: Change = Change.NONE  # Since parked pods were last woken.

    def tick(self) -> float:
        self.cluster.now = now = self.clock()
        return now

    def changed(self, change: Change) -> None:
        self.changes |= change

    def wake_parked(self) -> None:
        if self.changes:
            self.queue.wake(self.changes)
            self.changes = Change.NONE

    @property
    def forget_after(self) -> int:
        settings = [plugin.args for plugin in self.policy.filters(NodeHealth)] or [NodeHealth.Args()]
        return max(args.forget_after_sec for args in settings)

    def decision(self, entry: QueuedPod, outcome: Outcome, evidence: Evidence) -> Decision:
        """For the cycle that began at the last tick."""
        began = self.cluster.now
        return Decision(
            pod=entry.pod,
            at=began,
            seconds=self.clock() - began,
            profile=self.policy.profile_for(entry.pod).name,
            revision=self.revision,
            outcome=outcome,
            roster=self.cluster.nodes.roster,
            evidence=evidence,
            attempt=entry.attempts,
            waited=began - entry.first_seen,
        )

    def record(self, entry: QueuedPod, decision: Decision, state: PodState) -> None:
        reasons = {(refusal.plugin, refusal.reason) for refusal in decision.evidence.refusals}
        summary = decision.outcome, decision.revision, reasons, decision.evidence.preemption
        decision.repeats, entry.last_reasons = summary == entry.last_reasons, summary
        self.journal.decided(decision)
        self.show(entry, state, decision.cause, decision.message)

    def show(self, entry: QueuedPod, state: PodState, cause: str = "", message: str = "") -> None:
        entry.state, entry.cause, entry.message = state, cause, message
        self.journal.pod_changed(entry.pod.uid)

    def retry(self, entry: QueuedPod, on: Change | None = None) -> None:
        """After its backoff and, if `on` is given, one of those changes."""
        doublings = min(entry.attempts - 1, 30)
        entry.backoff_until = self.cluster.now + min(self.policy.initial_backoff << doublings, self.policy.max_backoff)
        if on is None:
            self.queue.back_off(entry)
        else:
            self.wake_parked()  # What has changed so far, this pod has seen.
            self.queue.park(entry, on, self.cluster.now)
