"""Sums up a refusal: each cause over all its nodes, and the one sentence that answers "why?"."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from dashboard.explain.words import count, some
from scheduler_core.cluster.arrays import Mask, Rows
from scheduler_core.cluster.matching import meeting
from scheduler_core.engine.verdict import Failed, Verdict
from scheduler_core.objects.quantity import format_amount
from scheduler_core.objects.selectors import Selector

# A person asks first which nodes the pod is meant for, then which of those would have it, and only then about room.
_SELECTING = ("NodeName", "NodeAffinity", "NodeLabel", "ServiceAffinity")
_ADMITTING = ("NodeUnschedulable", "NodeHealth", "TaintToleration")
_REACHING = ("VolumeBinding", "VolumeZone")


@dataclass
class Cause:
    verdict: Verdict
    failures: list[Failed]  # All with one reason.

    @property
    def plugin(self) -> str:
        return self.failures[0].plugin.name

    @property
    def reason(self) -> str:
        return self.failures[0].rejection.reason

    @property
    def nodes(self) -> Mask:
        nodes: Mask = np.logical_or.reduce([failure.nodes for failure in self.failures])
        return nodes

    @property
    def title(self) -> str:
        return title(self.reason)

    def numbers(self, among: Mask) -> str:
        """What lies behind the reason, on those of these nodes to which it applies."""
        resource = self.reason.removeprefix("Insufficient ")
        # A failure without a gap is room that is free, but held for a nominated pod.
        if resource in self.verdict.pod.requests and all(failure.rejection.gap for failure in self.failures):
            return self._shortage(resource, (self.nodes & among).nonzero()[0])
        details = Counter(
            failure.rejection.detail(row)
            for failure in self.failures
            for row in (failure.nodes & among).nonzero()[0].tolist()
        )
        if len(details) == 1:
            return next(iter(details))
        return some([f"{text} ({count(nodes, 'node')})" for text, nodes in details.most_common()], 2, "; ")

    def _shortage(self, resource: str, rows: Rows) -> str:
        cluster, wanted = self.verdict.cluster, self.verdict.pod.requests[resource]
        free, largest = cluster.usage.free(resource)[rows], int(cluster.usage.allocatable(resource)[rows].max())
        needs = f"needs {format_amount(resource, wanted)} {resource}"
        if not largest:
            return f"{needs}; {'it offers none' if len(rows) == 1 else 'none of them offers any'}"
        roomiest = cluster.nodes.names[rows[free.argmax()]]
        most = f"the most free is {format_amount(resource, int(free.max()))}, on {roomiest}"
        words = f"{needs}; {most if free.max() > 0 else 'none is free'}"
        return words + (f"; even empty, the largest has {format_amount(resource, largest)}" if largest < wanted else "")


def title(reason: str) -> str:
    """kube-scheduler's words, without their subject."""
    words = reason.removeprefix("node(s) ")
    return words[0].upper() + words[1:]


def causes_of(verdict: Verdict) -> list[Cause]:
    """The most widespread first."""
    causes: dict[str, Cause] = {}
    for failure in verdict.failed:
        causes.setdefault(failure.rejection.reason, Cause(verdict, [])).failures.append(failure)
    return sorted(causes.values(), key=lambda cause: -np.count_nonzero(cause.nodes))


def answer(verdict: Verdict) -> list[str]:
    """Why the pod fits nowhere: a lead, and the causes that stop it on the nodes where it gets furthest."""
    if not verdict.cluster.nodes.count:
        return ["There are no nodes."]
    causes = causes_of(verdict)
    if faults := [cause for cause in causes if cause.failures[0].rejection.whole_pod]:
        return ["No choice of node can help:", *(_fault(cause) for cause in faults)]
    left, passed = verdict.cluster.nodes.present, []
    for plugins, verb in ((_SELECTING, "it selects"), (_ADMITTING, "admit it"), (_REACHING, "can reach its volumes")):
        stage = [cause for cause in causes if cause.plugin in plugins and (cause.nodes & left).any()]
        rest = left & ~np.logical_or.reduce([cause.nodes for cause in stage], initial=False)
        if not rest.any():
            causes = stage
            break
        if stage:
            left, passed = rest, [*passed, verb]
    final = sorted((c for c in causes if (c.nodes & left).any()), key=lambda c: -np.count_nonzero(c.nodes & left))
    return [_lead(verdict, left, passed), *(_obstacle(cause, left) for cause in final)]


def _lead(verdict: Verdict, left: Mask, passed: list[str]) -> str:
    rows = left.nonzero()[0]
    if not passed:
        return ""
    if len(rows) == 1:
        passed = [verb.replace("admit", "admits") for verb in passed]
        return f"On {verdict.cluster.nodes.names[rows[0]]}, the one node that {' and that '.join(passed)}:"
    return f"On the {count(len(rows), 'node')} that {' and that '.join(passed)}:"


def _fault(cause: Cause) -> str:
    detail = cause.numbers(cause.nodes)
    return f"{cause.reason}: {detail}" if detail else cause.reason


def _obstacle(cause: Cause, left: Mask) -> str:
    stopped, total = np.count_nonzero(cause.nodes & left), np.count_nonzero(left)
    share = "" if stopped == total else f" on {count(int(stopped), 'node')}"
    return f"{cause.title}{share}: {_absent_label(cause) or cause.numbers(left)}"


def _absent_label(cause: Cause) -> str:
    """A label that the pod insists on and no node has, with the values that there are."""
    if cause.plugin != "NodeAffinity":
        return ""
    spec, nodes = cause.verdict.pod.spec, cause.verdict.cluster.nodes
    required = spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    for wanted in Selector.of(spec.node_selector).requirements + (
        terms[0].match_expressions if len(terms) == 1 else ()
    ):
        if not meeting(nodes, wanted)[nodes.present].any():
            values = sorted({node.labels[wanted.key] for node in nodes.objects if node and wanted.key in node.labels})
            there = f"the values in use are {some([repr(v) for v in values], 5)}" if values else "none has that key"
            return f"no node matches {wanted}; {there}"
    return ""
