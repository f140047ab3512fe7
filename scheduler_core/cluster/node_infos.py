"""The pods that count on each node when a filter judges it: kube-scheduler's NodeInfo, for all nodes at once.

Beside its own pods, a node counts those that are nominated to it, and during preemption it lacks its would-be victims.
kube-scheduler tries such changes one node at a time. Here each row of a count shows its own node's changes and no other
node's, which gives the same verdicts in one pass.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.categorical import CategoricalColumn
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Matching, MatchingMany, Measure, Requested
from scheduler_core.cluster.pods_on_nodes import PodsOnNodes
from scheduler_core.cluster.slices import SLICE, Sliced, finish
from scheduler_core.objects.pod import Pod


class NodeCount(NamedTuple):
    placed: Column  # Of the pods that are on each node.
    change: Column | None  # What nominated pods add on each node, less what victims take away.

    @property
    def on_node(self) -> Column:
        return self.placed if self.change is None else self.placed + self.change

    def in_domain(self, topology: CategoricalColumn[str]) -> Column:
        """For each node, the count over all nodes that share its value of a label, and 0 without the label."""
        sums = topology.domain_sums(self.placed)
        return sums if self.change is None else sums + self.change * topology.given


class TrialEvictions:
    """The pods that preemption might evict from some nodes. `gone` says which of them count as evicted just now."""

    def __init__(self, rows: Rows, pods_by_node: list[list[Pod]]) -> None:
        self.rows = rows
        self.pods = list(chain.from_iterable(pods_by_node))
        self.sizes: Rows = np.fromiter(map(len, pods_by_node), np.intp, len(rows))  # Each has at least one pod.
        self.starts: Rows = np.cumsum(self.sizes) - self.sizes  # Where each node's pods begin.
        self.gone: Mask = np.ones(len(self.pods), bool)
        self._amounts: dict[Measure, Column] = {}

    def prepare(self, measure: Measure, placed: Column) -> Sliced[None]:
        if measure in self._amounts:
            return
        amounts, pods_a_slice = np.zeros(len(self.pods), np.int64), max(SLICE // measure.work, 1)
        counted = np.repeat(placed[self.rows] != 0, self.sizes).nonzero()[0].tolist()  # Most nodes have no such pod.
        for start in range(0, len(counted), pods_a_slice):
            positions = counted[start : start + pods_a_slice]
            amounts[positions] = [measure.of(self.pods[position]) for position in positions]
            yield len(positions) * measure.work // 4
        self._amounts[measure] = amounts

    def by_node(self, measure: Measure, placed: Column) -> Column:
        finish(self.prepare(measure, placed))
        column = np.zeros(len(placed), np.int64)
        column[self.rows] = np.add.reduceat(self._amounts[measure] * self.gone, self.starts)
        return column

    def gone_from(self, row: int) -> set[str]:
        """The UIDs of the pods that count as evicted from one node."""
        spans = (range(self.starts[at], self.starts[at] + self.sizes[at]) for at in (self.rows == row).nonzero()[0])
        return {self.pods[position].uid for span in spans for position in span if self.gone[position]}


class NodeInfos:
    """It reads the live cluster, so make a new one after the cluster has changed."""

    __slots__ = ("_cluster", "_evictions", "_nominees_as_bound", "_own", "measures", "nominated")

    def __init__(
        self,
        cluster: Cluster,
        pod: Pod | None = None,
        evictions: TrialEvictions | None = None,
        nominees_as_bound: bool = False,
    ) -> None:
        """Without `pod`, the one being judged, no nominated pod counts.

        With `nominees_as_bound`, a nominated pod counts for its whole zone, and not only for its own node.
        """
        self._cluster, self._evictions, self._nominees_as_bound = cluster, evictions, nominees_as_bound
        self.nominated: PodsOnNodes | None = None
        self._own = None  # A pod need not leave room for itself.
        self.measures: dict[Measure, None] = {}  # Those that filters have asked for.
        if pod is not None and cluster.nominator.by_uid:
            self.nominated = cluster.nominator.at_or_above(pod.priority)
            self._own = self.nominated.by_uid.get(pod.uid) if self.nominated else None

    def without_nominated(self) -> "NodeInfos":
        """A nominated pod may never come, so a rule that another pod can satisfy must hold without them too."""
        return NodeInfos(self._cluster, None, self._evictions)

    def count(self, measure: Measure) -> NodeCount:
        self.measures[measure] = None
        placed, change = measure.by_node(self._cluster.placed), None
        if self._cluster.supposed is not None:
            placed = placed + self._cluster.supposed(measure)
        if self.nominated is not None:
            change = measure.by_node(self.nominated)
            if self._own is not None:
                change = change.copy()
                change[self._own.row] -= measure.of(self._own.pod)
            if self._nominees_as_bound and not isinstance(measure, Requested):  # `free` reads room from `change`.
                placed, change = placed + change, None
        if self._evictions is not None:
            evicted = self._evictions.by_node(measure, placed)
            change = -evicted if change is None else change - evicted
        return NodeCount(placed, change)

    def free(self, resource: str) -> Column:
        """Below zero on a node that is out of sync or promised twice. The column may be live, so do not modify it."""
        free, change = self._cluster.usage.free(resource), self.count(_requested(resource)).change
        return free if change is None else free - change

    def all_have_free(self, resource: str, amount: int) -> bool:
        """A shortcut before `free`, which looks at no column. False may also mean that it cannot tell."""
        self.measures[_requested(resource)] = None
        cluster = self._cluster
        return self.nominated is None and amount <= cluster.usage.least_free(resource, cluster.nodes.present)

    def prepare(self, measure: Measure) -> Sliced[None]:
        """Does in slices what the first `count` of a measure would otherwise do at once."""
        for pods in filter(None, (self._cluster.placed, self.nominated)):
            if isinstance(measure, MatchingMany):
                yield from pods.pod_counts.prepare_measure(measure)
            elif isinstance(measure, Matching):
                yield from pods.pod_counts.prepare_count(measure.selector)

    @property
    def has_counted_nominees(self) -> bool:
        """Whether a filter has counted some other nominated pod for more than the room that it takes."""
        changes = [self.count(measure).change for measure in list(self.measures) if not isinstance(measure, Requested)]
        return any(change is not None and change.any() for change in changes)

    def nominated_to(self, row: int) -> list[Pod]:
        pods = self.nominated.by_row.get(row, {}).values() if self.nominated else ()
        return [pod for pod in pods if self._own is None or pod is not self._own.pod]

    def evicted_by_row(self) -> Iterator[tuple[int, set[str]]]:
        """The UIDs of the pods that count as evicted, for each node on which preemption tries that."""
        if evictions := self._evictions:
            yield from ((row, evictions.gone_from(row)) for row in evictions.rows.tolist())

    def pods_on(self, row: int) -> Iterator[Pod]:
        gone = self._evictions.gone_from(row) if self._evictions else ()
        yield from (pod for uid, pod in self._cluster.placed.by_row[row].items() if uid not in gone)
        yield from self.nominated_to(row)


_requested = lru_cache(256)(Requested)
