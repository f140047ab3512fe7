"""Why no node fits, from a decision's evidence alone."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from scheduler_core.advice.diagnosis.explanation import Explanation
from scheduler_core.advice.diagnosis.titles import plain
from scheduler_core.advice.words import counted, some
from scheduler_core.cluster.arrays import Mask
from scheduler_core.engine.reporting.evidence import GangEvidence, Narrowed, Shortage, StoredRejection, unpack_nodes
from scheduler_core.framework.codes import Code
from scheduler_core.framework.results import Topic
from scheduler_core.objects.quantity import format_amounts

# Describes the nodes that pass each narrowing step, in the singular and the plural.
_PHRASES: dict[str, tuple[str, str]] = {
    Topic.PINNED: ("it is pinned to", "it is pinned to"),
    Topic.SELECTED: ("it selects", "it selects"),
    Topic.EQUIPPED: ("has {}", "have {}"),
    Topic.IN_REACH: ("can reach its volumes", "can reach its volumes"),
    Topic.ADMITTING: ("admits it", "admit it"),
}


class Answer(NamedTuple):
    summary: str
    detail: str = ""
    obstacles: tuple[str, ...] = ()  # The list that `summary` leads into, the gravest first.

    @property
    def in_one_line(self) -> str:
        return (
            f"{self.summary} {'. '.join(one.rstrip('.') for one in self.obstacles)}."
            if self.obstacles
            else self.summary
        )


class NodesWithCause(NamedTuple):
    nodes: int
    alone: int  # The nodes that have no other cause.
    text: str


def refusal_answer(explanation: Explanation, cause: str, subject: str = "It") -> Answer:
    """`cause` is the decision's. `subject` opens the sentence."""
    evidence = explanation.evidence
    summary = f"{subject} fits on none of {counted(evidence.nodes, 'node')}."
    if not evidence.nodes:
        return Answer(f"{subject} has nowhere to go:", obstacles=("There are no nodes.",))
    narrowed = evidence.narrowed or _unnarrowed(explanation, cause)
    blocking = [evidence.refusals[index] for index in narrowed.obstacles]
    everywhere = explanation.present
    if evidence.pod_at_fault:
        faults = tuple(_describe(one, explanation, everywhere) for one in blocking)
        return Answer(f"{summary} No choice of node can help:", obstacles=faults)

    left = unpack_nodes(narrowed.left, explanation.roster) if narrowed.steps else everywhere
    # If some causes rule out every remaining node, name only those.
    blocking = [one for one in blocking if not (left & ~one.nodes(explanation.roster)).any()] or blocking
    obstacles = list(_obstacles(blocking, explanation, left))
    # A pod that selects few nodes loses much to a taint or a cordon on them, so name those causes too.
    excluding = [evidence.refusals[index] for index in narrowed.excluding]
    obstacles += _obstacles(excluding, explanation, explanation.meant_for & ~left, besides=True)
    return Answer(f"{summary} {_lead(narrowed, explanation, left)}".rstrip(), count_reasons(explanation), (*obstacles,))


def gang_answer(gang: GangEvidence, subject: str = "It") -> Answer:
    """A member may fit by itself and still wait, since none is placed until the gang's minimum fits."""
    summary = f"{subject} waits with its gang {gang.name}, which needs {counted(gang.minimum, 'pod')} at once:"
    if gang.free_command:
        detail = f"The gang is broken: {gang.placed:,} hold room in vain. To free that room, run: {gang.free_command}"
    else:
        detail = "Room is being kept for the gang as other pods end." if gang.keeps_room else ""
    return Answer(summary, detail, (gang.summary,))


def count_reasons(explanation: Explanation, shown: int = 4) -> str:
    refusals = sorted(explanation.evidence.refusals, key=lambda refusal: -refusal.count)
    counts = [f"{plain(refusal.reason, refusal.code)} on {refusal.count:,}" for refusal in refusals[:shown]]
    if rest := refusals[shown:]:
        counts.append(f"and {counted(len(rest), 'rarer reason')}")
    return f"Of {counted(explanation.evidence.nodes, 'node')}: {'; '.join(counts)}." if counts else ""


def count_causes(explanation: Explanation) -> list[NodesWithCause]:
    """Counts a node under every cause that applies to it, where kube-scheduler's message counts only the first."""
    refusals = sorted(explanation.evidence.refusals, key=lambda refusal: -refusal.count)
    masks = [refusal.nodes(explanation.roster) for refusal in refusals]
    alone = np.sum(masks, axis=0) == 1
    return [
        NodesWithCause(refusal.count, int(np.count_nonzero(nodes & alone)), _describe(refusal, explanation, nodes))
        for refusal, nodes in zip(refusals, masks, strict=True)
    ]


