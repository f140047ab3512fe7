"""Says in one sentence why a pod waits or where it was placed, and gives the evidence in a second."""

from collections.abc import Iterable
from typing import NamedTuple

from dashboard.queries.explanation import Comparison, Explanation, Margin
from dashboard.queries.pod import PodDetail
from dashboard.wording import plain, sentence
from scheduler_core.advice.words import counted
from scheduler_core.engine.observer import UNSERVED
from scheduler_core.engine.reporting.evidence import KEPT_SCORES, NodeReason
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.models import DecisionRecord, PodRecord

COUNTED_REASONS = 4


class PodAnswer(NamedTuple):
    summary: str
    detail: str = ""


def why(details: PodDetail) -> PodAnswer:
    decided = _of_decision(details.decision, details.explanation) if details.decision and details.explanation else None
    if details.pod and details.current:
        return _of_state(details.pod, decided, details.decision.node if details.decision else "")
    assert decided, "`pod_detail` returns None unless there is a pod or a decision"
    return decided


def why_not(node: str, explanation: Explanation) -> str:
    verdict = explanation.verdict(node)
    if verdict is None:
        return f"The cluster had no node called {node} at the time."
    if verdict.failed:
        return f"{node} fails {counted(len(verdict.failed), 'rule')}: {_failures(verdict.failed)}."
    comparison = explanation.compare(node)
    if comparison is None:
        ranked = len(explanation.ranking) >= KEPT_SCORES
        return f"{node} fits, but is not among the best {KEPT_SCORES}." if ranked else f"{node} fits."
    if comparison.rank == 1:
        return f"{node} fits, and comes first with {counted(comparison.other.total, 'point')}."
    return f"{node} fits, and scored {comparison.other.total:,}. {_compare_scores(comparison)}"


def _of_state(pod: PodRecord, decided: PodAnswer | None, decided_node: str) -> PodAnswer:
    """Where the pod's state says more than its last decision, that comes first."""
    earlier = decided.summary if decided else ""
    match pod.state:
        case PodState.GATED:
            return PodAnswer(f"It is held by scheduling gates: {pod.cause}.", "Whoever set a gate must remove it.")
        case PodState.OTHER_SCHEDULER:
            return PodAnswer(f"It waits for another scheduler, {pod.scheduler_name}.", "Berth leaves it alone.")
        case PodState.WAITING_FOR_VOLUMES:
            return PodAnswer(f"It has room on {pod.node or 'a node'}, and waits for its volumes.", pod.message)
        case PodState.NOT_STARTED:
            said = ": ".join(filter(None, (pod.cause, pod.message)))
            summary = sentence(f"It was placed on {pod.node}, and has not started{said and ': '}{said}")
            return PodAnswer(summary, "Its scheduling is over: the rest is up to that node's kubelet.")
        case PodState.QUEUED:
            return PodAnswer("It is in the queue for an attempt.", earlier and f"Last time: {earlier}")
        case PodState.BINDING:
            return PodAnswer(f"It is being bound to {pod.node}.")
    # A pod that someone else bound after Berth refused it is no longer explained by that refusal.
    if decided and pod.node in ("", decided_node):
        return decided
    if pod.node:
        return PodAnswer(f"It is on {pod.node}.", "Berth did not see it placed, or no longer keeps that decision.")
    return PodAnswer(pod.message or "Berth keeps no decision about it.")


def _of_decision(decision: DecisionRecord, explanation: Explanation) -> PodAnswer:
    evidence = explanation.evidence
    match decision.outcome:
        case Outcome.BOUND:
            return _of_placement(decision, explanation)
        case Outcome.ERROR:
            return PodAnswer(f"Placing it failed: {decision.message}", "Berth backs off and tries again.")
        case Outcome.PREEMPTING if evidence.preemption:
            victims = counted(len(evidence.preemption.victims), "pod")
            return PodAnswer(
                f"It waits for {victims} of lower priority to leave {decision.node}.", _count_reasons(explanation)
            )
        case Outcome.WOULD_FIT:
            doubt = "Its own scheduler may be slow, or may follow other rules"
            return PodAnswer(
                f"It would fit on {evidence.feasible:,} of {counted(evidence.nodes, 'node')}, and still waits.",
                f"{UNSERVED if decision.cause == UNSERVED else doubt}.",
            )
        case Outcome.RECONSTRUCTED:
            return PodAnswer(f"Another scheduler placed it on {decision.node}.", decision.message)
    return _of_refusal(decision, explanation)


def _of_placement(decision: DecisionRecord, explanation: Explanation) -> PodAnswer:
    placed, contest = f"It was placed on {decision.node}", explanation.runner_up
    if contest is None:
        return PodAnswer(f"{placed}, the only node that fit.", _count_reasons(explanation))
    if contest.lead < 0:
        return PodAnswer(f"{placed}, where room had been made for it.", _compare_scores(contest))
    return PodAnswer(
        f"{placed}, the best of the {explanation.evidence.feasible:,} nodes that fit.", _compare_scores(contest)
    )


def _of_refusal(decision: DecisionRecord, explanation: Explanation) -> PodAnswer:
    evidence = explanation.evidence
    if not evidence.nodes:
        return PodAnswer("No node fits, because the cluster has none.")
    if evidence.pod_at_fault:
        return PodAnswer(f"No choice of node can help: {decision.cause}.")
    nearest = evidence.misses[0] if evidence.misses else None
    if nearest is None or not any(failure.detail for failure in nearest.failed):
        return PodAnswer(f"No node fits: {plain(decision.cause)}.", _count_reasons(explanation))
    return PodAnswer(
        f"No node fits. The nearest is {nearest.node}: {_failures(nearest.failed)}.", _count_reasons(explanation)
    )


def _compare_scores(comparison: Comparison) -> str:
    winner, other = comparison.winner.node, comparison.other.node
    if comparison.lead == 0:
        return f"{winner} and {other} tied at {comparison.winner.total:,} points, so either would have done."
    if comparison.lead < 0:
        return f"{other} scores {counted(-comparison.lead, 'point')} more than {winner}: {_margins(comparison.losses)}."
    against = f", against {_margins(comparison.losses, '−')}" if comparison.losses else ""
    return f"{winner} beat {other} by {counted(comparison.lead, 'point')}: {_margins(comparison.gains)}{against}."


def _count_reasons(explanation: Explanation) -> str:
    refusals = sorted(explanation.evidence.refusals, key=lambda refusal: -refusal.count)
    counts = [f"{plain(refusal.reason)} on {refusal.count:,}" for refusal in refusals[:COUNTED_REASONS]]
    if rest := refusals[COUNTED_REASONS:]:
        counts.append(f"and {counted(len(rest), 'rarer reason')}")
    return f"Of {counted(explanation.evidence.nodes, 'node')}: {'; '.join(counts)}." if counts else ""


def _failures(failed: Iterable[NodeReason]) -> str:
    return "; ".join(plain(one.reason) + (f" ({one.detail})" if one.detail else "") for one in failed)


def _margins(margins: Iterable[Margin], sign: str = "+") -> str:
    return ", ".join(f"{sign}{margin.points:,} from {margin.plugin}" for margin in margins)
