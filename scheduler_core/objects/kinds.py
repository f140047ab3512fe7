"""The registry of the kinds that Berth reads.

Kinds go by API group and name, since names repeat across groups: three APIs have a PodGroup. The kinds below are always
registered. A plugin adds its own by listing them in `reads`.
"""

from collections.abc import Iterator

from scheduler_core.objects import admission, devices, groups, storage, workloads
from scheduler_core.objects.base import GroupKind, Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod


class KindRegistry:
    def __init__(self, *kinds: type[Object]) -> None:
        self._kinds: dict[GroupKind, type[Object]] = {}
        self.register(*kinds)

    def register(self, *kinds: type[Object]) -> None:
        for kind in kinds:
            if self._kinds.setdefault(kind.group_kind(), kind) is not kind:
                raise ValueError(f"Two classes decode the kind {kind.group_kind()}")

    def find(self, api_version: str, kind: str) -> type[Object] | None:
        """The class that decodes a manifest with this `apiVersion` and `kind`, in whichever version of its group."""
        return self._kinds.get(GroupKind.of(api_version, kind))

    def __iter__(self) -> Iterator[type[Object]]:
        return iter(self._kinds.values())

    def __len__(self) -> int:
        return len(self._kinds)


KINDS = KindRegistry(
    Node,
    Pod,
    groups.Namespace,
    groups.Service,
    workloads.ReplicationController,
    workloads.ReplicaSet,
    workloads.StatefulSet,
    groups.PodDisruptionBudget,
    storage.PersistentVolumeClaim,
    storage.PersistentVolume,
    storage.StorageClass,
    storage.CSINode,
    storage.CSIDriver,
    storage.CSIStorageCapacity,
    storage.VolumeAttachment,
    devices.DeviceClass,
    devices.DeviceTaintRule,
    devices.ResourceClaim,
    devices.ResourceClaimTemplate,
    devices.ResourceSlice,
    # Scheduling needs none of the rest. Forecasts, fixes and explanations of workloads do.
    workloads.Deployment,
    workloads.DaemonSet,
    workloads.Job,
    workloads.CronJob,
    admission.PriorityClass,
    admission.RuntimeClass,
    admission.ServiceAccount,
    admission.LimitRange,
    admission.ResourceQuota,
)