def _unnarrowed(explanation: Explanation, cause: str) -> Narrowed:
    """Version 0.1 stored only the outcome of narrowing, as the decision's cause."""
    refusals = explanation.evidence.refusals
    main = [index for index, refusal in enumerate(refusals) if refusal.reason == cause]
    return Narrowed(obstacles=main or list(range(len(refusals))))


def _lead(narrowed: Narrowed, explanation: Explanation, left: Mask) -> str:
    if not narrowed.steps:
        return ""
    rows = left.nonzero()[0]
    traits = " and that ".join(_PHRASES[topic][len(rows) > 1].format(resource) for topic, resource in narrowed.steps)
    if len(rows) == 1:
        return f"On {explanation.roster[rows[0]]}, the one node that {traits}:"
    return f"On the {counted(len(rows), 'node')} that {traits}:"


def _obstacles(
    refusals: list[StoredRejection], explanation: Explanation, among: Mask, besides: bool = False
) -> Iterator[str]:
    counts = ((int(np.count_nonzero(refusal.nodes(explanation.roster) & among)), refusal) for refusal in refusals)
    for stopped, refusal in sorted(counts, key=lambda pair: -pair[0]):
        if stopped and besides:
            yield _describe(refusal, explanation, among, f", which rules out {stopped:,} more")
        elif stopped:
            share = f" on {counted(stopped, 'node')}" if stopped < np.count_nonzero(among) else ""
            yield _describe(refusal, explanation, among, share)


def _describe(refusal: StoredRejection, explanation: Explanation, among: Mask, share: str = "") -> str:
    """The reason with its numbers on the nodes in `among`."""
    nodes = refusal.nodes(explanation.roster) & among
    count = int(np.count_nonzero(nodes))
    if shortage := next((one for one in refusal.shortages if one.nodes == count), None):
        numbers = _shortage(shortage)
    else:
        numbers = refusal.summary or _details(refusal, explanation, nodes, count)
    if refusal.code == Code.QUEUE_LIMIT and refusal.summary:  # The summary begins with the reason.
        return f"Queue {refusal.summary}"
    return f"{plain(refusal.reason, refusal.code)}{share}{': ' if numbers else ''}{numbers}"


def _shortage(shortage: Shortage) -> str:
    resource = shortage.resource
    needed, free, largest = format_amounts(resource, shortage.needed, shortage.most_free, shortage.largest)
    if not shortage.largest:
        return f"needs {needed} {resource}; none is offered"
    most = f"the most free is {free}, on {shortage.roomiest}" if shortage.most_free else "none is free"
    if shortage.largest >= shortage.needed:
        return f"needs {needed} {resource}; {most}"
    which = "that node" if shortage.nodes == 1 else "the largest of them"
    return f"needs {needed} {resource}; {most}; even empty, {which} has {largest}"


def _details(refusal: StoredRejection, explanation: Explanation, nodes: Mask, count: int) -> str:
    """Evidence has details only for the nearest misses. Unless those are all the nodes, the nearest stands for all."""
    found = [
        (miss.node, failure.detail)
        for miss in explanation.evidence.misses
        if nodes[explanation.rows[miss.node]]
        for failure in miss.failed
        if (failure.plugin, failure.reason) == (refusal.plugin, refusal.reason) and failure.detail
    ]
    if not found:
        return ""
    details = Counter(detail for _, detail in sorted(found))
    example = f"{found[0][1]} (on {found[0][0]}, for example)"
    # Where each detail names its own node or pod, a tally would only be a long list.
    if (len(found) < count and not explanation.evidence.pod_at_fault) or len(details) == len(found) > 2:
        return example
    return _tallied(details) or example


def _tallied(details: Counter[str]) -> str:
    """Gives the details' shared words once: `wants disk=ssd, node has hdd (3 nodes); nvme (2 nodes)`.

    Empty if the details begin to differ inside brackets, since their endings cannot be read alone.
    """
    if len(details) == 1:
        return next(iter(details))
    columns = zip(*(text.split(" ")[:-1] for text in details), strict=False)
    shared = "".join(f"{words[0]} " for words in takewhile(lambda words: len(set(words)) == 1, columns))
    if shared.count("(") > shared.count(")"):
        return ""
    endings = [f"{text.removeprefix(shared)} ({counted(nodes, 'node')})" for text, nodes in details.most_common()]
    return shared + some(endings, 2, "; ")
