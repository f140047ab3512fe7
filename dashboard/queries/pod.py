"""All that is stored about one pod, which may have been deleted since."""

from dataclasses import dataclass
from functools import cached_property

from dashboard.queries.situation import Situation
from scheduler_core.advice.diagnosis.explanation import Explanation
from scheduler_core.advice.diagnosis.pods import DecisionFacts, PodFacts, decision_answer, pod_answer
from scheduler_core.advice.diagnosis.refusal import Answer
from scheduler_core.engine.reporting.evidence import Preemption
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.models import DecisionRecord, LedgerRecord, PodRecord
from scheduler_core.models.mirror import PENDING_STATES

TIMELINE_LENGTH = 10
NODE_DECISIONS_SEARCHED = 200  # For the one that evicted a pod.


@dataclass
class PodDetail:
    namespace: str
    name: str
    pod: PodRecord | None
    timeline: list[DecisionRecord]  # Newest first, also of earlier pods with this name.
    decision: DecisionRecord | None  # The one that is explained.
    ledger: LedgerRecord | None
    situation: Situation

    @cached_property
    def explanation(self) -> Explanation | None:
        return Explanation(self.decision.evidence, self.decision.roster) if self.decision else None

    @cached_property
    def answer(self) -> Answer:
        if self.pod and self.current:
            return answer_about(self.pod, self.decision)
        assert self.decision, "`pod_detail` returns None unless there is a pod or a decision"
        return decision_answer(_facts(self.decision))

    @cached_property
    def preemption(self) -> Preemption | None:
        """Only the attempt that chose the victims names them, and others may follow while they leave."""
        shown = self.decision
        if shown is None or shown.outcome != Outcome.PREEMPTING:
            return shown.evidence.preemption if shown else None
        attempts = (
            one for one in self.timeline if (one.pod_uid, one.node) == (shown.pod_uid, shown.node) and one.id < shown.id
        )
        return next(filter(None, (one.evidence.preemption for one in (shown, *attempts))), None)

    @cached_property
    def evicted_by(self) -> DecisionRecord | None:
        """For a pod that is leaving or gone, the preemptor's decision that made it a victim."""
        if self.pod and self.pod.state == PodState.TERMINATING:
            uid, node = self.pod.uid, self.pod.node
        elif self.pod is None and self.decision:
            uid, node = self.decision.pod_uid, self.decision.node
        else:
            return None
        recent = DecisionRecord.objects.filter(node=node)[:NODE_DECISIONS_SEARCHED] if node else ()
        for decision in recent:
            preemption = decision.evidence.preemption if decision.outcome == Outcome.PREEMPTING else None
            if preemption and any(victim.uid == uid for victim in preemption.victims):
                return decision
        return None

    @property
    def current(self) -> bool:
        """Whether the pod exists, and no earlier decision was asked for."""
        if self.pod is None or self.decision is None:
            return self.pod is not None
        return self.decision.pod_uid == self.pod.uid and self.decision in self.timeline[:1]

    @property
    def unseen_kinds(self) -> list[str]:
        """Kinds that Berth may not list, and that the decision therefore ignores."""
        worker = self.situation.worker
        return list(worker.forbidden_kinds) if worker and self.decision else []

    @property
    def waits_for_another(self) -> bool:
        """Whether it is pending, and not Berth's to place."""
        if not (self.pod and self.current and self.pod.state in PENDING_STATES):
            return False
        return self.pod.state == PodState.OTHER_SCHEDULER or self.situation.observing


def answer_about(pod: PodRecord, decision: DecisionRecord | None) -> Answer:
    facts = PodFacts(pod.state, pod.node, pod.cause, pod.message, pod.scheduler_name)
    return pod_answer(facts, _facts(decision) if decision else None)


def _facts(decision: DecisionRecord) -> DecisionFacts:
    explanation = Explanation(decision.evidence, decision.roster)
    return DecisionFacts(decision.outcome, decision.node, decision.cause, decision.message, explanation)


def pod_detail(namespace: str, name: str, decision_id: int | None = None) -> PodDetail | None:
    pod = PodRecord.objects.filter(namespace=namespace, name=name).order_by("-created").first()
    decisions = DecisionRecord.objects.of_pod(namespace, name)
    timeline = list(decisions[:TIMELINE_LENGTH])
    if decision_id is not None:
        decision = decisions.filter(id=decision_id).first()
        if decision is None:
            return None
    else:
        # A StatefulSet's new pod must not be explained by what happened to the last one.
        decision = next((one for one in timeline if pod is None or one.pod_uid == pod.uid), None)
    if pod is None and decision is None:
        return None
    ledger = LedgerRecord.objects.filter(uid=pod.uid).first() if pod else None
    return PodDetail(namespace, name, pod, timeline, decision, ledger, Situation.read())
