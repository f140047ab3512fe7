from collections.abc import Iterator, Sequence
from typing import Annotated

import durationpy
import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import ChangeKind, ObjectChange, Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import matching_any_term, tainted_against, wanted_by
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.cluster.store import Write
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter, PostFilter, PreBind, PreEnqueue, Reserve
from scheduler_core.framework.preemption import Handle, PostFilterResult
from scheduler_core.framework.results import Gate, PreBindStatus, Rejection, reject_pod
from scheduler_core.objects.devices import (
    ClaimConsumer,
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.devices.allocations import (
    allocations_on,
    awaited_conditions,
    binding_deadline,
    binding_failure,
)
from scheduler_core.plugins.devices.availability import Availability, NodeAnswer
from scheduler_core.plugins.devices.claims import (
    ClaimsOnNodes,
    PodClaim,
    claims_by_nodes,
    existing_claims,
    extended_claim_of,
    faults,
    needs_devices,
    unreadable_kind,
    unusable_claim,
)
from scheduler_core.plugins.devices.explanation import consumers_of, listed, why_not_allocated
from scheduler_core.plugins.devices.inventory import DeviceInventory, devices_freed
from scheduler_core.plugins.node_affinity import describe_mismatch

CANNOT_ALLOCATE = "cannot allocate all claims"
NOT_AVAILABLE = "resourceclaim not available on the node"
TOO_COSTLY = "timed out trying to allocate devices"


class DynamicResources(PreEnqueue, Filter, PostFilter, Reserve, PreBind):
    """Allocates the devices that a pod claims, and keeps the pod on nodes that reach them. It cannot be disabled."""

    points = ("score",)  # kube-scheduler's has this point from 1.35, so its configurations may name it.
    retry_on = (ChangeKind.NODE_LABELS, ChangeKind.NODE_RESOURCES)
    reads = (ResourceClaim, ResourceClaimTemplate, ResourceSlice, DeviceClass, DeviceTaintRule)
    indexes = (DeviceInventory,)
    subject, failure = "devices", "Device binding failed"

    class Args(Settings):
        filter_timeout: str | None = None  # Berth limits the search by its steps, so that verdicts do not vary.
        binding_timeout: Annotated[
            str, msgspec.Meta(description="How long a pod keeps its node while a driver prepares its devices.")
        ] = "10m"
        copy_kube_scheduler_faults: Annotated[
            bool, msgspec.Meta(description="Err where kube-scheduler's allocator does, in order to foretell it.")
        ] = False

        def __post_init__(self) -> None:
            if durationpy.from_str(self.binding_timeout).total_seconds() < 1:
                raise ValueError("bindingTimeout must be at least 1s")

    args: Args

    def pre_enqueue(self, pod: Pod, cluster: Cluster) -> Gate | None:
        if not pod.spec.resource_claims or ResourceClaim in cluster.store.unavailable:
            return None
        for use in pod.device_claims:
            if fault := unusable_claim(pod, use, cluster):
                retry_on = (*fault.retry_on, ObjectChange(ResourceClaim, ""))  # The kind may become unavailable.
                return Gate("Waiting for a ResourceClaim", f"Not tried yet, since {fault.detail}.", retry_on)
        return None

    def prepare(self, pod: Pod, cluster: Cluster) -> Sliced[None] | None:
        return self._prepare(pod, cluster) if needs_devices(pod, cluster) else None

    def _prepare(self, pod: Pod, cluster: Cluster) -> Sliced[None]:
        if not (unreadable_kind(cluster) or any(faults(pod, cluster))):
            for group in claims_by_nodes(pod, cluster):
                if group.unallocated:
                    yield from self._availability(group, cluster).refresh()

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if pod.spec.resource_claims:
            unreadable = unreadable_kind(cluster)
            for reason, detail, retry_on in [unreadable] if unreadable else faults(pod, cluster):
                yield reject_pod(cluster, reason, detail, retry_on, Code.DEVICE_CLAIM_UNUSABLE)

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        if not needs_devices(pod, cluster) or any(self.pre_filter(pod, cluster)):
            return
        covered = cluster.nodes.none()
        for group in claims_by_nodes(pod, cluster):
            covered |= group.nodes
            if group.claims and (fault := unreadable_kind(cluster)):
                yield Rejection(group.nodes, fault.reason, lambda row: "", retry_on=fault.retry_on)
                continue
            if group.unallocated:
                yield from self._unallocated(pod, group, cluster)
            for each in group.claims:
                if each.claim.status.allocation and (rejection := self._unavailable(each, cluster)):
                    yield rejection._replace(nodes=rejection.nodes & group.nodes)
        if extended_claim_of(pod, cluster):
            detail = "an earlier attempt made a claim for its extended resources, which the node's device plugin serves"
            yield Rejection(~covered, NOT_AVAILABLE, lambda row: detail, retry_on=(DeviceClass,))

    def _unallocated(self, pod: Pod, group: ClaimsOnNodes, cluster: Cluster) -> Iterator[Rejection]:
        availability = self._availability(group, cluster)
        finish(availability.refresh())
        answers, labels = availability.answers, [each.label for each in group.unallocated]
        retry_on: tuple[Trigger, ...] = (
            ResourceSlice,
            DeviceClass,
            DeviceTaintRule,
            *map(devices_freed, availability.drivers),
            *(ObjectChange(ResourceClaim, each.claim.key) for each in group.unallocated),
        )

        def failure(row: int) -> str:
            alternative, problem = availability.group_at(row).failure or (0, "")
            label = labels[availability.requirements.alternatives[alternative].claim]
            return f"{label}, request {availability.named[alternative].name}: {problem}"

        if np.count_nonzero(failing := group.nodes & (answers == NodeAnswer.SELECTOR_FAILS.value)):
            # kube-scheduler gives the pod up, but evaluates selectors only on nodes that its other filters leave.
            tried = failing & wanted_by(cluster.nodes, pod) & ~tainted_against(cluster.nodes, pod.spec.tolerations)
            if np.count_nonzero(tried):
                yield reject_pod(cluster, failure(int(tried.argmax())), "", retry_on, Code.DEVICE_SELECTOR_FAILS)
                return
            yield Rejection(failing, "node(s) had a device on which a selector fails", failure, retry_on=retry_on)
        yield Rejection(
            group.nodes & (answers < NodeAnswer.FITS.value),
            CANNOT_ALLOCATE,
            lambda row: why_not_allocated(availability, labels, row),
            gap=lambda: np.where(answers == NodeAnswer.NO_DEVICES.value, 1.0, 0.5),
            retry_on=retry_on,
            code=Code.DEVICES,
        )
        yield Rejection(
            group.nodes & (answers == NodeAnswer.TOO_COSTLY.value),
            TOO_COSTLY,
            lambda row: f"{' and '.join(labels)}: there are too many combinations of devices to try",
            retry_on=retry_on,
        )

    def _unavailable(self, allocated: PodClaim, cluster: Cluster) -> Rejection | None:
        """The nodes on which a claim that is allocated already cannot be used."""
        (label, claim), nodes = allocated, cluster.nodes
        selector = claim.status.allocation.node_selector if claim.status.allocation else None
        retry_on = (ObjectChange(ResourceClaim, claim.key),)
        if problem := self._binding_problem(claim, cluster):
            return Rejection(nodes.present, NOT_AVAILABLE, lambda row: f"{label}: {problem}", retry_on=retry_on)
        if selector is None:
            return None

        def detail(row: int) -> str:
            users = f", in use by {listed(consumers_of(claim))}," if claim.status.reserved_for else ""
            return f"{label}{users} is allocated for other nodes: {describe_mismatch(nodes[row], selector)}"

        elsewhere: Mask = ~matching_any_term(nodes, selector)
        return Rejection(elsewhere, NOT_AVAILABLE, detail, retry_on=retry_on, code=Code.DEVICES_OUT_OF_REACH)

    def _binding_problem(self, claim: ResourceClaim, cluster: Cluster) -> str:
        if not any(result.binding_conditions for result in claim.results):
            return ""
        if cluster.now >= binding_deadline(claim, self.timeout):
            return f"{listed(awaited_conditions(claim))} did not come true in time"
        return binding_failure(claim)

    def post_filter(self, pod: Pod, handle: Handle) -> Sliced[PostFilterResult]:
        """Deallocates a claim that no other pod uses, if it alone keeps the pod off some node."""
        yield from ()
        cluster = handle.cluster
        if not needs_devices(pod, cluster):
            return PostFilterResult()
        if len(handle.preemptors) > 1:
            return _release_for_gang(handle.preemptors, cluster)
        nodes = handle.refused_only_for(NOT_AVAILABLE)
        for group in claims_by_nodes(pod, cluster):
            for each in group.claims:
                freed = each.claim.without_consumer(pod.uid, deallocate=True)
                rejection = self._unavailable(each, cluster) if freed.status.allocation is None else None
                if rejection and np.count_nonzero(rejection.nodes & group.nodes & nodes):
                    remark = f"Deallocating {each.label}, so that it can be allocated anew."
                    return PostFilterResult(remark, writes=(Write(each.claim, freed),))
        return PostFilterResult()

    def reserve(self, pod: Pod, row: int, cluster: Cluster) -> None:
        """Edits even a claim that lists the pod already, so that the bind waits for any earlier write to that claim."""
        if not needs_devices(pod, cluster):
            return
        group = next(group for group in claims_by_nodes(pod, cluster) if group.nodes[row])
        allocations = {}
        if unallocated := [each.claim for each in group.unallocated]:
            availability = self._availability(group, cluster)
            finish(availability.refresh())
            if availability.answers[row] != NodeAnswer.FITS:
                raise LookupError(f"{cluster.nodes.names[row]} cannot allocate the claims of {pod.key}")
            for claim, allocation in zip(unallocated, allocations_on(row, unallocated, availability), strict=True):
                allocations[claim.key] = allocation
        consumer = ClaimConsumer(resource="pods", name=pod.name, uid=pod.uid)
        for _, claim in group.claims:
            status = claim.status
            consumers = status.reserved_for if claim.is_reserved_for(pod.uid) else (*status.reserved_for, consumer)
            status = replace(status, allocation=allocations.get(claim.key, status.allocation), reserved_for=consumers)
            cluster.assume(pod, replace(claim, status=status))

    def unreserve(self, pod: Pod, written: tuple[Write, ...], cluster: Cluster) -> Iterator[ResourceClaim]:
        if pod.uid in cluster.placed.by_uid:  # It has been bound or reserved again since.
            return
        for before, after in written:
            claim = cluster.store[ResourceClaim].get(after.key) if isinstance(after, ResourceClaim) else None
            if claim and claim.is_reserved_for(pod.uid):
                was_allocated = isinstance(before, ResourceClaim) and before.status.allocation is not None
                yield claim.without_consumer(pod.uid, deallocate=not was_allocated)

    @property
    def timeout(self) -> float:
        seconds: float = durationpy.from_str(self.args.binding_timeout).total_seconds()
        return seconds

    def pre_bind(self, pod: Pod, node: str, cluster: Cluster) -> PreBindStatus:
        """Waits until the drivers have met the binding conditions of the pod's devices."""
        if not needs_devices(pod, cluster):
            return PreBindStatus()
        for use in pod.device_claims:
            if fault := unusable_claim(pod, use, cluster):
                return PreBindStatus(error=fault.detail)
        awaited = []
        for claim in existing_claims(pod, cluster):
            if not claim.is_reserved_for(pod.uid):
                return PreBindStatus(error=f"claim {claim.name} is no longer reserved for the pod")
            if problem := self._binding_problem(claim, cluster):
                return PreBindStatus(error=f"claim {claim.name}: {problem}")
            awaited += awaited_conditions(claim)
        return PreBindStatus(waiting_for=listed(awaited))

    def _availability(self, group: ClaimsOnNodes, cluster: Cluster) -> Availability:
        specs = [each.claim.spec for each in group.unallocated]
        return Availability.of(specs, cluster, self.args.copy_kube_scheduler_faults)


def _release_for_gang(members: Sequence[Pod], cluster: Cluster) -> PostFilterResult:
    """A waiting gang holds nothing, and devices that an earlier attempt left to some members may bar the others."""
    writes = {}
    for pod in members:
        for claim in existing_claims(pod, cluster):
            if claim.is_reserved_for(pod.uid) and claim.key not in writes and pod.uid not in cluster.reserved:
                writes[claim.key] = Write(claim, claim.without_consumer(pod.uid, deallocate=True))
    remark = "Releasing the devices that some members hold." if writes else ""
    return PostFilterResult(remark, writes=tuple(writes.values()))
