from collections.abc import Iterator

from scheduler_core.cluster.changes import ChangeKind, ObjectChange, PodChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.measures import Holding
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.codes import Code
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.disks import ExclusiveDisk
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.plugins.volumes.claims import VolumeFilter, claims_of, missing_claim

IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)
OLDER_IN_USE = "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"


class VolumeUsers(PodIndex[ExclusiveDisk | str]):
    """By in-tree disk, and by the key of a claim."""

    @staticmethod
    def keys_of(pod: Pod) -> list[ExclusiveDisk | str]:
        if not pod.spec.volumes:
            return []
        disks = (disk for volume in pod.spec.volumes for disk in volume.exclusive_disks)
        return [*disks, *(use.key for use in pod.claims if not use.ephemeral)]


class VolumeRestrictions(VolumeFilter):
    """Keeps two pods from a disk that they cannot share, and from one ReadWriteOncePod claim."""

    retry_on = (ChangeKind.POD_REMOVED, ChangeKind.NODE_REMOVED)
    spans_nodes = True
    reads = (PersistentVolumeClaim,)
    indexes = (VolumeUsers,)

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for use in pod.claims:
            if not use.ephemeral:
                yield from missing_claim(use, cluster)

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        for volume in pod.spec.volumes:
            yield from (_disk_in_use(disk, infos) for disk in volume.exclusive_disks)
        for use, claim in claims_of(pod, cluster):
            if not use.ephemeral and "ReadWriteOncePod" in claim.spec.access_modes:
                yield _claim_in_use(use.key, cluster, infos)


def _disk_in_use(disk: ExclusiveDisk, infos: NodeInfos) -> Rejection:
    users = Holding.any_of(VolumeUsers, {disk._replace(shareable=False), disk._replace(shareable=not disk.shareable)})
    return Rejection(
        infos.count(users).on_node > 0,
        "node(s) had no available disk",
        lambda row: f"another pod there mounts {disk.name}",
        eviction_helps=True,
        retry_on=(PodChange(ChangeKind.POD_REMOVED, users),),
        code=Code.DISK_IN_USE,
    )


def _claim_in_use(key: str, cluster: Cluster, infos: NodeInfos) -> Rejection:
    nodes, users = cluster.nodes, Holding.any_of(VolumeUsers, [key])
    placed, change = infos.count(users)
    hosts = (placed * nodes.present).nonzero()[0].tolist()
    anywhere = int(placed[hosts].sum()) + (0 if change is None else change)
    return Rejection(
        nodes.present & (anywhere > 0),
        IN_USE,
        lambda row: f"a pod on {min(nodes.names[host] for host in hosts or [row])} uses {key}",
        eviction_helps=True,
        retry_on=(PodChange(ChangeKind.POD_REMOVED, users), ObjectChange(PersistentVolumeClaim, key)),
        code=Code.CLAIM_IN_USE,
        older_reason=None if cluster.release.rewords_claim_in_use else lambda row: OLDER_IN_USE,
    )
