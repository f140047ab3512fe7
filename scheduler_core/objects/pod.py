"""The Pod."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.base import NO_ANNOTATIONS, Condition, Meta, Object, find_condition, shared_annotations
from scheduler_core.objects.pod_parts import PodSpec, PodStatus
from scheduler_core.objects.quantity import Amounts
from scheduler_core.objects.shape import Shape, shape_of
from scheduler_core.objects.sharing import shared
from scheduler_core.objects.taints import Taint

SYSTEM_CRITICAL_PRIORITY = 2_000_000_000
FINAL_PHASES = ("Succeeded", "Failed")


class ClaimUse(NamedTuple):
    name: str
    key: str
    ephemeral: bool


class DeviceClaimUse(NamedTuple):
    alias: str  # The name in the pod's spec.
    key: str  # Of the ResourceClaim. Empty until one has been made from the template.
    template: str  # The key of its ResourceClaimTemplate, if it has one.


class Pod(Object, gc=False):
    plural = "pods"

    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)

    def __post_init__(self) -> None:
        # Replicas share the parts of one spec, which is what lets 150,000 pods fit in memory.
        shape = shape_of(self.spec, self.status)
        self.shape: Shape = shape
        self.spec = replace(shape.spec, node_name=shared(self.spec.node_name)) if self.spec.node_name else shape.spec
        shape.share_container_statuses(self.status)
        self._claims: list[ClaimUse] | None = None
        self._device_claims: list[DeviceClaimUse] | None = None
        if self.metadata.annotations is not NO_ANNOTATIONS:
            self.metadata.annotations = shared_annotations(self.metadata.annotations)

    @property
    def requests(self) -> Amounts:
        """Every amount above zero, and one of the node's `pods`."""
        return self.shape.requests

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def finished(self) -> bool:
        return self.status.phase in FINAL_PHASES

    @property
    def pending(self) -> bool:
        """Whether it waits for a scheduler."""
        return not (self.spec.node_name or self.status.phase in FINAL_PHASES or self.metadata.deletion_timestamp)

    @property
    def ready(self) -> bool:
        for condition in self.status.conditions:
            if condition.type == "Ready":
                return condition.status == "True"
        return False

    @property
    def scheduled_condition(self) -> Condition | None:
        return find_condition(self.status.conditions, "PodScheduled")

    @property
    def is_node_agent(self) -> bool:
        """Whether it is a DaemonSet's or system-critical, and so may be what repairs a node."""
        owner = self.controller
        return self.priority >= SYSTEM_CRITICAL_PRIORITY or (owner is not None and owner.kind == "DaemonSet")

    @property
    def is_static(self) -> bool:
        """Whether a kubelet runs it from a file, so that this object only mirrors it."""
        owner = self.controller
        return self.metadata.annotations.mirror is not None or (owner is not None and owner.kind == "Node")

    @property
    def eviction_guard(self) -> str:
        """The annotation that asks autoscalers to leave the pod where it is, if it has one."""
        annotations = self.metadata.annotations
        if annotations.do_not_disrupt not in (None, "false"):
            return "karpenter.sh/do-not-disrupt"
        return "cluster-autoscaler.kubernetes.io/safe-to-evict: false" if annotations.safe_to_evict == "false" else ""

    @property
    def claims(self) -> list[ClaimUse]:
        if not self.spec.volumes:
            return []
        if self._claims is None:
            self._claims = list(self._find_claims())
        return self._claims

    def _find_claims(self) -> Iterator[ClaimUse]:
        for volume in self.spec.volumes:
            if (source := volume.persistent_volume_claim) or volume.ephemeral is not None:
                name = source.claim_name if source else f"{self.name}-{volume.name}"
                yield ClaimUse(name, f"{self.namespace}/{name}", ephemeral=source is None)

    @property
    def device_claims(self) -> list[DeviceClaimUse]:
        if not self.spec.resource_claims:
            return []
        if self._device_claims is None:
            self._device_claims = self._find_device_claims()
        return self._device_claims

    def _find_device_claims(self) -> list[DeviceClaimUse]:
        made = {each.name: each.resource_claim_name for each in self.status.resource_claim_statuses}
        uses = []
        for each in self.spec.resource_claims:
            name, template = each.resource_claim_name or made.get(each.name, ""), each.resource_claim_template_name
            if name or each.name not in made:
                keys = (f"{self.namespace}/{part}" if part else "" for part in (name, template))
                uses.append(DeviceClaimUse(each.name, *keys))
        return uses

    def tolerates(self, taint: Taint) -> bool:
        return taint.tolerated_by(self.spec.tolerations)

    def placed_on(self, node_name: str) -> "Pod":
        pod = self.with_status(self.status)
        pod.spec = replace(self.spec, node_name=node_name)
        return pod

    def with_status(self, status: PodStatus, metadata: Meta | None = None) -> "Pod":
        """Quicker than `replace`, for a pod that keeps its name, and whose containers and resources are as before."""
        pod = copy(self)
        pod.status, pod.metadata = status, metadata or self.metadata
        pod.shape, pod._claims, pod._device_claims = self.shape, self._claims, None
        return pod
