"""What the cluster shows of where a pod comes from. A dump may hold only pods, so the workload itself may be unseen."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.workloads import (
    NO_TEMPLATE,
    WORKLOAD_KINDS,
    CronJob,
    Job,
    ReplicaSet,
    Workload,
    WorkloadRef,
    controller_of,
    workload_of,
)

T = TypeVar("T", bound=Object)

# Where the template is unseen, a container with one of these names is taken to come from a webhook.
_INJECTED_CONTAINERS = {
    *("istio-proxy", "istio-init", "istio-validation", "linkerd-proxy", "linkerd-init", "linkerd-network-validator"),
    *("consul-dataplane", "consul-connect-inject-init", "kuma-sidecar", "kuma-init", "daprd", "otc-container"),
    *("vault-agent", "vault-agent-init", "gke-gcsfuse-sidecar"),
}


@dataclass(frozen=True)
class Owner:
    """The workload that one edits to change a pod."""

    ref: WorkloadRef
    uid: str  # Empty if unknown.
    is_built_in: bool  # Whether it is one of Kubernetes' own kinds, and not a custom resource of the same name.
    workload: Workload | None
    cron_job: CronJob | None  # Of a Job.
    pods: list[Pod]  # Those that have neither finished nor been deleted, by name.

    @property
    def template(self) -> PodSpec | None:
        return template_of(self.workload)

    @cached_property
    def running(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.spec.node_name]

    @property
    def manager(self) -> str:
        """What would put a patch of the workload back, such as "the Helm release shop". It is empty if none would."""
        if self.workload is None:  # Many charts give their pods the label too.
            return _manager_of(self.pods[0], is_pod=True) if self.pods else ""
        return _manager_of(self.cron_job or self.workload)

    def has_container(self, name: str) -> bool:
        """Whether the template has it, so that a patch can change it."""
        if template := self.template:
            return any(container.name == name for container in (*template.containers, *template.init_containers))
        return name not in _INJECTED_CONTAINERS


def _manager_of(obj: Object, is_pod: bool = False) -> str:
    labels, annotations = obj.labels, obj.metadata.annotations
    if (parent := obj.controller) and parent.kind != "CronJob" and not is_pod:
        return f"{parent.kind} {parent.name}"
    if app := (annotations.argo_tracking_id or "").partition(":")[0] or labels.get("argocd.argoproj.io/instance"):
        return f"the Argo CD application {app}"
    for group, kind in (("helm", "HelmRelease"), ("kustomize", "Kustomization")):
        if name := labels.get(f"{group}.toolkit.fluxcd.io/name"):
            return f"the Flux {kind} {name}"
    if annotations.helm_release or labels.get("app.kubernetes.io/managed-by") == "Helm":
        name = annotations.helm_release or labels.get("app.kubernetes.io/instance")
        return f"the Helm release {name}" if name else "Helm"
    return ""


def template_of(workload: Workload | None) -> PodSpec | None:
    return workload.spec.template.spec if workload and workload.spec.template != NO_TEMPLATE else None


class Owners:
    """Valid until the cluster's pods or workloads change."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: dict[WorkloadRef, list[Pod]] = {}

    def of(self, pod: Pod) -> Owner | None:
        if not ((controller := pod.controller) and (ref := workload_of(pod))):
            return None
        store, uid = self._cluster.store, controller.uid
        if ref.kind != controller.kind:
            replica_set = store[ReplicaSet].get(f"{pod.namespace}/{controller.name}")
            uid = replica_set.controller.uid if replica_set and replica_set.controller else ""
        kind = WORKLOAD_KINDS.get(ref.kind) if controller.api_version in ("", "v1", "apps/v1", "batch/v1") else None
        workload: Workload | None = store[kind].get(ref.key) if kind else None
        if workload and not workload.metadata.uid and pod.metadata.creation_timestamp:
            workload = None  # It is a manifest, and this live pod was made from another template.
        cron_job = None
        if isinstance(workload, Job) and (parent := workload.controller) and parent.kind == "CronJob":
            cron_job = store[CronJob].get(f"{pod.namespace}/{parent.name}")
        uid = uid or (workload.metadata.uid if workload else "")
        return Owner(ref, uid, kind is not None, workload, cron_job, self._pods_of(ref))

    def in_namespace(self, kind: type[T], namespace: str) -> list[T]:
        return [each for each in self._cluster.store[kind].values() if each.namespace == namespace]

    def replica_sets(self, owner: Owner) -> list[ReplicaSet]:
        """Of a Deployment. One that was written by hand may name no owner, so its pods count too."""
        named = {pod.controller.name for pod in owner.pods if pod.controller}
        found = self.in_namespace(ReplicaSet, owner.ref.namespace)
        return [one for one in found if one.name in named or controller_of(one) == owner.ref]

    def _pods_of(self, ref: WorkloadRef) -> list[Pod]:
        if ref not in self._pods:
            # The name of a pod's controller starts with its workload's, which rules out most pods cheaply.
            candidates = (
                pod
                for name, pods in self._by_controller[ref.namespace].items()
                if name.startswith(ref.name)
                for pod in pods
            )
            alive = (pod for pod in candidates if workload_of(pod) == ref and not (pod.finished or pod.deleting))
            self._pods[ref] = sorted(alive, key=lambda pod: pod.name)
        return self._pods[ref]

    @cached_property
    def _by_controller(self) -> dict[str, dict[str, list[Pod]]]:
        """By namespace, and then by the controller's name."""
        pods: dict[str, dict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        for pod in self._cluster.pods.values():
            if controller := pod.controller:
                pods[pod.namespace][controller.name].append(pod)
        return pods
