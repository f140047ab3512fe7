from collections.abc import Iterator

import numpy as np

from scheduler_core.cluster.changes import ChangeKind, PodChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.measures import Holding
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import Sliced
from scheduler_core.framework.codes import Code
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import (
    CSIDriver,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from scheduler_core.plugins.volumes.attachments import Attachments
from scheduler_core.plugins.volumes.claims import VolumeFilter


class MountedVolumes(PodIndex[None]):
    @staticmethod
    def keys_of(pod: Pod) -> list[None]:
        return [None] * len(pod.spec.volumes)


VOLUMES = Holding.any_of(MountedVolumes, [None])


class NodeVolumeLimits(VolumeFilter):
    """Keeps a pod off nodes that cannot attach as many more volumes as it needs, or that lack their driver."""

    retry_on = (ChangeKind.POD_REMOVED,)
    reads = (CSIDriver, CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeAttachment)
    indexes = (Attachments, MountedVolumes)

    def prepare(self, pod: Pod, cluster: Cluster) -> Sliced[None] | None:
        return cluster.index(Attachments).refresh()

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        attachments = cluster.index(Attachments).current()
        needed = attachments.needed_by(pod)
        drivers = sorted({attachment.driver for attachment in needed})
        for driver in drivers:
            if (known := cluster.store[CSIDriver].get(driver)) and known.spec.prevent_pod_scheduling_if_missing:
                yield self._not_installed(driver, attachments)
        for driver in drivers:
            if driver in attachments.slots:
                yield self._over_limit(
                    driver, {each.handle for each in needed if each.driver == driver}, cluster, infos
                )

    def _not_installed(self, driver: str, attachments: Attachments) -> Rejection:
        return Rejection(
            attachments.installed.column(driver) == 0,
            f"{driver} CSI driver is not installed on the node",
            lambda row: f"its CSINode does not list {driver}, whose CSIDriver has preventPodSchedulingIfMissing",
            eviction_helps=True,  # As in kube-scheduler, whose message then says that no victim helps.
            retry_on=self.reads,
            code=Code.DRIVER_MISSING,
        )

    def _over_limit(self, driver: str, handles: set[str], cluster: Cluster, infos: NodeInfos) -> Rejection:
        attachments = cluster.index(Attachments)
        new = np.full(len(cluster.nodes), len(handles))
        for handle in handles:
            # A volume that is still attached, with no pod using it, counts twice in kube-scheduler.
            new[list(attachments.in_use.by_row((driver, handle)))] -= 1
        attached, limit = attachments.per_driver.column(driver).copy(), attachments.slots.column(driver) - 1
        if (change := infos.count(VOLUMES).change) is not None:
            # Pods can share a volume, so a node whose pods differ is counted afresh, where that could decide anything.
            promised = VOLUMES.by_node(infos.nominated) if infos.nominated else 0
            near_limit = (limit >= 0) & (attached + promised + len(handles) > limit)
            for row in (near_limit & ((change != 0) | (promised > 0))).nonzero()[0].tolist():
                in_use, all_attached = attachments.volumes_of(row, infos.pods_on(row))
                new[row] = sum((driver, handle) not in in_use for handle in handles)
                attached[row] = sum(each == driver for each, _ in all_attached)
        return Rejection(
            (new > 0) & (limit >= 0) & (attached + new > limit),
            "node(s) exceed max volume count",
            lambda row: f"needs {new[row]} more of {driver}, and {attached[row]} of {limit[row]} are attached",
            eviction_helps=True,
            # A pod that arrives with the same volume spares this one a slot.
            retry_on=(*self.reads, *(PodChange(kind, VOLUMES) for kind in (ChangeKind.POD_ADDED, *self.retry_on))),
            code=Code.VOLUME_LIMIT,
        )
