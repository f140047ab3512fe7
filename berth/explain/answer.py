"""The line or two that answer "why?"."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from berth.explain.causes import ReasonSummary, causes_of
from scheduler_core.advice.words import counted, some
from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.matching import meeting
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.narrowing import NarrowingStep
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.results import Topic
from scheduler_core.objects.selectors import Selector

# Describes the nodes that pass each narrowing step, in the singular and the plural.
_PHRASES = {
    Topic.PINNED: ("it is pinned to", "it is pinned to"),
    Topic.SELECTED: ("it selects", "it selects"),
    Topic.EQUIPPED: ("has {}", "have {}"),
    Topic.IN_REACH: ("can reach its volumes", "can reach its volumes"),
    Topic.ADMITTING: ("admits it", "admit it"),
}


class Headline(NamedTuple):
    lead: str
    obstacles: list[str]  # Empty for a pod that fits.
    meant_for: Mask  # The nodes that the pod selects and could use, whether or not they admit it.


def answer(verdict: Verdict, brief: bool = False) -> Headline:
    nodes, causes = verdict.cluster.nodes, causes_of(verdict)
    if verdict.fits or not nodes.count:
        return Headline("", [] if verdict.fits else ["There are no nodes."], nodes.present)
    if verdict.pod_fault:
        return Headline("No choice of node can help:", [_fault(c) for c in causes if c.of_whole_pod], nodes.present)

    passed, meant_for, left, failed = verdict.narrowing
    blocking = _causes_among(failed, causes)
    # If some causes rule out every remaining node, name only those.
    blocking = [cause for cause in blocking if not (left & ~cause.nodes).any()] or blocking
    obstacles = list(_obstacles(blocking, left, brief))
    # A pod that selects few nodes loses much to a taint or a cordon on them, so name those causes too.
    if len(passed) > 1 and passed[-1].topic is Topic.ADMITTING:
        obstacles += _obstacles(_causes_among(passed[-1].failed, causes), meant_for & ~left, brief, besides=True)
    return Headline(_lead(verdict, left, passed), obstacles, meant_for)


def _causes_among(failed: list[FailedFilter], causes: list[ReasonSummary]) -> list[ReasonSummary]:
    reasons = {(failure.plugin.name, failure.rejection.reason) for failure in failed}
    return [cause for cause in causes if (cause.plugin, cause.reason) in reasons]


def _lead(verdict: Verdict, left: Mask, passed: list[NarrowingStep]) -> str:
    if not passed:
        return ""
    rows = left.nonzero()[0]
    traits = " and that ".join(_PHRASES[step.topic][len(rows) > 1].format(step.resource) for step in passed)
    if len(rows) == 1:
        return f"On {verdict.cluster.nodes.names[rows[0]]}, the one node that {traits}:"
    return f"On the {counted(len(rows), 'node')} that {traits}:"


def _fault(cause: ReasonSummary) -> str:
    detail = cause.failures[0].rejection.detail(0)  # A fault of the whole pod has the same detail on every node.
    return f"{cause.reason}: {detail}" if detail else cause.reason


def _obstacles(causes: list[ReasonSummary], among: Mask, brief: bool, besides: bool = False) -> Iterator[str]:
    for cause in sorted(causes, key=lambda cause: -np.count_nonzero(cause.nodes & among)):
        if stopped := int(np.count_nonzero(cause.nodes & among)):
            share = f" on {counted(stopped, 'node')}" if stopped < np.count_nonzero(among) else ""
            if besides:
                share = f", which rules out {stopped:,} more"
            yield f"{cause.title}{share}: {_absent_label(cause) or cause.numbers(among, brief)}"


def _absent_label(cause: ReasonSummary) -> str:
    """Names a label that the pod requires and no node has, with the values that nodes have for its key."""
    if cause.plugin != "NodeAffinity":
        return ""
    spec, nodes = cause.verdict.pod.spec, cause.verdict.cluster.nodes
    required = spec.affinity.node_affinity.required
    insisted = Selector.of(spec.node_selector).requirements
    if required and len(required.node_selector_terms) == 1:
        insisted += required.node_selector_terms[0].match_expressions
    for wanted in insisted:
        if not meeting(nodes, wanted)[nodes.present].any():
            values = sorted({node.labels[wanted.key] for node in nodes.objects if node and wanted.key in node.labels})
            there = f"nodes have {some([repr(value) for value in values], 5)}" if values else "none has that key"
            return f"no node matches {wanted}; {there}"
    return ""
