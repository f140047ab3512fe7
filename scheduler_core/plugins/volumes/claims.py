"""What the volume plugins share."""

from collections.abc import Iterator

from scheduler_core.cluster.changes import ObjectChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection, reject_pod
from scheduler_core.objects.pod import ClaimUse, Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.storage import PersistentVolumeClaim, StorageClass


class VolumeFilter(Filter):
    def concerns(self, shape: Shape) -> bool:
        return bool(shape.spec.volumes)


def claims_of(pod: Pod, cluster: Cluster) -> list[tuple[ClaimUse, PersistentVolumeClaim]]:
    """The pod's claims that exist."""
    if not pod.spec.volumes:
        return []
    claims = cluster.store[PersistentVolumeClaim]
    return [(use, claims[use.key]) for use in dict.fromkeys(pod.claims) if use.key in claims]


def missing_claim(use: ClaimUse, cluster: Cluster) -> Iterator[Rejection]:
    if use.key in cluster.store[PersistentVolumeClaim]:
        return
    if use.ephemeral:
        reason = f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{use.name}"'
    else:
        reason = f'persistentvolumeclaim "{use.name}" not found'
    yield reject_pod(
        cluster,
        reason,
        f"there is no claim {use.key}",
        (ObjectChange(PersistentVolumeClaim, use.key),),
        Code.CLAIM_MISSING,
    )


def waits_for_consumer(claim: PersistentVolumeClaim, cluster: Cluster) -> bool:
    """Whether the scheduler is to choose the claim's volume."""
    storage_class = cluster.store[StorageClass].get(claim.class_name)
    return not claim.spec.volume_name and storage_class is not None and storage_class.waits_for_consumer
