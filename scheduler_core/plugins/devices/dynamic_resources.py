from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated

import durationpy
import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler_core.cluster.arrays import Mask, Rows
from scheduler_core.cluster.changes import ChangeKind, ChangeOnNode, InTurn, ObjectChange, Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import matching_any_term, tainted_against, wanted_by
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.cluster.store import Write
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.hooks import Filter, Grouping, Plugin, PostFilter, PreBind, PreEnqueue, Reserve, Score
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
from scheduler_core.objects.pod import SYSTEM_CRITICAL_PRIORITY, Pod
from scheduler_core.plugins.devices.allocations import (
    allocations_on,
    awaited_conditions,
    binding_deadline,
    binding_failure,
)
from scheduler_core.plugins.devices.availability import Availability, FitsByNow, NodeAnswer, preference_of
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
from scheduler_core.plugins.devices.evictions import fitting_after_evictions, kept_for_nominees
from scheduler_core.plugins.devices.explanation import consumers_of, listed, why_not_allocated
from scheduler_core.plugins.devices.inventory import DeviceInventory, devices_freed
from scheduler_core.plugins.devices.upstream_faults import UpstreamFaults
from scheduler_core.plugins.node_affinity import describe_mismatch

CANNOT_ALLOCATE = "cannot allocate all claims"
NOT_AVAILABLE = "resourceclaim not available on the node"
TOO_COSTLY = "timed out trying to allocate devices"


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
    is_owed_devices: Callable[[Pod, Cluster], bool] | None = None  # The plugin Queues sets this when it joins.
    _grouping: Grouping | None = None

    def join(self, plugins: Mapping[str, Plugin]) -> None:
        self._grouping = next((plugin for plugin in plugins.values() if isinstance(plugin, Grouping)), None)

    @property
    def counts_pods(self) -> bool:
        return True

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
                yield from self._unallocated(pod, group, cluster, infos)
            for each in group.claims:
                if each.claim.status.allocation and (rejection := self._unavailable(each, cluster)):
                    yield rejection._replace(nodes=rejection.nodes & group.nodes)
        if extended_claim_of(pod, cluster):
            detail = "an earlier attempt made a claim for its extended resources, which the node's device plugin serves"
            yield Rejection(~covered, NOT_AVAILABLE, lambda row: detail, retry_on=(DeviceClass,))

    def _unallocated(self, pod: Pod, group: ClaimsOnNodes, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        availability = self._availability(group, cluster)
        finish(availability.refresh())
        answers, labels = availability.answers, [each.label for each in group.unallocated]
        own_claims = (ObjectChange(ResourceClaim, each.claim.key) for each in group.unallocated)
        edits: tuple[Trigger, ...] = (ResourceSlice, DeviceClass, DeviceTaintRule, *own_claims)
        retry_on = (*edits, *map(devices_freed, availability.drivers))

        def failure(row: int) -> str:
            alternative, problem = availability.failure_at(row)
            label = labels[availability.requirements.alternatives[alternative].claim]
            return f"{label}, request {availability.named[alternative].name}: {problem}"

        if np.count_nonzero(failing := group.nodes & (answers == NodeAnswer.SELECTOR_FAILS.value)):
            # kube-scheduler gives the pod up, but evaluates selectors only on nodes that its other filters leave.
            tried = failing & wanted_by(cluster.nodes, pod) & ~tainted_against(cluster.nodes, pod.spec.tolerations)
            if np.count_nonzero(tried):
                rejection = reject_pod(cluster, failure(int(tried.argmax())), "", retry_on, Code.DEVICE_SELECTOR_FAILS)
                yield rejection._replace(gap=lambda: 1.0 - tried)
                return
            yield Rejection(failing, "node(s) had a device on which a selector fails", failure, retry_on=retry_on)
        refused = group.nodes & (answers < NodeAnswer.FITS.value)
        if cluster.nominator.by_uid:
            yield from self._kept(pod, group, availability, infos, retry_on)
        if np.count_nonzero(refused):
            in_use = refused & (answers == NodeAnswer.IN_USE.value)
            may_evict = self._may_evict(pod, cluster)
            if may_evict:
                refused[fitting_after_evictions(in_use, group, availability, infos, self._keeper(pod, cluster))] = False
            yield Rejection(
                refused,
                CANNOT_ALLOCATE,
                lambda row: why_not_allocated(availability, labels, row),
                eviction_helps=(lambda: in_use) if may_evict else False,
                gap=availability.gaps,
                retry_on=retry_on if may_evict else (*edits, *self._turns(pod, in_use, availability)),
                code=Code.DEVICES,
                held_by_pods=in_use,
            )
        yield Rejection(
            group.nodes & (answers == NodeAnswer.TOO_COSTLY.value),
            TOO_COSTLY,
            lambda row: f"{' and '.join(labels)}: there are too many combinations of devices to try",
            retry_on=retry_on,
        )

    def _turns(self, pod: Pod, in_use: Mask, availability: Availability) -> Iterator[Trigger]:
        """Freed devices wake one pod at a time, and only while a node that the pod is meant for has enough."""
        cluster = availability.inventory.cluster
        meant_for = wanted_by(cluster.nodes, pod) & ~tainted_against(cluster.nodes, pod.spec.tolerations)
        is_enough = FitsByNow(availability, np.packbits(in_use & meant_for).tobytes())
        yield from (InTurn(devices_freed(driver), is_enough) for driver in availability.drivers)

    def _kept(
        self,
        pod: Pod,
        group: ClaimsOnNodes,
        availability: Availability,
        infos: NodeInfos,
        retry_on: tuple[Trigger, ...],
    ) -> Iterator[Rejection]:
        """The nodes whose free devices are kept for nominated pods."""
        cluster = availability.inventory.cluster
        fitting = group.nodes & (availability.answers == NodeAnswer.FITS.value)
        if kept := kept_for_nominees(fitting, group, availability, infos, self._keeper(pod, cluster)):
            nodes = cluster.nodes.at_rows(list(kept))
            yield Rejection(
                nodes,
                CANNOT_ALLOCATE,
                lambda row: f"its free devices are kept for {listed([nominee.key for nominee in kept[row]])}",
                eviction_helps=self._may_evict(pod, cluster),
                retry_on=(*retry_on, *map(ChangeOnNode, kept)),
                code=Code.DEVICES,
                held_by_pods=nodes,
            )

    def _may_evict(self, pod: Pod, cluster: Cluster) -> bool:
        """No kube-scheduler preempts for devices, so only what Berth adds does: gangs, and a queue's guarantee."""
        if self.args.copy_kube_scheduler_faults:
            return False
        return bool(self._grouping and self._grouping.gang_of(pod, cluster)) or self._is_owed(pod, cluster)

    def _is_owed(self, pod: Pod, cluster: Cluster) -> bool:
        return self.is_owed_devices is not None and self.is_owed_devices(pod, cluster)

    def _keeper(self, pod: Pod, cluster: Cluster) -> Callable[[Pod], bool]:
        """Tells whether a nominated pod keeps its devices against this pod. A guarantee outranks any priority."""

        def keeps(nominee: Pod) -> bool:
            if nominee.uid == pod.uid or not needs_devices(nominee, cluster):
                return False
            if nominee.priority >= pod.priority:
                return self._may_evict(nominee, cluster)
            is_exempt = pod.priority >= SYSTEM_CRITICAL_PRIORITY or self._is_owed(pod, cluster)
            return not is_exempt and self._is_owed(nominee, cluster)

        return keeps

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
