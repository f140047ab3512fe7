"""All that is stored about one pod, which may have been deleted since."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db import OperationalError
from msgspec.structs import replace

from dashboard.queries.situation import Situation
from scheduler_core.advice.diagnosis.explanation import Explanation
from scheduler_core.advice.diagnosis.pods import DecisionFacts, PodFacts, decision_answer, pod_answer, why_not
from scheduler_core.advice.diagnosis.refusal import Answer
from scheduler_core.advice.scope.scope import WHOLE_CLUSTER
from scheduler_core.engine.reporting.evidence import Preemption
from scheduler_core.engine.reporting.recheck import Recheck
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.engine.scheduling.preemption.history import ON_HOLD
from scheduler_core.models import DecisionRecord, LedgerRecord, NodeRecord, PodRecord, WatchedPod
from scheduler_core.models.mirror import PENDING_STATES
from scheduler_core.models.scoping import current_scope, reading_as

TIMELINE_LENGTH = 10
NODE_DECISIONS_SEARCHED = 200  # For the one that evicted a pod.


class Preemptor(NamedTuple):
    namespace: str
    name: str
    node: str
    at: datetime
    decision: int


@dataclass
class PodDetail:
    namespace: str
    name: str
    pod: PodRecord | None
    timeline: list[DecisionRecord]  # Newest first, also of earlier pods with this name.
    decision: DecisionRecord | None  # The one that is explained.
    ledger: LedgerRecord | None
    situation: Situation
    asked_node: str = ""

    @cached_property
    def watched(self) -> WatchedPod | None:
        """Reading this asks the leader to keep the pod's numbers current for a while."""
        if not (self.pod and self.decision and self.current):
            return None
        node = self.asked_node if self.asked_node and NodeRecord.objects.filter(name=self.asked_node).exists() else ""
        return watch(self.pod, node)

    @cached_property
    def recheck(self) -> Recheck | None:
        """None while no leader can keep it current."""
        return self.watched.recheck if self.watched and self.situation.up_to_date else None

    @property
    def changed_at(self) -> datetime | None:
        """When its numbers last changed. None in a burst of binds, which new fixes for each change would slow."""
        return self.watched.changed_at if self.watched and not self.situation.in_a_burst else None

    @property
    def rechecked(self) -> bool:
        """Whether the explanation is of the cluster as it is, and not as it was at the decision."""
        return bool(self.pod and _refused_again(self.pod, self.recheck))

    @cached_property
    def facts(self) -> DecisionFacts | None:
        return _facts(self.decision, self.recheck if self.rechecked else None) if self.decision else None

    @property
    def explanation(self) -> Explanation | None:
        return self.facts.explanation if self.facts else None

    @property
    def why_not(self) -> str | None:
        if not (self.asked_node and self.explanation):
            return None
        failed_now = self.recheck.failed_on_node if self.recheck and not self.rechecked else None
        return why_not(self.asked_node, self.explanation, failed_now)

    @cached_property
    def answer(self) -> Answer:
        if self.pod and self.current:
            return pod_answer(_pod_facts(self.pod), self.facts)
        assert self.facts, "`pod_detail` returns None unless there is a pod or a decision"
        return decision_answer(self.facts)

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
    def evicted_by(self) -> Preemptor | None:
        """For a pod that is leaving or gone, the pod that made it a victim."""
        if self.pod and self.pod.state == PodState.TERMINATING:
            uid, node = self.pod.uid, self.pod.node
        elif self.pod is None and self.decision:
            uid, node = self.decision.pod_uid, self.decision.node
        else:
            return None
        with reading_as(WHOLE_CLUSTER):  # The preemptor may be another team's.
            preemptor = _preemptor_of(uid, node) if node else None
        return current_scope().limit(preemptor)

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


def watch(pod: PodRecord, node: str = "") -> WatchedPod | None:
    """None if a recheck would add nothing."""
    if not (node or pod.state == PodState.UNSCHEDULABLE):
        return None
    try:
        return WatchedPod.watch(pod.uid, node)
    except OperationalError:  # On a full disk the page must open all the same.
        return None


def answer_about(pod: PodRecord, decision: DecisionRecord | None, recheck: Recheck | None) -> Answer:
    facts = _facts(decision, recheck if _refused_again(pod, recheck) else None) if decision else None
    return pod_answer(_pod_facts(pod), facts)


def _refused_again(pod: PodRecord, recheck: Recheck | None) -> bool:
    return pod.state == PodState.UNSCHEDULABLE and recheck is not None and recheck.evidence is not None


def _pod_facts(pod: PodRecord) -> PodFacts:
    return PodFacts(pod.state, pod.node, pod.cause, pod.message, pod.scheduler_name)


def _facts(decision: DecisionRecord, recheck: Recheck | None) -> DecisionFacts:
    evidence, roster, cause = decision.evidence, decision.roster, decision.cause
    if recheck and recheck.evidence:
        # A recheck searches for no victims, so what the decision says of preemption stands.
        evidence, roster = replace(recheck.evidence, preemption_withheld=evidence.preemption_withheld), recheck.roster
        cause = cause if cause.startswith(ON_HOLD) else recheck.cause
    return DecisionFacts(decision.outcome, decision.node, cause, decision.message, Explanation(evidence, roster))


def _preemptor_of(uid: str, node: str) -> Preemptor | None:
    for decision in DecisionRecord.objects.filter(node=node)[:NODE_DECISIONS_SEARCHED]:
        preemption = decision.evidence.preemption if decision.outcome == Outcome.PREEMPTING else None
        if preemption and any(victim.uid == uid for victim in preemption.victims):
            return Preemptor(decision.namespace, decision.name, node, decision.at, decision.id)
    return None


def pod_detail(namespace: str, name: str, decision_id: int | None = None, node: str = "") -> PodDetail | None:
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
    return PodDetail(namespace, name, pod, timeline, decision, ledger, Situation.read(), node)
