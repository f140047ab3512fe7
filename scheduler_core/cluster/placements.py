"""The pods that hold room on nodes, and every count that follows from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from scheduler_core.cluster.attachments import Attachments
from scheduler_core.cluster.counts import Counts
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.pod_counts import Placement, PodCounts
from scheduler_core.cluster.store import Store
from scheduler_core.cluster.terms import PlacedTerms
from scheduler_core.cluster.usage import Usage
from scheduler_core.objects.disks import ExclusiveDisk
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import HostPort


class Placements:
    def __init__(self, nodes: NodeTable, store: Store) -> None:
        self.by_uid: dict[str, Placement] = {}
        self.by_row: dict[int, dict[str, Pod]] = defaultdict(dict)
        self.usage = Usage()
        self.pod_counts = PodCounts(nodes, self.by_uid)
        self.terms = PlacedTerms(nodes)
        self.attachments = Attachments(nodes, store)
        self.priorities: Counts[int] = Counts(nodes)
        self.ports: Counts[HostPort] = Counts(nodes)
        self.ports_on_any_address: Counts[tuple[str, int]] = Counts(nodes)
        self.claim_users: Counts[str] = Counts(nodes)
        self.disks: Counts[ExclusiveDisk] = Counts(nodes)

    def add(self, pod: Pod, row: int) -> None:
        self.swap(pod, row)
        self._count(pod, row, 1)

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

    @contextmanager
    def trial(self, extra: Iterable[Placement]) -> Iterator[None]:
        """Counts more pods for a moment."""
        added = list(extra)
        for placement in added:
            self.add(*placement)
        try:
            yield
        finally:
            for placement in added:
                self.remove(placement.pod.uid)

    def _count(self, pod: Pod, row: int, sign: int) -> None:
        shape, spec = pod.shape, pod.spec
        self.usage.add(row, shape, sign)
        self.pod_counts.add(pod, row, sign)
        self.priorities.add(spec.priority, row, sign)
        if spec.affinity.pod_affinity or spec.affinity.pod_anti_affinity:
            self.terms.add(pod, row, sign)
        for port in shape.host_ports:
            self.ports.add(port, row, sign)
            self.ports_on_any_address.add((port.protocol, port.number), row, sign)
        if spec.volumes:
            self.attachments.add(pod, row, sign)
            for use in pod.claims:
                if not use.ephemeral:
                    self.claim_users.add(use.key, row, sign)
            for volume in spec.volumes:
                for disk in volume.exclusive_disks:
                    self.disks.add(disk, row, sign)


def counts_alike(one: Pod, other: Pod) -> bool:
    if one.labels != other.labels or one.deleting != other.deleting:
        return False
    # A container that starts gives its pod another shape, though the pod requests what it did before.
    this, that = one.shape, other.shape
    return this is that or (
        this.spec == that.spec and this.requests == that.requests and this.scored_when_placed == that.scored_when_placed
    )
