"""The volumes attached to each node, as CSI drivers' limits count them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Self, TypeVar

from scheduler_core.cluster.cluster import Cluster, ClusterIndex
from scheduler_core.cluster.counts import Counts
from scheduler_core.cluster.slices import SLICE, Sliced, finish
from scheduler_core.objects.base import Object
from scheduler_core.objects.disks import MIGRATED_DRIVERS, Attachment
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)

T = TypeVar("T", bound=Object)
VolumeId = tuple[str, str]  # A driver, and its name for a volume.


class _NodeVolumes(NamedTuple):
    in_use: set[VolumeId]  # By the node's pods.
    attached: set[VolumeId]  # Those, and the ones that are not detached yet.
    limits: dict[str, int]
    migrated: set[str]
    drivers: set[str]


_NOTHING = _NodeVolumes(set(), set(), {}, set(), set())


class Attachments(ClusterIndex):
    """A node's count depends on claims, volumes and classes, so it is made again when one that it read changes."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        nodes = self._nodes = cluster.nodes
        self._store = cluster.store
        self._reported: dict[str, dict[str, VolumeAttachment]] = defaultdict(dict)
        self._readers: dict[tuple[type[Object], str], set[int]] = defaultdict(set)
        self._read_for: dict[int, set[tuple[type[Object], str]]] = defaultdict(set)
        self._stale_rows: set[int] = set()
        self._counted: dict[int, _NodeVolumes] = {}
        self.in_use: Counts[VolumeId] = Counts(nodes)
        self.per_driver: Counts[str] = Counts(nodes)
        self.slots: Counts[str] = Counts(nodes)  # One more than the limit, so that 0 can mean that there is none.
        self.migrated: Counts[str] = Counts(nodes)  # In-tree plugins that the node has handed to a CSI driver.
        self.installed: Counts[str] = Counts(nodes)  # The drivers that each node's CSINode lists.

    def pod_changed(self, pod: Pod, row: int, sign: int) -> None:
        if pod.spec.volumes:
            self._stale_rows.add(row)

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        if old is None or new is None:
            self._stale_rows.add(row)

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        for obj in filter(None, (old, new)):
            self._stale_rows |= self._readers.get((type(obj), obj.key), set())
            if isinstance(obj, VolumeAttachment):
                node = obj.spec.node_name
                self._reported[node].pop(obj.name, None)
                if obj is new:
                    self._reported[node][obj.name] = obj
                elif not self._reported[node]:
                    del self._reported[node]
                self._mark_stale(node)
            elif isinstance(obj, CSINode):
                self._mark_stale(obj.name)

    def _mark_stale(self, node: str) -> None:
        if (row := self._nodes.row_of.get(node)) is not None:
            self._stale_rows.add(row)

    def needed_by(self, pod: Pod, row: int | None = None) -> set[Attachment]:
        needed = {volume.in_tree_attachment for volume in pod.spec.volumes}
        for use in pod.claims:
            if (claim := self._read(PersistentVolumeClaim, use.key, row)) is None:
                continue
            if volume := self._read(PersistentVolume, claim.spec.volume_name, row):
                needed.add(volume.attachment)
            elif storage_class := self._read(StorageClass, claim.class_name, row):
                driver = MIGRATED_DRIVERS.get(storage_class.provisioner, storage_class.provisioner)
                needed.add(Attachment(driver, f"claim {claim.key}"))
        return {attachment for attachment in needed if attachment}

    def current(self) -> Self:
        if self._stale_rows:
            finish(self.refresh())
        return self

    def refresh(self) -> Sliced[None]:
        work = 0
        while self._stale_rows:
            row = self._stale_rows.pop()
            self._tally(row, -1)
            for key in self._read_for.pop(row, ()):
                self._readers[key].discard(row)
                if not self._readers[key]:
                    del self._readers[key]
            self._counted[row] = self._count_node(row)
            self._tally(row, 1)
            work += 10 + 10 * len(self._counted[row].attached)
            if work >= SLICE:
                yield work
                work = 0

    def _count_node(self, row: int) -> _NodeVolumes:
        name = self._nodes.names[row]
        if not self._nodes.present[row] or (csi_node := self._store[CSINode].get(name)) is None:
            return _NOTHING
        limits = {
            driver.name: driver.allocatable.count
            for driver in csi_node.spec.drivers or ()
            if driver.allocatable and driver.allocatable.count is not None
        }
        in_use, attached = self.volumes_of(row, self.cluster.placed.by_row[row].values())
        migrated = set(csi_node.metadata.annotations.migrated_plugins.split(","))
        return _NodeVolumes(in_use, attached, limits, migrated, {driver.name for driver in csi_node.spec.drivers or ()})

    def volumes_of(self, row: int, pods: Iterable[Pod]) -> tuple[set[VolumeId], set[VolumeId]]:
        """The volumes that these pods use, and those together with the ones that the node has not detached yet."""
        in_use = {(each.driver, each.handle) for pod in pods if pod.spec.volumes for each in self.needed_by(pod, row)}
        attached = set(in_use)
        for reported in self._reported.get(self._nodes.names[row], {}).values():
            volume = self._read(PersistentVolume, reported.spec.source.persistent_volume_name, row)
            if volume and volume.spec.csi and reported.spec.attacher:
                attached.add((reported.spec.attacher, volume.spec.csi.volume_handle))
        return in_use, attached

    def _tally(self, row: int, sign: int) -> None:
        volumes = self._counted.get(row, _NOTHING)
        for volume in volumes.in_use:
            self.in_use.add(volume, row, sign)
        for driver, _ in volumes.attached:
            self.per_driver.add(driver, row, sign)
        for driver, limit in volumes.limits.items():
            self.slots.add(driver, row, sign * (max(limit, 0) + 1))
        for plugin in volumes.migrated:
            self.migrated.add(plugin, row, sign)
        for driver in volumes.drivers:
            self.installed.add(driver, row, sign)

    def _read(self, kind: type[T], key: str, row: int | None) -> T | None:
        if row is not None and key:
            self._readers[kind, key].add(row)
            self._read_for[row].add((kind, key))
        return self._store[kind].get(key)
