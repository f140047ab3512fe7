"""Devices during preemption: those that victims would free, and those that are kept for nominated pods.

These differ from node to node, so each such node is judged by itself.
"""

from collections.abc import Callable, Set
from typing import NamedTuple

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.hooks import Grouping, QueueSort
from scheduler_core.objects.pod import SYSTEM_CRITICAL_PRIORITY, Pod
from scheduler_core.plugins.devices.availability import Availability
from scheduler_core.plugins.devices.claims import ClaimsOnNodes, claims_on, needs_devices

Keeper = Callable[[Pod], bool]  # Whether a nominated pod keeps its devices against the pod that is being judged.


class EvictionRights(NamedTuple):
    """No kube-scheduler preempts for devices, so only what Berth adds does: gangs, and a queue's guarantee."""

    cluster: Cluster
    grouping: Grouping | None = None
    queue_sorts: tuple[QueueSort, ...] = ()

    def may_evict(self, pod: Pod) -> bool:
        return bool(self.grouping and self.grouping.gang_of(pod, self.cluster)) or self._is_owed(pod)

    def keeps_devices(self, nominee: Pod, against: Pod) -> bool:
        """A guarantee outranks any priority but that of system-critical pods."""
        if nominee.uid == against.uid or not needs_devices(nominee, self.cluster):
            return False
        if nominee.priority >= against.priority:
            return self.may_evict(nominee)
        return against.priority < SYSTEM_CRITICAL_PRIORITY and self._is_owed(nominee) and not self._is_owed(against)

    def _is_owed(self, pod: Pod) -> bool:
        return any(sort.is_owed_devices(pod, self.cluster) for sort in self.queue_sorts)


def fitting_after_evictions(
    in_use: Mask, claims: ClaimsOnNodes, availability: Availability, infos: NodeInfos, keeps: Keeper
) -> list[int]:
    """The rows of `in_use` where the claims can be allocated once the pods that count as evicted are gone."""
    reservations, rows = availability.inventory.cluster.claim_reservations, []
    for row, evicted in infos.evicted_by_row():
        freed = reservations.freed_by(evicted) if in_use[row] else None
        if freed and availability.fits_on(row, freed) and not _displaced(row, claims, availability, freed, keeps):
            rows.append(row)
    return rows


def kept_for_nominees(
    fitting: Mask, claims: ClaimsOnNodes, availability: Availability, infos: NodeInfos, keeps: Keeper
) -> dict[int, list[Pod]]:
    """The rows of `fitting` where the claims would take devices that nominated pods need, with those pods."""
    cluster = availability.inventory.cluster
    rows = [row for row, nominees in cluster.nominator.by_row.items() if nominees and fitting[row]]
    evicted = dict(infos.evicted_by_row()) if rows else {}
    freed = {row: cluster.claim_reservations.freed_by(evicted.get(row, set())) for row in rows}
    return {row: pods for row in rows if (pods := _displaced(row, claims, availability, freed[row], keeps))}


def _displaced(
    row: int, claims: ClaimsOnNodes, availability: Availability, freed: Set[str], keeps: Keeper
) -> list[Pod]:
    """The node's nominated pods that compete for the same pools, unless it has devices for them and the claims too."""
    cluster, faults = availability.inventory.cluster, availability.faults
    rivals, specs = [], {each.claim.key: each.claim.spec for each in claims.unallocated}
    for nominee in filter(keeps, cluster.nominator.by_row.get(row, {}).values()):
        if (theirs := claims_on(row, nominee, cluster)) and theirs.unallocated:
            reach = Availability.of(theirs.specs, cluster, faults, few_nodes=True).reach_of(row)
            if not set(reach).isdisjoint(availability.reach_of(row)):
                rivals.append(nominee)
                specs |= {each.claim.key: each.claim.spec for each in theirs.unallocated}
    if rivals and Availability.of(list(specs.values()), cluster, faults, few_nodes=True).fits_on(row, freed):
        return []
    return rivals
