"""The answer to "why?" in a sentence, with what supports it in a second."""

from collections.abc import Iterable
from typing import NamedTuple

from dashboard.queries.explanation import Comparison, Explanation, Margin
from dashboard.queries.pod import PodStory
from dashboard.wording import counted, plain
from scheduler_core.engine.evidence import KEPT_SCORES, Failure
from scheduler_core.engine.reports import Outcome, PodState
from scheduler_core.models import DecisionRecord, PodRecord


class Answer(NamedTuple):
    summary: str
    detail: str = ""


def why(story: PodStory) -> Answer:
    decided = _of_decision(story.decision, story.explanation) if story.decision and story.explanation else None
    if story.pod and story.current:
        return _of_state(story.pod, decided)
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
        return f"{node} is the node that was chosen."
    return f"{node} fits, and scored {comparison.other.total:,}. {_contest(comparison)}"


def _of_state(pod: PodRecord, decided: Answer | None) -> Answer:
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
            summary = f"It was placed on {pod.node}, and has not started{f': {said}' if said else ''}."
            return Answer(summary, "Its scheduling is over: the rest is up to that node's kubelet.")
        case PodState.QUEUED:
            return Answer("It is in the queue for an attempt.", earlier and f"Last time: {earlier}")
        case PodState.BINDING if decided is None:
            return Answer(f"It is being bound to {pod.node}.")
    if decided:
        return decided
    if pod.node:
        return Answer(f"It is on {pod.node}.", "Berth did not see it placed, or no longer keeps that decision.")
    return Answer(pod.message or "Berth keeps no decision about it.")


def _of_decision(decision: DecisionRecord, explanation: Explanation) -> Answer:
    evidence = explanation.evidence
    fitting = f"{evidence.feasible:,} of {counted(evidence.nodes, 'node')}"
    match decision.outcome:
        case Outcome.BOUND if evidence.feasible > 1:
            contest = explanation.runner_up
            summary = f"It was placed on {decision.node}, the best of the {evidence.feasible:,} nodes that fit."
            return Answer(summary, _contest(contest) if contest else "")
        case Outcome.BOUND:
            return Answer(f"It was placed on {decision.node}, the only node that fit.", _tally(explanation))
        case Outcome.ERROR:
            return Answer(f"Placing it failed: {decision.message}", "Berth backs off and tries again.")
        case Outcome.PREEMPTING if evidence.preemption:
            victims = counted(len(evidence.preemption.victims), "pod")
            return Answer(f"It waits for {victims} of lower priority to leave {decision.node}.", _tally(explanation))
        case Outcome.WOULD_FIT:
            detail = "Its own scheduler may be slow, may be absent, or may follow other rules."
            return Answer(f"It would fit on {fitting}, and still waits.", detail)
        case Outcome.RECONSTRUCTED:
            summary = f"Another scheduler placed it on {decision.node}."
            return Answer(summary, f"In Berth's reconstruction, {_standing(decision.node, explanation)}.")
    if not evidence.nodes:
        return Answer("The cluster has no nodes.")
    if not evidence.misses:
        return Answer(f"No node fits: {plain(decision.cause) or decision.message}", _tally(explanation))
    nearest = evidence.misses[0]
    summary = f"No node fits. The nearest is {nearest.node}: {_failures(nearest.failed)}."
    return Answer(summary, _tally(explanation))


def _standing(node: str, explanation: Explanation) -> str:
    verdict, ours = explanation.verdict(node), explanation.compare(node)
    if verdict and verdict.failed:
        return f"that node fails: {_failures(verdict.failed)}"
    if ours is None:
        return "that node has no score"
    ahead = sum(other.total > ours.other.total for other in explanation.ranking)
    return f"that node ranks {ahead + 1} among the {explanation.evidence.feasible:,} that fit"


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
    counts = "; ".join(f"{plain(refusal.reason)} on {refusal.count:,}" for refusal in refusals)
    return counts and f"Of {counted(explanation.evidence.nodes, 'node')}: {counts}."


def _failures(failed: Iterable[Failure]) -> str:
    return "; ".join(plain(one.reason) + (f" ({one.detail})" if one.detail else "") for one in failed)


def _margins(margins: Iterable[Margin], sign: str = "+") -> str:
    return ", ".join(f"{sign}{margin.points:,} from {margin.plugin}" for margin in margins)
