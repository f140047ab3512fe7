from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import durationpy
import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.changes import ChangeKind, ObjectChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import matching_any_term
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.cluster.store import Write
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.hooks import (
    Filter,
    Grouping,
    Plugin,
    PostFilter,
    PreBind,
    PreEnqueue,
    QueueSort,
    Reserve,
    Score,
)
from scheduler_core.framework.preemption import Handle, PostFilterResult
from scheduler_core.framework.results import Gate, PreBindStatus, Rejection, Scores, reject_pod, share_of_best
from scheduler_core.objects.devices import (
    ClaimConsumer,
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.plugins.devices.allocations import (
    allocations_on,
    awaited_conditions,
    binding_deadline,
    binding_failure,
)
from scheduler_core.plugins.devices.availability import UNBOUNDED, Availability, NodeAnswer, preference_of
from scheduler_core.plugins.devices.claims import (
    ClaimsOnNodes,
    PodClaim,
    claims_by_nodes,
    claims_on,
    existing_claims,
    extended_claim_of,
    faults,
    needs_devices,
    unreadable_kind,
    unusable_claim,
)
from scheduler_core.plugins.devices.evictions import EvictionRights
from scheduler_core.plugins.devices.explanation import consumers_of, listed
from scheduler_core.plugins.devices.inventory import DeviceInventory
from scheduler_core.plugins.devices.rejections import rejections_for
from scheduler_core.plugins.devices.upstream_faults import UpstreamFaults
from scheduler_core.plugins.node_affinity import describe_mismatch

NOT_AVAILABLE = "resourceclaim not available on the node"


class DynamicResources(PreEnqueue, Filter, PostFilter, Score, Reserve, PreBind):
    """Allocates the devices that a pod claims, and keeps the pod on nodes that reach them. It cannot be disabled."""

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
    _grouping: Grouping | None = None
    _queue_sorts: tuple[QueueSort, ...] = ()

    def join(self, plugins: Mapping[str, Plugin]) -> None:
        self._grouping = next((plugin for plugin in plugins.values() if isinstance(plugin, Grouping)), None)
        self._queue_sorts = tuple(plugin for plugin in plugins.values() if isinstance(plugin, QueueSort))

    @property
    def counts_pods(self) -> bool:
        return True

    def concerns(self, shape: Shape) -> bool:
        """A DeviceClass may back any extended resource."""
        return bool(shape.spec.resource_claims) or any("/" in resource for resource in shape.requests)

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
                rejection = reject_pod(cluster, reason, detail, retry_on, Code.DEVICE_CLAIM_UNUSABLE)
                # A fix is sought on the nearest node, which had better have devices.
                yield rejection._replace(
                    gap=lambda: np.where(cluster.index(DeviceInventory).nodes_with_slices(), 0.0, 1.0)
                )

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
                yield from rejections_for(pod, group, self._availability(group, cluster), infos, self._rights(cluster))
            for each in group.claims:
                if each.claim.status.allocation and (rejection := self._unavailable(each, cluster)):
                    yield rejection._replace(nodes=rejection.nodes & group.nodes)
        if extended_claim_of(pod, cluster):
            detail = "an earlier attempt made a claim for its extended resources, which the node's device plugin serves"
            yield Rejection(~covered, NOT_AVAILABLE, lambda row: detail, retry_on=(DeviceClass,))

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

    def slots(self, pod: Pod, cluster: Cluster, emptied: Mask | None) -> Column | None:
        """Replicas share a claim that they name, so only pods without one have a bound."""
        if not needs_devices(pod, cluster) or not all(use.template for use in pod.device_claims):
            return None
        slots = np.full(len(cluster.nodes), UNBOUNDED, np.int64)
        for group in () if any(self.pre_filter(pod, cluster)) else claims_by_nodes(pod, cluster):
            if group.unallocated:
                finish((availability := self._availability(group, cluster)).refresh())
                slots = np.where(group.nodes, availability.slots(emptied), slots)
        return slots

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        from scheduler_core.plugins.devices.fixes import device_remedies  # The scheduling loop never needs it.

        yield device_remedies(refusing)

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

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        """Prefers the nodes that meet the earlier entries of each `firstAvailable`."""
        if not (pod.spec.resource_claims and cluster.release.scores_devices):
            return None
        raw = np.zeros(len(cluster.nodes), np.int64)
        for group in claims_by_nodes(pod, cluster):
            if group.unallocated:
                finish((availability := self._availability(group, cluster)).refresh())
                settled = sum(_preference_of_allocation(each.claim) for each in group.claims)
                raw += group.nodes * (availability.preferences + settled)
        return Scores(raw[rows], share_of_best(raw[rows])) if raw[rows].any() else None

    def reserve(self, pod: Pod, row: int, cluster: Cluster) -> None:
        """Edits even a claim that lists the pod already, so that the bind waits for any earlier write to that claim."""
        if not needs_devices(pod, cluster):
            return
        group = claims_on(row, pod, cluster)
        assert group is not None, "the filter refuses the other nodes"
        allocations = {}
        if unallocated := [each.claim for each in group.unallocated]:
            availability = self._availability(group, cluster)
            finish(availability.refresh())
            if availability.answer_at(row) != NodeAnswer.FITS:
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

    def _rights(self, cluster: Cluster) -> EvictionRights:
        if self.args.copy_kube_scheduler_faults:
            return EvictionRights(cluster)
        return EvictionRights(cluster, self._grouping, self._queue_sorts)

    def _availability(self, group: ClaimsOnNodes, cluster: Cluster) -> Availability:
        faults = UpstreamFaults.of(cluster.release) if self.args.copy_kube_scheduler_faults else UpstreamFaults()
        return Availability.of(group.specs, cluster, faults)


def _preference_of_allocation(claim: ResourceClaim) -> int:
    chosen = {result.request for result in claim.results}
    lists = (request.alternatives for request in claim.spec.devices.requests if request.first_available)
    return sum(preference_of(position) for names in lists for position, name in enumerate(names) if name in chosen)


def _release_for_gang(members: Sequence[Pod], cluster: Cluster) -> PostFilterResult:
    """A waiting gang holds nothing, and devices that an earlier attempt left to some members may bar the others."""
    writes = {}
    for pod in members:
        for claim in existing_claims(pod, cluster):
            if claim.is_reserved_for(pod.uid) and claim.key not in writes and pod.uid not in cluster.reserved:
                writes[claim.key] = Write(claim, claim.without_consumer(pod.uid, deallocate=True))
    remark = "Releasing the devices that some members hold." if writes else ""
    return PostFilterResult(remark, writes=tuple(writes.values()))
