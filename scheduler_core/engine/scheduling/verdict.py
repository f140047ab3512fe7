"""What one cycle found, and the ways to read it. Nothing is put into words until someone asks."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Requested
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.engine.reporting.evidence import NodeReason
from scheduler_core.engine.scheduling.failed_filters import (
    FailedFilter,
    first_failures,
    histogram,
    one_for_each_reason,
    reason_counts,
)
from scheduler_core.engine.scheduling.main_obstacle import Narrowing, narrow
from scheduler_core.engine.scheduling.nearest_misses import nearest_rows
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.pod import Pod

NO_NODES = "no nodes available to schedule pods"


Scored = tuple[str, int, Column | int, Column | int]  # A plugin, its weight, and its raw and normalised scores.


@dataclass(slots=True)
class Verdict:
    pod: Pod
    cluster: Cluster
    infos: NodeInfos
    failed: list[FailedFilter]
    feasible: Mask
    rows: Rows  # The feasible ones. Scores and totals are in this order.
    scored: list[Scored]
    totals: Column = field(init=False)  # Without the scores that all nodes share. Do not modify it.
    best: Rows = field(init=False)  # Positions of the highest total.
    chosen_row: int | None = field(init=False, default=None)
    _narrowing: Narrowing | None = field(init=False, default=None)
    _hopeless: Mask | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        totals = None
        for _, weight, _, normalised in self.scored:
            if not isinstance(normalised, int):
                weighted = normalised if weight == 1 else weight * normalised
                totals = weighted if totals is None else totals + weighted
        self.totals = np.zeros(len(self.rows), np.int64) if totals is None else totals
        if len(self.rows) > 1:
            self.best = (self.totals == self.totals[self.totals.argmax()]).nonzero()[0]
            self.chosen_row = self._choose()
        else:
            self.best = np.arange(len(self.rows))
            self.chosen_row = self.rows.item() if len(self.rows) else None

    def _choose(self) -> int:
        nominated = self.cluster.nodes.row_of.get(self.cluster.nominated.get(self.pod.uid, ""))
        if nominated is not None and self.feasible[nominated]:
            return nominated  # Pods were evicted to make this room.
        # A hash spreads ties as evenly as kube-scheduler's random choice, and lets a forecast make the same choice.
        return self.rows.item(self.best.item(zlib.crc32(self.pod.key.encode()) % len(self.best)))

    @property
    def fits(self) -> bool:
        return self.chosen_row is not None

    @property
    def chosen(self) -> str | None:
        return None if self.chosen_row is None else self.cluster.nodes.names[self.chosen_row]

    @property
    def pod_fault(self) -> str:
        """Why the pod can go nowhere, whatever the node."""
        return next((failure.rejection.reason for failure in self.failed if failure.rejection.whole_pod), "")

    @property
    def pod_fault_in_full(self) -> str:
        """With its numbers. Empty if the rule has no more to say than `pod_fault`."""
        fault = next((failure.rejection for failure in self.failed if failure.rejection.whole_pod), None)
        return fault.summary() if fault and fault.summary else ""

    @property
    def message(self) -> str:
        """For a refused pod, kube-scheduler's first sentence."""
        if not (total := self.cluster.nodes.count):
            return NO_NODES
        reasons = self.pod_fault or histogram(reason_counts(self.failed))
        return f"{len(self.rows)}/{total} nodes are available" + (f": {reasons}." if reasons else ".")

    @property
    def narrowing(self) -> Narrowing:
        if self._narrowing is None:
            self._narrowing = narrow(self.pod, self.cluster, self.failed)
        return self._narrowing

    @property
    def cause(self) -> str:
        """The one reason that best sums up a refusal."""
        if self.fits:
            return ""
        if not self.cluster.nodes.count:
            return NO_NODES
        return self.pod_fault or self.narrowing.main_obstacle.rejection.reason

    def failures(self, row: int) -> list[NodeReason]:
        found = []
        for plugin, rejection, nodes, _ in self.failed:
            if nodes[row]:
                found.append(NodeReason(plugin.name, rejection.reason, self._detail(rejection, row)))
        return one_for_each_reason(found) if len(found) > 1 else found

    def _detail(self, rejection: Rejection, row: int) -> str:
        """Names the nominated pods that the rule counted on the node, since no list of the node's pods shows them."""
        if self.infos.nominated is None or not (nominees := self.infos.nominated_to(row)):
            return rejection.detail(row)
        measures = rejection.measures + ([Requested(rejection.lacks)] if rejection.lacks else [])
        counted = sorted(pod.key for pod in nominees if any(measure.of(pod) for measure in measures))
        return rejection.detail(row) + (f", with room held for {', '.join(counted[:3])}" if counted else "")

    def nearest_misses(self, limit: int) -> list[int]:
        refused = self.cluster.nodes.present & ~self.feasible
        return nearest_rows(self.failed, refused, self.narrowing.meant_for, limit)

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
    def hopeless(self) -> Mask:
        """The nodes where no eviction could make the pod fit."""
        if self._hopeless is None:
            self._hopeless = self.cluster.nodes.none()
            for failure in self.failed:
                self._hopeless |= failure.beyond_eviction
        return self._hopeless

    @property
    def unresolvable(self) -> Mask:
        """The hopeless nodes that kube-scheduler knows to be so, since it sees only each node's first failure."""
        knows_sizes = self.cluster.release.passes_over_small_nodes
        if len(self.failed) == 1 and knows_sizes:
            return self.hopeless
        nodes = self.cluster.nodes.none()
        for failure, first in first_failures(self.failed):
            if knows_sizes or not failure.rejection.lacks:
                nodes |= first & failure.beyond_eviction
        return nodes
