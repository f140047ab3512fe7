"""Every kind that the scheduler watches."""

from scheduler_core.objects import groups, storage
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod

KINDS: dict[str, type[Object]] = {
    kind.__name__: kind
    for kind in (
        Node,
        Pod,
        groups.Namespace,
        groups.Service,
        groups.ReplicationController,
        groups.ReplicaSet,
        groups.StatefulSet,
        groups.PodDisruptionBudget,
        storage.PersistentVolumeClaim,
        storage.PersistentVolume,
        storage.StorageClass,
        storage.CSINode,
        storage.CSIDriver,
        storage.CSIStorageCapacity,
        storage.VolumeAttachment,
    )
}
