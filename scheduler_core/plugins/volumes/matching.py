"""Finds, for every node at once, a volume for each claim that waits for its first consumer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask, Rows
from scheduler_core.cluster.cluster import Cluster, ClusterIndex
from scheduler_core.cluster.matching import meeting_all
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.base import Object
from scheduler_core.objects.selectors import EVERYTHING, NodeSelector, Requirement, compile_selector
from scheduler_core.objects.storage import (
    NO_PROVISIONER,
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler_core.plugins.volumes.topology import reachable_from


class Supply(NamedTuple):
    """How one claim would be met on each node."""

    claim: PersistentVolumeClaim
    volumes: list[PersistentVolume]
    picks: Rows  # An index into `volumes`, or -1 where one must be provisioned.
    unavailable: Mask
    no_capacity: Mask

    def volume_on(self, row: int) -> PersistentVolume | None:
        """None where a volume is to be provisioned."""
        pick = int(self.picks[row])
        return self.volumes[pick] if pick >= 0 else None


class VolumesByClaim(ClusterIndex):
    """The volumes by the key of the claim that each is promised to. The free ones are under "", by class."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._volumes: dict[tuple[str, str], dict[str, PersistentVolume]] = {}

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old, PersistentVolume):
            del self._volumes[self._key(old)][old.name]
            if not self._volumes[self._key(old)]:
                del self._volumes[self._key(old)]
        if isinstance(new, PersistentVolume):
            self._volumes.setdefault(self._key(new), {})[new.name] = new

    @staticmethod
    def _key(volume: PersistentVolume) -> tuple[str, str]:
        ref = volume.spec.claim_ref
        return f"{ref.namespace}/{ref.name}" if ref else "", volume.class_name

    def promised_to(self, claim: PersistentVolumeClaim) -> list[PersistentVolume]:
        named = self._volumes.get((claim.key, claim.class_name), {}).values()
        return [volume for volume in named if volume.is_promised_to(claim)]

    def free(self, class_name: str) -> Iterable[PersistentVolume]:
        return self._volumes.get(("", class_name), {}).values()


def find_supplies(claims: list[PersistentVolumeClaim], cluster: Cluster) -> list[Supply]:
    """Small claims choose first, and each takes the smallest volume that will do."""
    nodes, supplies = cluster.nodes, []
    taken: dict[str, list[Rows]] = {}
    for claim in sorted(claims, key=lambda claim: (claim.selected_node is None, claim.size)):
        volumes = _candidates(claim, cluster) if claim.selected_node is None else []
        picks = np.full(len(nodes), -1, np.intp)
        for index, volume in enumerate(volumes):
            rows = _rows_in_reach(cluster, volume)
            rows = rows[picks[rows] < 0]
            if len(rows) and volume.name in taken:
                rows = np.setdiff1d(rows, np.concatenate(taken[volume.name]))
            if len(rows):
                picks[rows] = index
                taken.setdefault(volume.name, []).append(rows)
        storage_class = cluster.store[StorageClass][claim.class_name]
        allowed = _provisionable(nodes, storage_class)
        lacking = picks < 0
        no_capacity = lacking & allowed & ~_with_capacity(claim, cluster)
        supplies.append(Supply(claim, volumes, picks, lacking & ~allowed, no_capacity))
    return supplies


def _rows_in_reach(cluster: Cluster, volume: PersistentVolume) -> Rows:
    """Cached as rows and not as masks, since a cluster can have thousands of local volumes with one node each."""
    known: dict[NodeSelector | None, Rows] = cluster.nodes.memo("rows in reach", dict)
    if volume.spec.csi is None and volume.spec.in_tree_attachment:  # Its nodes depend on CSINodes too.
        return reachable_from(cluster, volume).nonzero()[0]
    if (rows := known.get(volume.required_nodes)) is None:
        rows = known[volume.required_nodes] = reachable_from(cluster, volume).nonzero()[0]
    return rows


def _candidates(claim: PersistentVolumeClaim, cluster: Cluster) -> list[PersistentVolume]:
    """The volume that is promised to the claim if there is one, or else the free ones from small to large."""
    wanted, size, volumes = claim.spec, claim.size, cluster.index(VolumesByClaim)
    selector = compile_selector(wanted.selector) if wanted.selector else EVERYTHING

    def will_do(volume: PersistentVolume) -> bool:
        return (
            volume.size >= size
            and not volume.deleting
            and volume.spec.volume_mode == wanted.volume_mode
            and (volume.spec.volume_attributes_class_name or "") == (wanted.volume_attributes_class_name or "")
        )

    if promised := list(filter(will_do, volumes.promised_to(claim))):
        return promised[:1]
    free = (
        volume
        for volume in volumes.free(claim.class_name)
        if volume.status.phase == "Available"
        and will_do(volume)
        and selector.matches(volume.labels)
        and set(wanted.access_modes) <= set(volume.spec.access_modes)
    )
    return sorted(free, key=lambda volume: (volume.size, volume.name))


def _provisionable(nodes: NodeTable, storage_class: StorageClass) -> Mask:
    if storage_class.provisioner in ("", NO_PROVISIONER):
        return nodes.none()
    if not storage_class.allowed_topologies:
        return nodes.present
    mask = nodes.none()
    for term in storage_class.allowed_topologies:
        if labels := term.match_label_expressions:
            mask |= meeting_all(nodes, (Requirement(label.key, "In", label.values) for label in labels))
    return mask


def pools_with_room(claim: PersistentVolumeClaim, cluster: Cluster) -> Iterator[tuple[CSIStorageCapacity, Mask]] | None:
    """The pools in which the claim's volume could be made, with their nodes. None if the driver reports no capacity."""
    driver = cluster.store[CSIDriver].get(cluster.store[StorageClass][claim.class_name].provisioner)
    if not claim.size or driver is None or not driver.spec.storage_capacity:
        return None
    return (
        (pool, meeting_all(cluster.nodes, compile_selector(pool.node_topology).requirements))
        for pool in cluster.store[CSIStorageCapacity].values()
        if pool.storage_class_name == claim.class_name and pool.largest_volume() >= claim.size
    )


def _with_capacity(claim: PersistentVolumeClaim, cluster: Cluster) -> Mask:
    if (pools := pools_with_room(claim, cluster)) is None:
        return cluster.nodes.present
    mask = cluster.nodes.none()
    for _, nodes in pools:
        mask |= nodes
    return mask
