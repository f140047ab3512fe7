"""The answer to "why?" in a sentence, with what supports it in a second."""

from collections.abc import Iterable
from typing import NamedTuple

from dashboard.queries.explanation import Comparison, Explanation, Margin
from dashboard.queries.pod import PodStory
from dashboard.wording import plain, sentence
from scheduler_core.advice.words import counted
from scheduler_core.engine.observer import UNSERVED
from scheduler_core.engine.reporting.evidence import KEPT_SCORES, NodeReason
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.models import DecisionRecord, PodRecord

TALLIED = 4


class Answer(NamedTuple):
    summary: str
    detail: str = ""


def why(story: PodStory) -> Answer:
    decided = _of_decision(story.decision, story.explanation) if story.decision and story.explanation else None
    if story.pod and story.current:
        return _of_state(story.pod, decided, story.decision.node if story.decision else "")
    assert decided, "A story has a pod or a decision"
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
    return f"{node} fits, and scored {comparison.other.total:,}. {_contest(comparison)}"


def _of_state(pod: PodRecord, decided: Answer | None, decided_node: str) -> Answer:
    """Where the pod's state says more than its last decision, that comes first."""
    earlier = decided.summary if decided else ""
    match pod.state:
        case PodState.GATED:
            return Answer(f"It is held by scheduling gates: {pod.cause}.", "Whoever set a gate must remove it.")
        case PodState.OTHER_SCHEDULER:
            return Answer(f"It waits for another scheduler, {pod.scheduler_name}.", "Berth leaves it alone.")
        case PodState.WAITING_FOR_VOLUMES:
            return Answer(f"It has room on {pod.node or 'a node'}, and waits for its volumes.", pod.message)
        case PodState.NOT_STARTED:
            said = ": ".join(filter(None, (pod.cause, pod.message)))
            summary = sentence(f"It was placed on {pod.node}, and has not started{said and ': '}{said}")
            return Answer(summary, "Its scheduling is over: the rest is up to that node's kubelet.")
        case PodState.QUEUED:
            return Answer("It is in the queue for an attempt.", earlier and f"Last time: {earlier}")
        case PodState.BINDING:
            return Answer(f"It is being bound to {pod.node}.")
    # A pod that someone else bound after Berth refused it is no longer explained by that refusal.
    if decided and pod.node in ("", decided_node):
        return decided
    if pod.node:
        return Answer(f"It is on {pod.node}.", "Berth did not see it placed, or no longer keeps that decision.")
    return Answer(pod.message or "Berth keeps no decision about it.")


def _of_decision(decision: DecisionRecord, explanation: Explanation) -> Answer:
    evidence = explanation.evidence
    match decision.outcome:
        case Outcome.BOUND:
            return _of_placement(decision, explanation)
        case Outcome.ERROR:
            return Answer(f"Placing it failed: {decision.message}", "Berth backs off and tries again.")
        case Outcome.PREEMPTING if evidence.preemption:
            victims = counted(len(evidence.preemption.victims), "pod")
            return Answer(f"It waits for {victims} of lower priority to leave {decision.node}.", _tally(explanation))
        case Outcome.WOULD_FIT:
            doubt = "Its own scheduler may be slow, or may follow other rules"
            return Answer(
                f"It would fit on {evidence.feasible:,} of {counted(evidence.nodes, 'node')}, and still waits.",
                f"{UNSERVED if decision.cause == UNSERVED else doubt}.",
            )
        case Outcome.RECONSTRUCTED:
            return Answer(f"Another scheduler placed it on {decision.node}.", decision.message)
    return _of_refusal(decision, explanation)


def _of_placement(decision: DecisionRecord, explanation: Explanation) -> Answer:
    placed, contest = f"It was placed on {decision.node}", explanation.runner_up
    if contest is None:
        return Answer(f"{placed}, the only node that fit.", _tally(explanation))
    if contest.lead < 0:
        return Answer(f"{placed}, where room had been made for it.", _contest(contest))
    return Answer(f"{placed}, the best of the {explanation.evidence.feasible:,} nodes that fit.", _contest(contest))


def _of_refusal(decision: DecisionRecord, explanation: Explanation) -> Answer:
    evidence = explanation.evidence
    if not evidence.nodes:
        return Answer("No node fits, because the cluster has none.")
    if evidence.pod_at_fault:
        return Answer(f"No choice of node can help: {decision.cause}.")
    nearest = evidence.misses[0] if evidence.misses else None
    if nearest is None or not any(failure.detail for failure in nearest.failed):
        return Answer(f"No node fits: {plain(decision.cause)}.", _tally(explanation))
    return Answer(f"No node fits. The nearest is {nearest.node}: {_failures(nearest.failed)}.", _tally(explanation))


def _contest(comparison: Comparison) -> str:
    winner, other = comparison.winner.node, comparison.other.node
    if comparison.lead == 0:
        return f"{winner} and {other} tied at {comparison.winner.total:,} points, so either would have done."
    if comparison.lead < 0:
        return f"{other} scores {counted(-comparison.lead, 'point')} more than {winner}: {_margins(comparison.losses)}."
    against = f", against {_margins(comparison.losses, '−')}" if comparison.losses else ""
    return f"{winner} beat {other} by {counted(comparison.lead, 'point')}: {_margins(comparison.gains)}{against}."


def _tally(explanation: Explanation) -> str:
    refusals = sorted(explanation.evidence.refusals, key=lambda refusal: -refusal.count)
    counts = [f"{plain(refusal.reason)} on {refusal.count:,}" for refusal in refusals[:TALLIED]]
    if rest := refusals[TALLIED:]:
        counts.append(f"and {counted(len(rest), 'rarer reason')}")
    return f"Of {counted(explanation.evidence.nodes, 'node')}: {'; '.join(counts)}." if counts else ""


def _failures(failed: Iterable[NodeReason]) -> str:
    return "; ".join(plain(one.reason) + (f" ({one.detail})" if one.detail else "") for one in failed)


def _margins(margins: Iterable[Margin], sign: str = "+") -> str:
    return ", ".join(f"{sign}{margin.points:,} from {margin.plugin}" for margin in margins)
