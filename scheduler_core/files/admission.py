"""Turns manifests into the pods and claims that a cluster would hold.

An object with a UID has been through an API server. It gets only the defaults that cannot differ a second time.
"""

from collections import defaultdict
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from scheduler_core.files import pod_defaults
from scheduler_core.files.manifests import PodManifest
from scheduler_core.objects.admission import LimitRange, PriorityClass, RuntimeClass
from scheduler_core.objects.base import Meta, Object, OwnerReference
from scheduler_core.objects.pod import SYSTEM_CRITICAL_PRIORITY, Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.quantity import ResourceList
from scheduler_core.objects.storage import ClaimTemplate, PersistentVolumeClaim, Phase, StorageClass, StorageMeta

_SYSTEM_CLASSES = (
    PriorityClass(metadata=Meta(name="system-cluster-critical"), value=SYSTEM_CRITICAL_PRIORITY),
    PriorityClass(metadata=Meta(name="system-node-critical"), value=SYSTEM_CRITICAL_PRIORITY + 1000),
)
_SPECS_KEPT = 4096


class Admission:
    def __init__(self, objects: Iterable[Object]) -> None:
        """`objects` is what the cluster holds. Its pods stand in for priority classes that are not among them."""
        self.unknown: set[tuple[str, str]] = set()  # The kind and name of each class that a pod named in vain.
        self._priorities = {one.name: one for one in _SYSTEM_CLASSES}
        self._runtimes: dict[str, RuntimeClass] = {}
        self._default_requests: dict[str, ResourceList] = defaultdict(dict)
        self._claims: set[str] = set()
        self._stored: dict[bytes, PodSpec] = {}
        default_classes = []
        for obj in objects:
            match obj:
                case Pod():
                    self._learn_priority(obj.spec)
                case PriorityClass():
                    self._priorities[obj.name] = obj
                case RuntimeClass():
                    self._runtimes[obj.name] = obj
                case LimitRange():
                    for limit in (limit for limit in obj.spec.limits if limit.type == "Container"):
                        own = limit.min | limit.max | limit.default | limit.default_request
                        self._default_requests[obj.namespace] = own | self._default_requests[obj.namespace]
                case PersistentVolumeClaim():
                    self._claims.add(obj.key)
                case StorageClass(is_default=True):
                    default_classes.append((-obj.created, obj.name))
        self._default_storage_class = min(default_classes)[1] if default_classes else None
        defaults = [one for one in self._priorities.values() if one.global_default]
        self._default_priority = min(defaults, key=lambda one: one.value, default=None)

    def pod(self, manifest: PodManifest) -> Pod:
        """Raises ValueError for a bad quantity."""
        meta, spec = manifest.metadata, manifest.spec
        # Without its node and its token volume, a pod's spec is its replicas' too, and is worked on once for all.
        volumes = tuple(volume for volume in spec.volumes if volume.bears_on_scheduling or volume.empty_dir)
        shared = replace(spec, node_name="", volumes=volumes)
        labels = meta.labels if spec.affinity.pod_affinity or spec.affinity.pod_anti_affinity else {}
        key = msgspec.json.encode((shared, None if meta.uid else (meta.namespace, labels)))
        if (stored := self._stored.get(key)) is None:
            if len(self._stored) >= _SPECS_KEPT:
                self._stored.clear()
            stored = self._stored[key] = self._store(shared, meta)
        return Pod(metadata=meta, spec=replace(stored, node_name=spec.node_name), status=manifest.status)

    def _store(self, spec: PodSpec, meta: Meta) -> PodSpec:
        new = not meta.uid
        spec = pod_defaults.with_requests_and_ports(spec, self._default_requests[meta.namespace] if new else {})
        if spec.priority:
            self._learn_priority(spec)
        elif new or spec.priority_class_name in self._priorities:
            self._set_priority(spec)
        if new:
            self._set_runtime(spec)
            spec.tolerations = pod_defaults.with_default_tolerations(spec.tolerations)
            spec.affinity = pod_defaults.with_label_keys(spec.affinity, meta.labels)
        return spec

    def claim(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        meta, spec = claim.metadata, claim.spec
        if meta.uid:
            return claim
        if spec.volume_name:  # The volume controller would complete the bond at once.
            meta = replace(meta, annotations=replace(meta.annotations, bind_completed="yes"))
            return replace(claim, metadata=meta, status=claim.status if claim.status.phase else Phase(phase="Bound"))
        if spec.storage_class_name is None and meta.annotations.storage_class is None:
            return replace(claim, spec=replace(spec, storage_class_name=self._default_storage_class))
        return claim

    def claim_from(
        self, template: ClaimTemplate, name: str, namespace: str, owners: tuple[OwnerReference, ...] = ()
    ) -> list[PersistentVolumeClaim]:
        """What a controller would make of a template: nothing, if the claim exists."""
        meta = StorageMeta(
            name=name, namespace=namespace, owner_references=owners, annotations=template.metadata.annotations
        )
        claim = PersistentVolumeClaim(metadata=meta, spec=template.spec)
        return [] if claim.key in self._claims else [self.claim(claim)]

    def ephemeral_claims(self, pod: Pod, spec: PodSpec) -> list[PersistentVolumeClaim]:
        claims = []
        for volume in spec.volumes:
            if volume.ephemeral and (template := volume.ephemeral.volume_claim_template):
                owner = OwnerReference(kind="Pod", name=pod.name, uid=pod.metadata.uid, controller=True)
                claims += self.claim_from(template, f"{pod.name}-{volume.name}", pod.namespace, (owner,))
        return claims

    def _learn_priority(self, spec: PodSpec) -> None:
        if (name := spec.priority_class_name) and name not in self._priorities:
            self._stored.clear()
            self.unknown.discard(("PriorityClass", name))
            self._priorities[name] = PriorityClass(
                metadata=Meta(name=name), value=spec.priority, preemption_policy=spec.preemption_policy
            )

    def _set_priority(self, spec: PodSpec) -> None:
        name = spec.priority_class_name
        if found := (self._priorities.get(name) if name else self._default_priority):
            spec.priority, spec.priority_class_name = found.value, found.name
            if found.preemption_policy == "Never":
                spec.preemption_policy = "Never"
        elif name:
            self.unknown.add(("PriorityClass", name))

    def _set_runtime(self, spec: PodSpec) -> None:
        if runtime := self._runtimes.get(spec.runtime_class_name):
            spec.overhead = spec.overhead or runtime.overhead.pod_fixed
            spec.node_selector = runtime.scheduling.node_selector | spec.node_selector
            spec.tolerations += runtime.scheduling.tolerations
        elif spec.runtime_class_name:
            self.unknown.add(("RuntimeClass", spec.runtime_class_name))
