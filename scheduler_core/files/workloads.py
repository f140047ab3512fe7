"""Workloads: the pods that their controllers would make, and the way back from a pod to its workload."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler_core.files.admission import Admission
from scheduler_core.files.manifests import PodManifest, WorkloadManifest
from scheduler_core.objects.base import Labels, Meta, Object, OwnerReference
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import ClaimSource, PodSpec, Volume
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.taints import CORDON, NOT_READY, UNREACHABLE, Toleration
from scheduler_core.objects.workloads import (
    REVISION_HASH,
    TEMPLATE_HASH,
    ReplicaSet,
    ReplicaSetSpec,
    StatefulSet,
    StatefulSetSpec,
    WorkloadRef,
)

WORKLOAD_APIS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
}

_DAEMON_TOLERATIONS = (
    *(Toleration(key=taint.key, operator="Exists", effect="NoExecute") for taint in (NOT_READY, UNREACHABLE)),
    *(
        Toleration(key=f"node.kubernetes.io/{resource}-pressure", operator="Exists", effect="NoSchedule")
        for resource in ("disk", "memory", "pid")
    ),
    Toleration(key=CORDON.key, operator="Exists", effect="NoSchedule"),
)
_NO_NETWORK = Toleration(key="node.kubernetes.io/network-unavailable", operator="Exists", effect="NoSchedule")


def identity_labels(pod_name: str) -> Labels:
    """What a StatefulSet gives each of its pods alone."""
    return {"statefulset.kubernetes.io/pod-name": pod_name, "apps.kubernetes.io/pod-index": pod_name.rpartition("-")[2]}


class Replicas(NamedTuple):
    pods: list[Pod]
    needs: list[Object]  # Their controller and claims, which must be in the cluster when they are judged.


@dataclass(frozen=True, eq=False)
class Workload:
    kind: str
    manifest: WorkloadManifest
    admission: Admission

    @property
    def ref(self) -> WorkloadRef:
        return WorkloadRef(self.kind, self.manifest.namespace, self.manifest.name)

    @property
    def revision(self) -> str:
        return f"{zlib.crc32(msgspec.json.encode(self.manifest.spec.template, order='sorted')):08x}"

    @property
    def wanted(self) -> int:
        """How many pods it runs at once. A DaemonSet's number depends on the nodes, and is given as 1."""
        spec = self.manifest.spec
        if self.kind in ("Job", "CronJob"):
            return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)
        return 1 if spec.replicas is None else spec.replicas

    def wanted_in_place_of(self, running: list[Pod]) -> int:
        """A manifest that leaves `replicas` to an autoscaler does not change it."""
        keeps_count = self.kind in ("Deployment", "StatefulSet") and self.manifest.spec.replicas is None
        alive = sum(not (pod.finished or pod.deleting) for pod in running)
        return alive if keeps_count and alive else self.wanted

    @property
    def finished(self) -> bool:
        ends = (one for one in self.manifest.status.conditions if one.type in ("Complete", "Failed"))
        return self.manifest.deleting or any(one.status == "True" for one in ends)

    def sample(self) -> Replicas:
        """One pod that stands for all. It has the workload's name, unless its own is known beforehand."""
        return self.replicas(1) if self.kind == "StatefulSet" else self.named([self.manifest.name])

    def replicas(self, count: int) -> Replicas:
        first = self.manifest.spec.ordinals.start
        return self.named(f"{self.manifest.name}-{first + index}" for index in range(count))

    def named(self, names: Iterable[str]) -> Replicas:
        namespace, template = self.manifest.namespace, self.manifest.spec.template
        revision = self.revision
        owner, controllers = self._controller(revision)
        made = Replicas([], controllers)
        for name in names:
            labels = template.metadata.labels | self._own_labels(name, revision)
            meta = Meta(name=name, namespace=namespace, labels=labels, owner_references=(owner,))
            spec = self._spec(name)
            pod = self.admission.pod(PodManifest(metadata=meta, spec=spec))
            pod.metadata.uid = f"{self.kind}/{pod.key}"  # A bare pod, or another kind's, may have the same name.
            made.pods.append(pod)
            made.needs.extend(self.admission.ephemeral_claims(pod, spec))
            for claim in self.manifest.spec.volume_claim_templates:
                made.needs.extend(self.admission.claim_from(claim, f"{claim.metadata.name}-{name}", namespace))
        return made

    def _controller(self, revision: str) -> tuple[OwnerReference, list[Object]]:
        """The default spreading constraints take their selector from a pod's ReplicaSet or StatefulSet."""
        meta, selector = self.manifest.metadata, self.manifest.spec.selector or LabelSelector()
        kind, controllers = self.kind, list[Object]()
        if kind == "Deployment":
            kind, meta = "ReplicaSet", Meta(name=f"{meta.name}-{revision}", namespace=meta.namespace)
            selector = replace(selector, match_labels=selector.match_labels | {TEMPLATE_HASH: revision})
            controllers.append(ReplicaSet(metadata=meta, spec=ReplicaSetSpec(selector=selector)))
        elif kind == "StatefulSet":
            controllers.append(StatefulSet(metadata=meta, spec=StatefulSetSpec(selector=selector)))
        api = WORKLOAD_APIS[self.kind]
        return OwnerReference(api_version=api, kind=kind, name=meta.name, uid=meta.uid, controller=True), controllers

    def _own_labels(self, pod_name: str, revision: str) -> Labels:
        name = self.manifest.name
        match self.kind:
            case "Deployment":
                return {TEMPLATE_HASH: revision}
            case "DaemonSet":
                return {REVISION_HASH: revision}
            case "StatefulSet":
                return {REVISION_HASH: f"{name}-{revision}"} | identity_labels(pod_name)
        return {"job-name": name, "batch.kubernetes.io/job-name": name}

    def _spec(self, pod_name: str) -> PodSpec:
        spec = self.manifest.spec.template.spec
        if self.kind == "DaemonSet":
            added = _DAEMON_TOLERATIONS + ((_NO_NETWORK,) if spec.host_network else ())
            return replace(spec, tolerations=spec.tolerations + added)
        names = [claim.metadata.name for claim in self.manifest.spec.volume_claim_templates]
        claimed = [
            Volume(name=name, persistent_volume_claim=ClaimSource(claim_name=f"{name}-{pod_name}")) for name in names
        ]
        return replace(spec, volumes=(*claimed, *(volume for volume in spec.volumes if volume.name not in names)))
