"""The volumes attached to each node, as CSI drivers' limits count them."""

from collections import defaultdict
from typing import NamedTuple, TypeVar

from scheduler_core.cluster.counts import Counts
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.store import Store
from scheduler_core.objects.base import Object
from scheduler_core.objects.disks import MIGRATED_DRIVERS, Attachment
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)

T = TypeVar("T", bound=Object)
Handle = tuple[str, str]  # A driver, and its name for a volume.


class _Survey(NamedTuple):
    in_use: set[Handle]  # By the node's pods.
    attached: set[Handle]  # Those, and the ones that are not detached yet.
    limits: dict[str, int]
    migrated: set[str]


_NOTHING = _Survey(set(), set(), {}, set())


class Attachments:
    """A row depends on claims, volumes and classes. It notes which it read, and is counted again when one changes."""

    def __init__(self, nodes: NodeTable, store: Store) -> None:
        self._nodes = nodes
        self._store = store
        self._pods: dict[str, dict[str, Pod]] = defaultdict(dict)
        self._reported: dict[str, dict[str, VolumeAttachment]] = defaultdict(dict)
        self._readers: dict[tuple[type[Object], str], set[int]] = defaultdict(set)
        self._read_for: dict[int, set[tuple[type[Object], str]]] = defaultdict(set)
        self._stale_rows: set[int] = set()
        self._counted: dict[int, _Survey] = {}
        self.in_use: Counts[Handle] = Counts(nodes)
        self.per_driver: Counts[str] = Counts(nodes)
        self.slots: Counts[str] = Counts(nodes)  # One more than the limit, so that 0 can mean that there is none.
        self.migrated: Counts[str] = Counts(nodes)  # In-tree plugins that the node has handed to a CSI driver.

    def add(self, pod: Pod, row: int, sign: int) -> None:
        _file(self._pods, self._nodes.names[row], pod.uid, pod if sign > 0 else None)
        self._stale_rows.add(row)

    def update(self, obj: Object, exists: bool) -> None:
        self._stale_rows |= self._readers.get((type(obj), obj.key), set())
        if isinstance(obj, VolumeAttachment):
            _file(self._reported, obj.spec.node_name, obj.name, obj if exists else None)
            self.node_changed(obj.spec.node_name)
        elif isinstance(obj, CSINode):
            self.node_changed(obj.name)

    def node_changed(self, name: str) -> None:
        if (row := self._nodes.row_of.get(name)) is not None:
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

    def refresh(self) -> None:
        while self._stale_rows:
            row = self._stale_rows.pop()
            self._tally(row, -1)
            for key in self._read_for.pop(row, ()):
                self._readers[key].discard(row)
                if not self._readers[key]:
                    del self._readers[key]
            self._counted[row] = self._survey(row)
            self._tally(row, 1)

    def _survey(self, row: int) -> _Survey:
        name = self._nodes.names[row]
        if (csi_node := self._store[CSINode].get(name)) is None:
            return _NOTHING
        limits = {
            driver.name: driver.allocatable.count
            for driver in csi_node.spec.drivers or ()
            if driver.allocatable and driver.allocatable.count is not None
        }
        pods = self._pods.get(name, {}).values()
        in_use = {(needed.driver, needed.handle) for pod in pods for needed in self.needed_by(pod, row)}
        attached = set(in_use)
        for reported in self._reported.get(name, {}).values():
            volume = self._read(PersistentVolume, reported.spec.source.persistent_volume_name, row)
            if volume and volume.spec.csi and reported.spec.attacher:
                attached.add((reported.spec.attacher, volume.spec.csi.volume_handle))
        return _Survey(in_use, attached, limits, set(csi_node.metadata.annotations.migrated_plugins.split(",")))

    def _tally(self, row: int, sign: int) -> None:
        survey = self._counted.get(row, _NOTHING)
        for volume in survey.in_use:
            self.in_use.add(volume, row, sign)
        for driver, _ in survey.attached:
            self.per_driver.add(driver, row, sign)
        for driver, limit in survey.limits.items():
            self.slots.add(driver, row, sign * (max(limit, 0) + 1))
        for plugin in survey.migrated:
            self.migrated.add(plugin, row, sign)

    def _read(self, kind: type[T], key: str, row: int | None) -> T | None:
        if row is not None and key:
            self._readers[kind, key].add(row)
            self._read_for[row].add((kind, key))
        return self._store[kind].get(key)


def _file(shelves: dict[str, dict[str, T]], node: str, key: str, obj: T | None) -> None:
    if obj is not None:
        shelves[node][key] = obj
        return
    shelves[node].pop(key, None)
    if not shelves[node]:
        del shelves[node]
