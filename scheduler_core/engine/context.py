"""What the parts of a scheduler share, and the steps that all of them take."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.ports import Clock, ExtenderApi
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.queue.scheduling_queue import SchedulingQueue
from scheduler_core.engine.queue.wake_condition import WakeCondition
from scheduler_core.engine.reporting.evidence import Evidence
from scheduler_core.engine.reporting.gathering import gather, no_evidence
from scheduler_core.engine.reporting.journal import Journal
from scheduler_core.engine.reporting.reports import Decision, Outcome, PodState
from scheduler_core.engine.scheduling.gangs.trial import FEW_MEMBERS
from scheduler_core.engine.scheduling.gangs.waiting import WaitingGangs
from scheduler_core.engine.scheduling.plan import Refusal
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.policy.policy import Policy


@dataclass(eq=False)
class Context:
    policy: Policy
    revision: int | None
    clock: Clock
    cluster: Cluster = field(default_factory=Cluster)
    extender_api: Callable[[], ExtenderApi] | None = None  # A function, so that only a policy with extenders loads it.
    queue: SchedulingQueue = field(init=False)
    gangs: WaitingGangs = field(init=False)
    on_trial: set[str] = field(default_factory=set)  # UIDs of the gang whose trial holds room between slices.
    unreported: deque[Callable[[], None]] = field(default_factory=deque)  # A large gang's refusals, left for later.
    journal: Journal = field(default_factory=Journal)
    leading: bool = False
    keeps_evidence: bool = True

    def __post_init__(self) -> None:
        self.queue = SchedulingQueue(self.cluster, self.policy.queue_sort)
        self.gangs = WaitingGangs(self.cluster, self.queue)

    def tick(self) -> float:
        self.cluster.now = now = self.clock()
        return now

    def evidence(self, verdict: Verdict) -> Evidence:
        return gather(verdict) if self.keeps_evidence else no_evidence(verdict.cluster)

    def decision(self, entry: QueuedPod, outcome: Outcome, evidence: Evidence) -> Decision:
        """For the step that began at the last tick."""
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
            queue=next(iter(self.queue.sorter.queues_of(entry.pod, self.cluster)), ""),
            attempt=entry.attempts,
            waited=began - entry.first_seen,
        )

    def record(self, entry: QueuedPod, decision: Decision, state: PodState) -> None:
        reasons = {(refusal.plugin, refusal.reason) for refusal in decision.evidence.refusals}
        summary = decision.outcome, decision.revision, reasons, decision.evidence.preemption
        decision.repeats, entry.last_reasons = summary == entry.last_reasons, summary
        self.journal.decided(decision)
        self.show(entry, state, decision.cause, decision.message)

    def report_gang(self, refusals: list[Refusal], report: Callable[[Refusal], None]) -> None:
        """Reports the first member's refusal, and each other's whose message or nomination is new."""

        def report_if_current(refusal: Refusal, attempts: int) -> None:
            entry = refusal.entry
            if self.queue.holds(entry) and entry.attempts == attempts:
                report(refusal)

        for position, refusal in enumerate(refusals):
            entry = refusal.entry
            nominates = refusal.nominated or entry.state is PodState.WAITING_FOR_VICTIMS
            if position == 0 or entry.message != refusal.message or entry.routine or nominates:
                if position < FEW_MEMBERS:
                    report(refusal)
                else:
                    self.unreported.append(partial(report_if_current, refusal, entry.attempts))

    def show(self, entry: QueuedPod, state: PodState, cause: str = "", message: str = "") -> None:
        entry.state, entry.cause, entry.message = state, cause, message
        self.journal.pod_changed(entry.pod.uid)

    def retry(self, entry: QueuedPod, until: WakeCondition | None = None, backoff: float = 0) -> None:
        """Tries the pod again after its backoff and, if `until` is given, not before that condition is met."""
        entry.backoff_until = self.cluster.now + (backoff or self.policy.backoff(entry.attempts))
        if until is None:
            self.queue.take(entry)
            self.queue.back_off(entry)
        else:
            self.queue.park(entry, until._replace(at=max(until.at, entry.backoff_until)))
