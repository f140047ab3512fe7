from collections.abc import Iterator

from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.disks import ExclusiveDisk
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.base import Filter, Rejection
from scheduler_core.plugins.claims import claims_of, missing_claim

IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)


class VolumeRestrictions(Filter):
    """Keeps two pods from a disk that they cannot share, and from one ReadWriteOncePod claim."""

    retry_on = Change.POD_REMOVED | Change.NODE_REMOVED | Change.STORAGE

    def spans_nodes(self, pod: Pod, cluster: Cluster) -> bool:
        return bool(_single_user_claims(pod, cluster))

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for use in pod.claims:
            if not use.ephemeral:
                yield from missing_claim(use, cluster)

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for volume in pod.spec.volumes:
            yield from (_disk_in_use(disk, cluster) for disk in volume.exclusive_disks)
        for key in _single_user_claims(pod, cluster):
            yield from _claim_in_use(key, cluster)


def _single_user_claims(pod: Pod, cluster: Cluster) -> list[str]:
    return [
        use.key
        for use, claim in claims_of(pod, cluster)
        if not use.ephemeral and "ReadWriteOncePod" in claim.spec.access_modes
    ]


def _disk_in_use(disk: ExclusiveDisk, cluster: Cluster) -> Rejection:
    users = cluster.placed.disks.column(disk._replace(shareable=False))
    if not disk.shareable:
        users = users + cluster.placed.disks.column(disk._replace(shareable=True))
    reason = "node(s) had no available disk"
    return Rejection(users > 0, reason, lambda row: f"another pod there mounts {disk.name}", eviction_helps=True)


def _claim_in_use(key: str, cluster: Cluster) -> Iterator[Rejection]:
    nodes = cluster.nodes
    if hosts := sorted(nodes.names[row] for row in cluster.placed.claim_users.by_row(key) if nodes.present[row]):
        yield Rejection(nodes.present, IN_USE, lambda row: f"a pod on {hosts[0]} uses {key}", eviction_helps=True)
