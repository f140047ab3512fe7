"""What one cycle found, and the ways to read it. Nothing is put into words until someone asks."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.evidence import Failure
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.base import Filter, Rejection

NO_NODES = "no nodes available to schedule pods"


class Failed(NamedTuple):
    plugin: Filter
    rejection: Rejection
    nodes: Mask  # Those of the rejection that exist.
    screened: bool

    @property
    def beyond_eviction(self) -> Mask:
        helps = self.rejection.eviction_helps
        return self.nodes & np.logical_not(helps() if callable(helps) else helps)


class Scored(NamedTuple):
    plugin: str
    weight: int
    raw: Column | int
    normalised: Column | int


@dataclass(slots=True)
class Verdict:
    pod: Pod
    cluster: Cluster
    failed: list[Failed]
    feasible: Mask
    rows: Rows  # The feasible ones. Scores and totals are in this order.
    scored: list[Scored]
    totals: Column = field(init=False)  # Without the scores that all nodes share, which rank none.
    best: Rows = field(init=False)  # Positions of the highest total.
    chosen_row: int | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.totals = np.zeros(len(self.rows), np.int64)
        for _, weight, _, normalised in self.scored:
            if not isinstance(normalised, int):
                self.totals += normalised if weight == 1 else weight * normalised
        self.best = (self.totals == self.totals.max(initial=0)).nonzero()[0]
        if len(self.rows):
            self.chosen_row = self._choose()

    def _choose(self) -> int:
        nominated = self.cluster.nodes.row_of.get(self.cluster.nominated.get(self.pod.uid, ""))
        if nominated is not None and self.feasible[nominated]:
            return nominated  # Pods were evicted to make this room.
        # As even as kube-scheduler's dice, and the same every time, so that a what-if foretells the real thing.
        return int(self.rows[self.best[zlib.crc32(self.pod.key.encode()) % len(self.best)]])

    @property
    def fits(self) -> bool:
        return self.chosen_row is not None

    @property
    def chosen(self) -> str | None:
        return None if self.chosen_row is None else self.cluster.nodes.names[self.chosen_row]

    def first_failures(self) -> Iterator[tuple[Failed, Mask]]:
        """kube-scheduler stops at a node's first failing plugin, and reports only that."""
        unreported = within_plugin = self.cluster.nodes.present
        previous = None
        for failure in self.failed:
            if failure.plugin is not previous or not failure.plugin.counts_every_reason:
                within_plugin = unreported
            yield failure, failure.nodes & within_plugin
            unreported, previous = unreported & ~failure.nodes, failure.plugin

    def reason_counts(self) -> Counter[str]:
        nodes_by_reason: dict[str, Mask] = {}
        for failure, nodes in self.first_failures():
            reason = failure.rejection.reason
            nodes_by_reason[reason] = nodes | nodes_by_reason[reason] if reason in nodes_by_reason else nodes
        return +Counter({reason: int(np.count_nonzero(nodes)) for reason, nodes in nodes_by_reason.items()})

    @property
    def pod_fault(self) -> str:
        """Why the pod can go nowhere, whatever the node."""
        return next((failure.rejection.reason for failure in self.failed if failure.rejection.whole_pod), "")

    @property
    def message(self) -> str:
        """For a refused pod, kube-scheduler's first sentence."""
        if not (total := self.cluster.nodes.count):
            return NO_NODES
        reasons = self.pod_fault or histogram(self.reason_counts())
        return f"{len(self.rows)}/{total} nodes are available" + (f": {reasons}." if reasons else ".")

    @property
    def cause(self) -> str:
        """What stands in the way on the nodes that get furthest through the rules, of which there may be just one."""
        if self.fits:
            return ""
        if not self.cluster.nodes.count:
            return NO_NODES
        if fault := self.pod_fault:
            return fault
        reached = [(failure, count) for failure, nodes in self.first_failures() if (count := np.count_nonzero(nodes))]
        last = reached[-1][0].plugin
        return max((pair for pair in reached if pair[0].plugin is last), key=lambda pair: pair[1])[0].rejection.reason

    def failures(self, row: int) -> list[Failure]:
        details: dict[tuple[str, str], dict[str, None]] = {}
        for plugin, rejection, nodes, _ in self.failed:
            if nodes[row]:
                details.setdefault((plugin.name, rejection.reason), {})[rejection.detail(row)] = None
        return [Failure(plugin, reason, "; ".join(texts)) for (plugin, reason), texts in details.items()]

    def nearest_misses(self, limit: int) -> list[int]:
        """Rows that fail the fewest rules, and those by the least. Each way of failing is shown before any repeats."""
        distance, kinds = np.zeros(len(self.feasible)), [self.cluster.nodes.present & ~self.feasible]
        for failure in self.failed:
            gap = failure.rejection.gap
            # Of two rules that are missed outright, the one that bars fewer nodes is more likely the one to mend.
            miss = gap() if gap else 1 + np.count_nonzero(failure.nodes) / len(distance)
            distance += failure.nodes * (2 * len(self.failed) + miss)
            parts = (part for kind in kinds for part in (kind & failure.nodes, kind & ~failure.nodes))
            kinds = [part for part in parts if np.count_nonzero(part)] if len(kinds) < limit else kinds
        rows = (distance > 0).nonzero()[0]
        if len(rows) > limit:
            foremost = distance.copy()
            for kind in kinds:
                foremost[np.where(kind, distance, np.inf).argmin()] -= 1e9
            rows = np.sort(rows[np.argpartition(foremost[rows], limit)[:limit]])
        nearest: list[int] = rows[np.argsort(distance[rows], kind="stable")].tolist()
        return nearest

    def scores(self, row: int) -> dict[str, int]:
        """Normalised and weighted. A node that does not fit has none."""
        if not self.feasible[row]:
            return {}
        position = self.rows.searchsorted(row)
        return {
            plugin: weight * (normalised if isinstance(normalised, int) else int(normalised[position]))
            for plugin, weight, _, normalised in self.scored
        }

    @property
    def retry_on(self) -> Change:
        """The changes after which the pod might fit."""
        changes, hopeless = Change.NODE_ADDED, self.cluster.nodes.none()
        for failure in self.failed:
            changes |= failure.plugin.retry_on
            if not failure.plugin.spans_nodes(self.pod, self.cluster):
                hopeless |= failure.beyond_eviction
        if np.count_nonzero(hopeless) == self.cluster.nodes.count:
            # Pods come and go all day, and none of them can matter to this one.
            return changes & ~(Change.POD_ADDED | Change.POD_REMOVED)
        return changes | Change.POD_REMOVED if self.cluster.nominated else changes


def histogram(counts: Counter[str]) -> str:
    return ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items() if count))
