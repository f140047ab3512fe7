"""Finds, for every node at once, a volume for each claim that waits for its first consumer."""

from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import meeting_all
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.volume_holds import VolumeChoice
from scheduler_core.objects.selectors import EVERYTHING, NodeSelector, Requirement, compile_selector
from scheduler_core.objects.storage import (
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler_core.plugins.volume_topology import reachable_from

NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Supply(NamedTuple):
    """How one claim would be met on each node."""

    claim: PersistentVolumeClaim
    volumes: list[PersistentVolume]
    picks: Rows  # An index into `volumes`, or -1 where one must be provisioned.
    unavailable: Mask
    no_capacity: Mask

    def choice(self, row: int) -> VolumeChoice:
        pick = int(self.picks[row])
        return VolumeChoice(self.claim, self.volumes[pick] if pick >= 0 else None)


def selected_node(claim: PersistentVolumeClaim, cluster: Cluster) -> str | None:
    """The node for which its volume is being provisioned already."""
    return cluster.volume_holds.node_of_claim.get(claim.uid, claim.metadata.annotations.selected_node)


def find_supplies(claims: list[PersistentVolumeClaim], cluster: Cluster) -> list[Supply]:
    """Small claims choose first, and each takes the smallest volume that will do."""
    nodes, supplies = cluster.nodes, []
    taken: dict[str, list[Rows]] = {}
    for claim in sorted(claims, key=lambda claim: (selected_node(claim, cluster) is None, claim.size)):
        volumes = _candidates(claim, cluster) if selected_node(claim, cluster) is None else []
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
        no_capacity = lacking & allowed & ~_with_capacity(claim, storage_class, cluster)
        supplies.append(Supply(claim, volumes, picks, lacking & ~allowed, no_capacity))
    return supplies


def _rows_in_reach(cluster: Cluster, volume: PersistentVolume) -> Rows:
    """Local volumes come by the thousand, and each reaches one node."""
    known: dict[NodeSelector | None, Rows] = cluster.nodes.memo("rows in reach", dict)
    if volume.spec.csi is None and volume.spec.in_tree_attachment:  # Its reach depends on more than nodes.
        return reachable_from(cluster, volume).nonzero()[0]
    if (rows := known.get(volume.required_nodes)) is None:
        rows = known[volume.required_nodes] = reachable_from(cluster, volume).nonzero()[0]
    return rows


def _candidates(claim: PersistentVolumeClaim, cluster: Cluster) -> list[PersistentVolume]:
    """The volume that is promised to the claim if there is one, or else the free ones from small to large."""
    wanted, held, free = claim.spec, cluster.volume_holds.claim_of_volume, []
    selector = compile_selector(wanted.selector) if wanted.selector else EVERYTHING
    class_name, size = claim.class_name, claim.size
    for volume in cluster.store[PersistentVolume].values():
        offered = volume.spec
        promised = volume.is_promised_to(claim) if offered.claim_ref else held.get(volume.name) == claim.uid
        if not promised and (offered.claim_ref or volume.name in held):
            continue
        if (
            volume.class_name != class_name
            or volume.size < size
            or volume.deleting
            or offered.volume_mode != wanted.volume_mode
            or (offered.volume_attributes_class_name or "") != (wanted.volume_attributes_class_name or "")
        ):
            continue
        if promised:
            return [volume]
        if (
            volume.status.phase == "Available"
            and selector.matches(volume.labels)
            and set(wanted.access_modes) <= set(offered.access_modes)
        ):
            free.append(volume)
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


def _with_capacity(claim: PersistentVolumeClaim, storage_class: StorageClass, cluster: Cluster) -> Mask:
    driver = cluster.store[CSIDriver].get(storage_class.provisioner)
    if not claim.size or driver is None or not driver.spec.storage_capacity:
        return cluster.nodes.present
    mask = cluster.nodes.none()
    for pool in cluster.store[CSIStorageCapacity].values():
        if pool.storage_class_name == storage_class.name and pool.largest_volume() >= claim.size:
            mask |= meeting_all(cluster.nodes, compile_selector(pool.node_topology).requirements)
    return mask
