"""Sums up each reason for a refusal over all the nodes to which it applies."""

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from dashboard.wording import plain
from scheduler_core.advice.words import some
from scheduler_core.cluster.arrays import Mask, Rows
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.objects.quantity import format_amount

_TALLIED_IN_BRIEF = 10


@dataclass
class ReasonSummary:
    verdict: Verdict
    failures: list[FailedFilter]  # All with one reason.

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
    def resource(self) -> str:
        """The resource that is insufficient, or empty for any other reason."""
        name = self.reason.removeprefix("Insufficient ")
        return name if name in self.verdict.pod.requests else ""

    @property
    def of_whole_pod(self) -> bool:
        return self.failures[0].rejection.whole_pod

    @property
    def title(self) -> str:
        return plain(self.reason)

    def numbers(self, among: Mask, brief: bool = False) -> str:
        """The reason's details on the nodes in `among`. With `brief`, one node stands for a large number."""
        # A failure without a gap is room that is free, but held for a nominated pod.
        if self.resource and all(failure.rejection.gap for failure in self.failures):
            return self._shortage(self.resource, (self.nodes & among).nonzero()[0])
        if brief and np.count_nonzero(self.nodes & among) > _TALLIED_IN_BRIEF:
            row = int((self.nodes & among).argmax())
            detail = next(failure.rejection.detail(row) for failure in self.failures if failure.nodes[row])
            return f"{detail} (on {self.verdict.cluster.nodes.names[row]}, for one)"
        details = Counter(
            failure.rejection.detail(row)
            for failure in self.failures
            for row in (failure.nodes & among).nonzero()[0].tolist()
        )
        return _tallied(details)

    def _shortage(self, resource: str, rows: Rows) -> str:
        cluster, wanted = self.verdict.cluster, self.verdict.pod.requests[resource]
        free, largest = cluster.usage.free(resource)[rows], int(cluster.usage.allocatable(resource)[rows].max())
        needs = f"needs {format_amount(resource, wanted)} {resource}"
        if not largest:
            return f"{needs}; none is offered"
        roomiest = cluster.nodes.names[rows[free.argmax()]]
        most = f"the most free is {format_amount(resource, int(free.max()))}, on {roomiest}"
        words = f"{needs}; {most if free.max() > 0 else 'none is free'}"
        return words + (
            f"; even empty, the largest of them has {format_amount(resource, largest)}" if largest < wanted else ""
        )


def causes_of(verdict: Verdict) -> list[ReasonSummary]:
    """Causes that rule out more nodes come first."""
    causes: dict[str, ReasonSummary] = {}
    for failure in verdict.failed:
        causes.setdefault(failure.rejection.reason, ReasonSummary(verdict, [])).failures.append(failure)
    return sorted(causes.values(), key=lambda cause: -np.count_nonzero(cause.nodes))


def _tallied(details: Counter[str]) -> str:
    """Gives the details' shared words once: `wants disk=ssd, node has hdd (3); no such label (2)`."""
    if len(details) == 1:
        return next(iter(details))
    columns = zip(*(text.split(" ")[:-1] for text in details), strict=False)
    shared = "".join(f"{words[0]} " for words in takewhile(lambda words: len(set(words)) == 1, columns))
    endings = [f"{text.removeprefix(shared)} ({nodes:,})" for text, nodes in details.most_common()]
    return shared + some(endings, 2, "; ")
