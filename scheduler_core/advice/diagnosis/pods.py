"""Why a pod waits or where it was placed, from its state and its last decision."""

from collections.abc import Iterable
from typing import NamedTuple

from scheduler_core.advice.diagnosis.explanation import Comparison, Explanation, Margin
from scheduler_core.advice.diagnosis.refusal import Answer, count_reasons, gang_answer, refusal_answer
from scheduler_core.advice.diagnosis.titles import plain
from scheduler_core.advice.words import counted, sentence
from scheduler_core.engine.observer import UNSERVED
from scheduler_core.engine.reporting.evidence import KEPT_SCORES, NodeReason
from scheduler_core.engine.reporting.reports import Outcome, PodState


class PodFacts(NamedTuple):
    """As the engine last reported them."""

    state: str
    node: str = ""
    cause: str = ""
    message: str = ""
    scheduler_name: str = ""


class DecisionFacts(NamedTuple):
    outcome: str
    node: str
    cause: str
    message: str
    explanation: Explanation


def why_not(node: str, explanation: Explanation, failed_now: list[NodeReason] | None = None) -> str:
    """A decision keeps numbers only for a refusal's nearest misses. For another node, `failed_now` gives today's."""
    verdict = explanation.verdict(node)
    if verdict is None:
        return f"The cluster had no node called {node} at the time."
    if verdict.failed:
        rules = f"{counted(len(verdict.failed), 'rule')}: {_failures(verdict.failed)}."
        if failed_now is None or any(one.detail for one in verdict.failed):
            return f"{node} fails {rules}"
        now = f"Now: {_failures(failed_now)}." if failed_now else "Now it would fit."
        return f"At the time, {node} failed {rules} {now}"
    comparison = explanation.compare(node)
    if comparison is None:
        ranked = len(explanation.ranking) >= KEPT_SCORES
        return f"{node} fits, but is not among the best {KEPT_SCORES}." if ranked else f"{node} fits."
    if comparison.rank == 1:
        return f"{node} fits, and comes first with {counted(comparison.other.total, 'point')}."
    return f"{node} fits, and scored {comparison.other.total:,}. {_compare_scores(comparison)}"


def pod_answer(pod: PodFacts, decision: DecisionFacts | None = None, subject: str = "It") -> Answer:
    """Where the pod's state says more than its last decision, that comes first."""
    decided = decision_answer(decision) if decision else None
    earlier = decided.in_one_line if decided else ""
    match pod.state:
        case PodState.GATED:
            return Answer(f"It is not being scheduled yet. {pod.message}")
        case PodState.OTHER_SCHEDULER:
            return Answer(f"It waits for another scheduler, {pod.scheduler_name}.", "Berth leaves it alone.")
        case PodState.WAITING_FOR_VOLUMES:
            return Answer(f"It has room on {pod.node or 'a node'}, and waits for its volumes or devices.", pod.message)
        case PodState.NOT_STARTED:
            said = ": ".join(filter(None, (pod.cause, pod.message)))
            verb = "was placed" if decision and decision.node == pod.node else "is"
            summary = sentence(f"{subject} {verb} on {pod.node}, and has not started{said and ': '}{said}")
            return Answer(summary, "No scheduler has any more to do for it.")
        case PodState.QUEUED:
            return Answer("It is in the queue for an attempt.", earlier and f"Last time: {earlier}")
        case PodState.BINDING:
            return Answer(f"It is being bound to {pod.node}.")
    # A pod that someone else bound after Berth refused it is no longer explained by that refusal.
    if decided and decision and pod.node in ("", decision.node):
        return decided
    if pod.node:
        return Answer(f"It is on {pod.node}.", "Berth did not see it placed, or no longer keeps that decision.")
    return Answer(pod.message or "Berth keeps no decision about it.")


def decision_answer(decision: DecisionFacts) -> Answer:
    explanation, evidence = decision.explanation, decision.explanation.evidence
    match decision.outcome:
        case Outcome.BOUND:
            return _of_placement(decision, explanation)
        case Outcome.ERROR:
            return Answer(f"Placing it failed: {decision.message}", "Berth backs off and tries again.")
        case Outcome.PREEMPTING if evidence.preemption:
            victims = counted(len(evidence.preemption.victims), "pod")
            return Answer(
                f"It waits for {victims} of lower priority to leave {decision.node}.", count_reasons(explanation)
            )
        case Outcome.PREEMPTING:  # A later attempt, which keeps the nomination and evicts no more.
            return Answer(f"It waits for preempted pods to leave {decision.node}.", count_reasons(explanation))
        case Outcome.WOULD_FIT:
            doubt = "Its own scheduler may be slow, or may follow other rules"
            return Answer(
                f"It would fit on {evidence.feasible:,} of {counted(evidence.nodes, 'node')}, and still waits.",
                f"{UNSERVED if decision.cause == UNSERVED else doubt}.",
            )
        case Outcome.RECONSTRUCTED:
            return Answer(f"Another scheduler placed it on {decision.node}.", decision.message)
    return _of_refusal(decision)


def _of_placement(decision: DecisionFacts, explanation: Explanation) -> Answer:
    placed, contest = f"It was placed on {decision.node}", explanation.runner_up
    if contest is None:
        return Answer(f"{placed}, the only node that fit.", count_reasons(explanation))
    if contest.lead < 0:
        return Answer(f"{placed}, where room had been made for it.", _compare_scores(contest))
    return Answer(
        f"{placed}, the best of the {explanation.evidence.feasible:,} nodes that fit.", _compare_scores(contest)
    )


def _of_refusal(decision: DecisionFacts) -> Answer:
    evidence = decision.explanation.evidence
    if evidence.gang:
        answer = gang_answer(evidence.gang)
        return answer._replace(detail=answer.detail or count_reasons(decision.explanation))
    if evidence.feasible or (evidence.nodes and not evidence.refusals):  # No filter refused it.
        return Answer(sentence(f"It waits: {decision.cause}"), decision.message)
    answer = refusal_answer(decision.explanation, decision.cause)
    if why := evidence.preemption_withheld:
        return answer._replace(detail=f"{why} {answer.detail}".rstrip())
    # A cause that no rejection has is told only by the message.
    if evidence.nodes and all(refusal.reason != decision.cause for refusal in evidence.refusals):
        return answer._replace(detail=decision.message)
    return answer


def _compare_scores(comparison: Comparison) -> str:
    winner, other = comparison.winner.node, comparison.other.node
    if comparison.lead == 0:
        return f"{winner} and {other} tied at {comparison.winner.total:,} points, so either would have done."
    if comparison.lead < 0:
        return f"{other} scores {counted(-comparison.lead, 'point')} more than {winner}: {_margins(comparison.losses)}."
    against = f", against {_margins(comparison.losses, '−')}" if comparison.losses else ""
    return f"{winner} beat {other} by {counted(comparison.lead, 'point')}: {_margins(comparison.gains)}{against}."


def _failures(failed: Iterable[NodeReason]) -> str:
    return "; ".join(plain(one.reason) + (f" ({one.detail})" if one.detail else "") for one in failed)


def _margins(margins: Iterable[Margin], sign: str = "+") -> str:
    return ", ".join(f"{sign}{margin.points:,} from {margin.plugin}" for margin in margins)
