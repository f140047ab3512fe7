"""Picks the few nodes to seek fixes for: among nodes that fail the same rules, the one that comes closest."""

from itertools import islice

import numpy as np

from scheduler_core.advice.fixes.plans import NEW_NODE
from scheduler_core.advice.machines import unused_names
from scheduler_core.cluster.arrays import Column, Mask, Reals
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.managed import is_control_plane, is_failing, is_for_one_pod, is_managed_taint, is_role_label
from scheduler_core.cluster.matching import meeting, untolerated
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.fixes.labels import TYPO_SIMILARITY, is_for_the_control_plane, requirements_of, similarity
from scheduler_core.framework.fixes.node_edits import MOST_NEW_NODES
from scheduler_core.objects.base import Meta
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import CPU
from scheduler_core.objects.taints import CORDON
from scheduler_core.spelling import closest

MOST_TARGETS = 32
MOST_MODELS = 6


class Targets:
    """Valid until a node changes, other than within a trial."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        names = list(islice(unused_names(NEW_NODE, cluster.nodes.row_of), MOST_NEW_NODES))
        self.new_name = names[0]
        if len(cluster.nodes) - len(cluster.nodes.row_of) < len(names):
            # This leaves spare rows, so that no column grows under a verdict when a trial adds nodes.
            with cluster.transaction():
                for name in names:
                    cluster.apply(Node(metadata=Meta(name=name)))
        nodes = cluster.nodes.objects
        self._healthy: Mask = np.array(
            [bool(node and not (is_failing(node) or is_for_one_pod(node))) for node in nodes], bool
        )
        self._workers: Mask = self._healthy & np.array(
            [bool(node and not is_control_plane(node)) for node in nodes], bool
        )

    def any_healthy(self, names: list[str]) -> bool:
        """A policy without NodeHealth accepts broken nodes too, and no fix should aim at those."""
        return any(name == self.new_name or self._healthy[self._cluster.nodes.row_of[name]] for name in names)

    def to_repair(self, pod: Pod, failed: list[FailedFilter], each: int, unsuitable: Mask) -> list[int]:
        """Rows of existing nodes that edits might open to the pod, up to `each` for each set of failed rules."""
        for_control_plane = is_for_the_control_plane(pod)
        barred = self._cluster.nodes.taints.where(
            lambda taints: any(
                is_managed_taint(taint) and taint != CORDON and not (for_control_plane and is_role_label(taint.key))
                for taint in untolerated(taints, pod.spec.tolerations, hard=True)
            )
        )
        distance = self._label_distance(pod) - _tiebreak(self._cluster.usage.free(CPU))
        for failure in failed:
            gap = failure.rejection.gap
            distance += failure.nodes * (1 + (gap() if gap else 0))
        among, masks = self._healthy & ~barred & ~unsuitable, [failure.nodes for failure in failed]
        return self._nearest_of_each_kind(among, masks, distance, each)[:MOST_TARGETS]

    def to_copy(self, pod: Pod, failed: list[FailedFilter], largest: bool, unsuitable: Mask) -> list[str]:
        """Nodes to model a new one on, or "" if no worker is of the right kind.

        A new node is empty, so only failures that outlast eviction count.
        """
        size = _tiebreak(self._cluster.usage.allocatable(CPU))
        distance, masks = self._label_distance(pod) + (-size if largest else size), []
        for failure in failed:
            masks.append(failure.even_if_empty)
            distance += masks[-1]
            if failure.plugin.spans_nodes:
                masks.append(failure.nodes)
                distance += failure.nodes / 2
        nodes = self._cluster.nodes
        if rows := self._nearest_of_each_kind(self._workers & ~unsuitable, masks, distance, 1):
            return [nodes.names[row] for row in rows[:MOST_MODELS]]
        # Where every node is failing, a new one would probably fail too.
        return [""] if any(node and not is_failing(node) for node in nodes.objects) else []

    def _label_distance(self, pod: Pod) -> Reals:
        """For each node, how far its labels are from the pod's selectors. A similar spelling counts as nearer."""
        nodes = self._cluster.nodes
        distance = np.zeros(len(nodes))
        for wanted in requirements_of(pod):
            met = meeting(nodes, wanted)
            distance += ~met / 2
            if wanted.operator == "In" and wanted.values and not (met & nodes.present).any():
                label = nodes.label(wanted.key)
                alike = [
                    0 if has is None else max(similarity(one, has) for one in wanted.values) for has in label.values
                ]
                distance -= np.array(alike)[label.codes] / 2
                for key in () if label.given.any() else self._keys_like(wanted.key):
                    distance -= nodes.label(key).among(wanted.values) / 2
        return distance

    def _keys_like(self, wanted: str) -> list[str]:
        keys = {key for node in self._cluster.nodes.objects if node for key in node.labels}
        return closest(wanted, keys, TYPO_SIMILARITY, limit=3)

    def _nearest_of_each_kind(self, among: Mask, masks: list[Mask], distance: Reals, each: int) -> list[int]:
        rows = np.flatnonzero(among)
        rows = rows[np.argsort(distance[rows], kind="stable")]
        kinds = self._cluster.nodes.taints.codes[rows]
        for mask in masks:
            kinds = kinds * 3 + mask[rows]  # With an odd factor, overflow loses no earlier mask.
        chosen: list[int] = []
        for _ in range(each):
            firsts = np.sort(np.unique(kinds, return_index=True)[1])
            chosen += rows[firsts].tolist()
            rows, kinds = np.delete(rows, firsts), np.delete(kinds, firsts)
        return chosen


def _tiebreak(amounts: Column) -> Reals:
    """The amounts, scaled down so far that they decide only between equal distances."""
    return amounts / (int(np.abs(amounts).max(initial=0)) + 1) / 1e6
