"""Devices as amounts of a resource, one for each DeviceClass: what each node has, and what waiting pods want."""

from collections import Counter
from collections.abc import Iterable

from scheduler_core.cluster.arrays import Column
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.objects.devices import QUOTA_SUFFIX, DeviceClass
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import Amounts
from scheduler_core.plugins.devices.claims import backed_resources, named_claims
from scheduler_core.plugins.devices.inventory import DeviceInventory
from scheduler_core.plugins.devices.node_groups import NodeGroups
from scheduler_core.plugins.devices.suitability import DeviceFilter, is_held

_ALLOCATABLE, _FREE = range(2)


class ClassCounts(NodeGroups):
    """Only devices that belong to one node count, so that sums over nodes are right. Tainted ones do not count."""

    @staticmethod
    def of(class_name: str, cluster: Cluster) -> "ClassCounts":
        inventory = cluster.index(DeviceInventory)
        return inventory.class_counts.get(class_name, lambda: ClassCounts([DeviceFilter(class_name)], inventory, 2))

    def columns(self) -> tuple[Column, Column]:
        """How many each node has, and how many of those no claim holds, shares or overlaps with."""
        finish(self.refresh())
        return self._by_row(_ALLOCATABLE), self._by_row(_FREE)

    def _judge(self, number: int) -> Sliced[None]:
        devices = self.devices_of(self._groups[number])
        own = [each for each in devices if each.pool.access[each.position].node_name]
        usable = [each for each in own if each.ruled_out[0] is None or is_held(each.ruled_out[0])]
        self._results[_ALLOCATABLE][number] = len(usable)
        self._results[_FREE][number] = sum(
            each.ruled_out[0] is None and each.device.name not in each.usage.holders for each in usable
        )
        yield 15 + 3 * len(devices)


def total_of_class(class_name: str, cluster: Cluster) -> int:
    if class_name not in cluster.store[DeviceClass]:
        return 0
    return int(ClassCounts.of(class_name, cluster).columns()[0].sum())


def devices_wanted(pods: Iterable[Pod], cluster: Cluster, named: bool = True) -> Amounts:
    """By each class's quota name, the most that placing these pods could add to what placed pods hold.

    Without `named`, claims that a pod names, and so may share, are left out.
    """
    if not cluster.store[DeviceClass]:
        return {}
    counts: Counter[str] = Counter()
    seen: set[str] = set()
    for pod in pods:
        for resource in backed_resources(pod, cluster):
            if backing := cluster.index(DeviceInventory).class_backing(resource):
                counts[backing.name + QUOTA_SUFFIX] += pod.requests[resource]
        if not named:
            seen.update(use.key for use in pod.device_claims if not use.template)
        for _, claim in named_claims(pod, cluster) if pod.spec.resource_claims else ():
            is_counted = any(each.uid in cluster.placed.by_uid for each in claim.status.reserved_for[:1])
            if not (is_counted or claim.key in seen):
                counts.update(claim.allocated_by_class if claim.status.allocation else claim.spec.most_by_class)
            seen.add(claim.key)
    return counts
