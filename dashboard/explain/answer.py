"""The line or two that answer "why?".

A count of nodes by cause hides the answer: that 37 nodes have the wrong labels is by design, and that the other three
are full is the news. So this asks as a person would: which nodes is the pod meant for, which of those would have it,
and what stops it there?
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dashboard.explain.causes import Cause, causes_of
from dashboard.explain.words import count, some
from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.matching import meeting
from scheduler_core.engine.verdict import Verdict
from scheduler_core.objects.quantity import is_extended
from scheduler_core.objects.selectors import Selector

_SELECTING = ("NodeName", "NodeAffinity", "NodeLabel", "ServiceAffinity")
_REACHING = ("VolumeBinding", "VolumeZone")
_ADMITTING = ("NodeUnschedulable", "NodeHealth", "TaintToleration")


class Answer(NamedTuple):
    lead: str
    obstacles: list[str]  # Empty for a pod that fits.
    meant_for: Mask


class _Question(NamedTuple):
    of_one: str
    of_many: str
    causes: list[Cause]
    barred: Mask


def answer(verdict: Verdict, brief: bool = False) -> Answer:
    nodes, causes = verdict.cluster.nodes, causes_of(verdict)
    if verdict.fits or not nodes.count:
        return Answer("", [] if verdict.fits else ["There are no nodes."], nodes.present)
    if verdict.pod_fault:
        return Answer("No choice of node can help:", [_fault(c) for c in causes if c.of_whole_pod], nodes.present)

    left = meant_for = nodes.present
    passed, last = [], _question("admits it", "admit it", _ADMITTING, causes, verdict)
    for question in (*_what_it_is_meant_for(verdict, causes), last):
        if not (left & ~question.barred).any():
            causes = question.causes
            break
        if (left & question.barred).any():
            passed.append(question)
            left = left & ~question.barred
            meant_for = meant_for if question is last else left
    # A cause that stops it everywhere is answer enough.
    causes = [cause for cause in causes if not (left & ~cause.nodes).any()] or causes
    obstacles = list(_obstacles(causes, left, brief))
    if len(passed) > 1 and passed[-1] is last:  # The nodes meant for it are few, so the closed ones are news too.
        obstacles += _obstacles(last.causes, meant_for & ~left, brief, besides=True)
    return Answer(_lead(verdict, left, passed), obstacles, meant_for)


def _what_it_is_meant_for(verdict: Verdict, causes: list[Cause]) -> Iterator[_Question]:
    pins = [cause for cause in causes if cause.failures[0].screened]
    yield _question("it is pinned to", "it is pinned to", _SELECTING, pins, verdict)
    yield _question("it selects", "it selects", _SELECTING, causes, verdict)
    usage = verdict.cluster.usage
    for cause in causes:
        if is_extended(resource := cause.resource):
            # A node that has lost its device plugin offers none, but its pods give it away.
            lacking = usage.allocatable(resource) + usage.requested(resource) == 0
            yield _Question(f"has {resource}", f"have {resource}", [cause], lacking)
    yield _question("can reach its volumes", "can reach its volumes", _REACHING, causes, verdict)


def _question(of_one: str, of_many: str, plugins: tuple[str, ...], causes: list[Cause], verdict: Verdict) -> _Question:
    own = [cause for cause in causes if cause.plugin in plugins]
    barred = np.logical_or.reduce([verdict.cluster.nodes.none(), *(cause.nodes for cause in own)])
    return _Question(of_one, of_many, own, barred)


def _lead(verdict: Verdict, left: Mask, passed: list[_Question]) -> str:
    rows = left.nonzero()[0]
    if not passed:
        return ""
    if len(rows) == 1:
        name = verdict.cluster.nodes.names[rows[0]]
        return f"On {name}, the one node that {' and that '.join(question.of_one for question in passed)}:"
    return f"On the {count(len(rows), 'node')} that {' and that '.join(question.of_many for question in passed)}:"


def _fault(cause: Cause) -> str:
    detail = cause.failures[0].rejection.detail(0)  # It is the same for every node.
    return f"{cause.reason}: {detail}" if detail else cause.reason


def _obstacles(causes: list[Cause], among: Mask, brief: bool, besides: bool = False) -> Iterator[str]:
    for cause in sorted(causes, key=lambda cause: -np.count_nonzero(cause.nodes & among)):
        if stopped := int(np.count_nonzero(cause.nodes & among)):
            share = f" on {count(stopped, 'node')}" if stopped < np.count_nonzero(among) else ""
            if besides:
                share = f", which rules out {stopped:,} more"
            yield f"{cause.title}{share}: {_absent_label(cause) or cause.numbers(among, brief)}"


def _absent_label(cause: Cause) -> str:
    """A label that the pod insists on and no node has, with the values that there are."""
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
