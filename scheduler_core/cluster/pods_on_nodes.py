"""A set of pods with their nodes, and every count that follows from them."""

from collections import defaultdict
from typing import Any, TypeVar

from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.pod_counts import Placement, PodCounts
from scheduler_core.cluster.usage import Usage
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape

T = TypeVar("T", bound=PodIndex[Any])


class PodsOnNodes:
    """A cluster has one of these for the pods that hold room, and others for nominated pods. Only it changes them."""

    def __init__(self, nodes: NodeTable) -> None:
        self.nodes = nodes
        self.by_uid: dict[str, Placement] = {}
        self.by_row: dict[int, dict[str, Pod]] = defaultdict(dict)
        self.usage = Usage(len(nodes))
        self.pod_counts = PodCounts(nodes, self.by_uid)
        self._indexes: dict[type[PodIndex[Any]], Any] = {}

    def index(self, kind: type[T]) -> T:
        """The index is built on first use, and kept current from then on."""
        index: T | None = self._indexes.get(kind)
        if index is None:
            index = self._indexes[kind] = kind(self.nodes)
            for pod, row in self.by_uid.values():
                index.count_pod(pod, row, 1)
        return index

    def add(self, pod: Pod, row: int) -> None:
        self.swap(pod, row)
        self._count(pod, row, 1)

    def add_all(self, placements: dict[str, Placement]) -> None:
        """As `add` for each, by UID, and quicker. There must be no index yet."""
        assert not self._indexes
        self.by_uid |= placements
        rows_by_shape: dict[Shape, list[int]] = defaultdict(list)
        for uid, (pod, row) in placements.items():
            self.by_row[row][uid] = pod
            rows_by_shape[pod.shape].append(row)
            self.pod_counts.add(pod, row, 1)
        for shape, rows in rows_by_shape.items():
            self.usage.add_replicas(rows, shape)

    def remove(self, uid: str) -> Placement:
        placement = self.by_uid.pop(uid)
        del self.by_row[placement.row][uid]
        self._count(*placement, -1)
        return placement

    def swap(self, pod: Pod, row: int) -> None:
        """Takes a newer version of a pod that counts the same."""
        uid = pod.uid
        self.by_uid[uid] = Placement(pod, row)
        self.by_row[row][uid] = pod

    def grow(self) -> None:
        self.usage.grow(len(self.nodes))
        self.pod_counts.grow()

    def _count(self, pod: Pod, row: int, sign: int) -> None:
        self.usage.add(row, pod.shape, sign)
        self.pod_counts.add(pod, row, sign)
        for index in self._indexes.values():
            index.count_pod(pod, row, sign)


def counts_alike(one: Pod, other: Pod) -> bool:
    if one.labels != other.labels or one.deleting != other.deleting:
        return False
    # A container that starts gives its pod another shape, though the pod requests what it did before.
    this, that = one.shape, other.shape
    return this is that or (
        this.spec == that.spec and this.requests == that.requests and this.scored_when_placed == that.scored_when_placed
    )
