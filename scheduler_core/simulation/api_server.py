"""Writes as a client makes them: with admission, `kubectl apply`'s merging, and graceful deletion."""

from collections.abc import Collection
from itertools import count
from random import Random
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.objects.base import Condition, Meta, Object, find_condition
from scheduler_core.objects.groups import NAME_LABEL, Namespace
from scheduler_core.objects.node import Node, NodeSpec
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodStatus
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from scheduler_core.objects.workloads import Deployment, Job, ReplicaSet, Replicated, RollsOut, Workload, WorkloadRef
from scheduler_core.simulation.admission.admission import Admission
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.templates import restarted
from scheduler_core.simulation.world import World

T = TypeVar("T", bound=Object)

# The reasons of a pod's DisruptionTarget condition.
PREEMPTED, EVICTED = "PreemptionByScheduler", "EvictionByEvictionAPI"
TAINTED, NODE_GONE = "DeletionByTaintManager", "DeletionByPodGC"

_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes leaves out vowels, so that no suffix spells a word.


def disruption_of(pod: Pod) -> str:
    """Why the pod is being deleted, if something other than its owner is the cause."""
    condition = find_condition(pod.status.conditions, "DisruptionTarget")
    return condition.reason if pod.deleting and condition and condition.status == "True" else ""


class ApiServer:
    def __init__(self, world: World, listed: Collection[str]) -> None:
        self.world = world
        self.admission = Admission(world, listed)
        self._random = Random(0)  # Seeded, so that the same input gives the same forecast.
        self._uids = count(1)

    def generate_name(self, prefix: str, kind: type[Object] = Pod, namespace: str = "") -> str:
        while True:
            name = f"{prefix}-{''.join(self._random.choices(_LETTERS, k=5))}"
            if not self.world.get(kind, f"{namespace}/{name}" if kind.namespaced else name):
                return name

    def create(self, obj: T) -> T:
        """Returns the object as stored. Raises Forbidden."""
        if self.world.get(type(obj), obj.key):
            raise Forbidden(f'{obj.plural} "{obj.name}" already exists')
        uid, now = f"simulated-{next(self._uids)}", self.world.now
        meta = replace(obj.metadata, uid=uid, resource_version="", creation_timestamp=now, deletion_timestamp=None)
        stored = self.admission.admit(replace(obj, metadata=meta))
        if obj.namespaced:
            self.imply_namespace(obj.namespace)
        self.world.put(stored)
        return stored

    def imply_namespace(self, name: str) -> None:
        """A namespace that holds an object exists, and selectors can find it by its name."""
        if not self.world.get(Namespace, name):
            self.world.put(Namespace(metadata=Meta(name=name, labels={NAME_LABEL: name})))

    def apply(self, obj: T) -> T:
        """Creates or updates, as `kubectl apply` does. Raises Forbidden."""
        if (old := self.world.get(type(obj), obj.key)) is None:
            if isinstance(obj, Pod | Job):  # The manifest may have been exported from a cluster, with its status.
                return self.create(replace(obj, status=type(obj.status)()))
            return self.create(obj)
        merged = self._merge(old, obj)
        self.admission.admit(merged, old)
        if isinstance(old, Pod):  # Whatever may change in its spec is nothing to a scheduler.
            merged = replace(old, metadata=merged.metadata)
        self.world.put(merged)
        return merged

    def _merge(self, old: T, new: T) -> T:
        """Keeps what others have written and the manifest does not mention."""
        meta = replace(old.metadata, labels=old.labels | new.labels)
        if not isinstance(old, PersistentVolume | PersistentVolumeClaim):
            meta.annotations = new.metadata.annotations
        new = replace(new, metadata=meta)
        if hasattr(old, "status") and not (isinstance(new, Node) and new.status.allocatable):
            new = replace(new, status=old.status)
        if isinstance(old, Node) and isinstance(new, Node) and new.spec == NodeSpec():
            new = replace(new, spec=old.spec)
        if isinstance(old, Replicated) and isinstance(new, Replicated) and new.spec.replicas is None:
            new = replace(new, spec=replace(new.spec, replicas=old.spec.replicas))
        if isinstance(old, RollsOut) and isinstance(new, RollsOut):
            stamps = (each.spec.template.metadata.annotations.restarted_at for each in (new, old))
            new = restarted(new, next(filter(None, stamps), None))
        if isinstance(old, Deployment) and isinstance(new, Deployment) and old.spec.paused:
            new = replace(new, spec=replace(new.spec, paused=True))
        if isinstance(old, PersistentVolume) and isinstance(new, PersistentVolume):
            new = replace(new, spec=replace(new.spec, claim_ref=old.spec.claim_ref or new.spec.claim_ref))
        if isinstance(old, PersistentVolumeClaim) and isinstance(new, PersistentVolumeClaim):
            self._check_resize(old, new)
            given = new.spec.storage_class_name
            class_name = old.class_name if given is None else given
            new = replace(new, spec=replace(new.spec, volume_name=old.spec.volume_name, storage_class_name=class_name))
        return new

    def _check_resize(self, old: PersistentVolumeClaim, new: PersistentVolumeClaim) -> None:
        storage_class = self.world.get(StorageClass, old.class_name)
        if new.size < old.size:
            raise Forbidden("a claim cannot be made smaller")
        if new.size > old.size and storage_class and not storage_class.allow_volume_expansion:
            raise Forbidden(f"the StorageClass {storage_class.name} does not allow volume expansion")

    def delete(self, obj: Object, disruption: str = "") -> None:
        """A pod on a node holds its room until its kubelet has stopped it. A workload takes along what it owns."""
        if (current := self.world.current(obj)) is None:
            return
        if not isinstance(current, Pod):
            self.world.delete(current)
            for kind in (ReplicaSet, Job, Pod) if isinstance(current, Workload) else ():
                for owned in self.world.owned_by(WorkloadRef.of(current), kind):
                    self.delete(owned)
        elif not current.spec.node_name or current.finished:
            self.world.delete(current)
        elif not current.deleting:
            status = current.status
            if disruption:
                status = self.with_condition(status, "DisruptionTarget", "True", reason=disruption)
            meta = replace(current.metadata, deletion_timestamp=self.world.now)
            self.world.put(current.with_status(status, meta))

    def with_condition(
        self, status: PodStatus, kind: str, value: str, reason: str = "", message: str = ""
    ) -> PodStatus:
        before = find_condition(status.conditions, kind)
        since = before.last_transition_time if before and before.status == value else self.world.now
        condition = Condition(type=kind, status=value, reason=reason, message=message, last_transition_time=since)
        return replace(status, conditions=(*[other for other in status.conditions if other is not before], condition))
