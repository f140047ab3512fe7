"""The index of a cluster's devices: which pools there are, which nodes reach them, and which claims hold what.

A change only notes what it affects. Pools are put together when a pod first asks for them.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import Change, ChangeKind, ObjectChange
from scheduler_core.cluster.cluster import Cluster, ClusterIndex
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.matching import matching_any_term
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import (
    IMPLICIT_RESOURCE_PREFIX,
    AllocatedDevice,
    Device,
    DeviceClass,
    DeviceTaintRule,
    NodeAccess,
    ResourceClaim,
    ResourceSlice,
)
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import parse_nanos
from scheduler_core.objects.selectors import NodeSelector
from scheduler_core.plugins.devices.selectors import CelSelectors

LONGEST_LOG = 16_384

CounterId = tuple[str, str]  # A counter set's name, and a counter's.


class PoolId(NamedTuple):
    driver: str
    name: str


class DeviceHolder(NamedTuple):
    claim: str  # Its key.
    result: AllocatedDevice


def devices_freed(driver: str) -> ObjectChange:
    """The trigger of a pod that waits for this driver's devices. Most changes to claims free none."""
    return ObjectChange(ResourceClaim, f"freed by {driver}")


class DevicePool:
    """The newest generation of a pool's slices. A change to a slice makes a new DevicePool."""

    def __init__(self, pool_id: PoolId, slices: list[ResourceSlice]) -> None:
        newest = max(each.spec.pool.generation for each in slices)
        specs = [each.spec for each in sorted(slices, key=lambda each: each.name)]
        specs = [spec for spec in specs if spec.pool.generation == newest]
        specs.sort(key=lambda spec: any(device.binding_conditions for device in spec.devices))
        self.id = pool_id
        self.devices = [device for spec in specs for device in spec.devices]
        self.skipped_operations = [spec.skip_node_operations for spec in specs for _ in spec.devices]
        self.access: list[NodeAccess] = [
            device if spec.per_device_node_selection else spec for spec in specs for device in spec.devices
        ]
        self.counters = {
            (counters.name, name): parse_nanos(counter.value)
            for spec in specs
            for counters in spec.shared_counters
            for name, counter in counters.counters.items()
        }
        self.is_complete = len(specs) == specs[0].pool.resource_slice_count
        self.is_valid = len({device.name for device in self.devices}) == len(self.devices)
        self.needs_preparing = any(device.binding_conditions for device in self.devices)
        self.by_node_name: dict[str, list[int]] = {}  # The positions of devices, as in `by_node_selector`.
        self.by_node_selector: dict[NodeSelector | None, list[int]] = {}  # None stands for all nodes.
        for position, access in enumerate(self.access):
            if access.node_name:
                self.by_node_name.setdefault(access.node_name, []).append(position)
            elif access.node_selector or access.all_nodes:
                self.by_node_selector.setdefault(access.node_selector, []).append(position)
        self.judged = LruCache(32)  # What requests make of its devices, whoever holds them.

    @cached_property
    def consumption(self) -> list[dict[CounterId, int]]:
        """By position, what each device takes from the counters while it is in use."""
        return [_consumption(device) for device in self.devices]


def _consumption(device: Device) -> dict[CounterId, int]:
    return {
        (consumed.counter_set, name): parse_nanos(counter.value)
        for consumed in device.consumes_counters
        for name, counter in consumed.counters.items()
    }


class PoolPart(NamedTuple):
    """The devices of one pool that a node reaches."""

    pool: DevicePool
    positions: tuple[int, ...]


class DeviceInventory(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.selectors = CelSelectors()
        self.holders: dict[PoolId, dict[str, list[DeviceHolder]]] = {}  # By pool, and then by the device's name.
        self.availabilities, self.trial_availabilities = LruCache(64), LruCache(64)
        self.class_counts = LruCache(256)
        # What has changed: a row whose devices may be others now, or a pool whose devices were taken or freed.
        self.log: list[int | PoolId] = []
        self._slices: dict[PoolId, dict[str, ResourceSlice]] = {}
        self._pools: dict[PoolId, DevicePool] = {}
        self._pools_by_node: dict[str, Counter[PoolId]] = {}  # Under "" are those that name no node.
        self._in_reach: dict[int, list[PoolPart]] = {}
        self._explicit_resources: dict[str, DeviceClass] | None = None

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        if self._in_reach and not (old and new and old.labels == new.labels):
            self._reach_changed(row)

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        kind = type(old or new)
        if kind is ResourceClaim:
            self._claim_changed(*(each if isinstance(each, ResourceClaim) else None for each in (old, new)))
        elif kind in (ResourceSlice, DeviceClass, DeviceTaintRule):
            if isinstance(old, ResourceSlice):
                self._count_slice(old, -1)
            if isinstance(new, ResourceSlice):
                self._count_slice(new, 1)
            if kind is not ResourceSlice and getattr(old, "spec", None) != getattr(new, "spec", None):
                self._pools.clear()
                self._explicit_resources = None
                self._forget_all()
                for row in self.cluster.usage.overdrawn_rows() if kind is DeviceClass else ():
                    self.cluster.review_node(row)  # A node need not report a resource that a class backs.

    @property
    def pool_count(self) -> int:
        return len(self._slices)

    def nodes_with_slices(self) -> Mask:
        return self.cluster.nodes.named(set(self._pools_by_node))

    def class_backing(self, resource: str) -> DeviceClass | None:
        """The class whose devices serve an extended resource, on nodes that have no device plugin for it."""
        classes = self.cluster.store[DeviceClass]
        if resource.startswith(IMPLICIT_RESOURCE_PREFIX):
            return classes.get(resource.removeprefix(IMPLICIT_RESOURCE_PREFIX))
        if self._explicit_resources is None:
            # Of several classes for one resource, the newest counts, and then the first by name.
            ranked = sorted(classes.values(), key=lambda each: (-each.created, each.name), reverse=True)
            self._explicit_resources = {each.spec.extended_resource_name: each for each in ranked}
        return self._explicit_resources.get(resource)

    def in_reach(self, row: int) -> list[PoolPart]:
        """In the order in which devices are tried: those that need no preparing come first."""
        if (parts := self._in_reach.get(row)) is None:
            node = self.cluster.nodes.objects[row]
            ids = {*self._pools_by_node.get(node.name, ()), *self._pools_by_node.get("", ())} if node else ()
            pools = sorted(map(self._pool, ids), key=lambda pool: (pool.needs_preparing, pool.id))
            found = (PoolPart(pool, tuple(sorted(self._reached(pool, row)))) for pool in pools)
            parts = self._in_reach[row] = [part for part in found if part.positions]
        return parts

    def work_to_reach(self, row: int) -> int:
        return 3 if row in self._in_reach else 30 + 5 * len(self._pools_by_node.get("", ()))

    def _reached(self, pool: DevicePool, row: int) -> Iterator[int]:
        nodes = self.cluster.nodes
        yield from pool.by_node_name.get(nodes.names[row], ())
        for selector, positions in pool.by_node_selector.items():
            if selector is None or nodes.memo(selector, partial(matching_any_term, nodes, selector))[row]:
                yield from positions

    def _pool(self, pool_id: PoolId) -> DevicePool:
        if (pool := self._pools.get(pool_id)) is None:
            pool = self._pools[pool_id] = DevicePool(pool_id, list(self._slices[pool_id].values()))
        return pool

    def _count_slice(self, piece: ResourceSlice, sign: int) -> None:
        pool_id = PoolId(piece.spec.driver, piece.spec.pool.name)
        slices = self._slices.setdefault(pool_id, {})
        slices[piece.name] = piece
        # A slice's generation or counters bear on every node of its pool.
        if self._pools.pop(pool_id, None) or self._in_reach:
            for name in {name for each in slices.values() for name in _nodes_named(each)}:
                if not name:
                    self._forget_all()
                elif (row := self.cluster.nodes.row_of.get(name)) is not None:
                    self._reach_changed(row)
        for name in _nodes_named(piece):
            pools = self._pools_by_node.setdefault(name, Counter())
            pools[pool_id] += sign
            if not pools[pool_id]:
                del pools[pool_id]
            if not pools:
                del self._pools_by_node[name]
        if sign < 0:
            del slices[piece.name]
            if not slices:
                del self._slices[pool_id]

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        before, after = _held_by(old), _held_by(new)
        if before == after:
            return
        for holder in before:
            pool_id, name = PoolId(*holder.result.id[:2]), holder.result.device
            held = self.holders[pool_id]
            held[name].remove(holder)
            if not held[name]:
                del held[name]
            if not held:
                del self.holders[pool_id]
            self._note(pool_id)
        for holder in after:
            pool_id = PoolId(*holder.result.id[:2])
            self.holders.setdefault(pool_id, {}).setdefault(holder.result.device, []).append(holder)
            self._note(pool_id)
        # The server writes quantities in its own way, so a share may differ from Berth's copy and yet be the same.
        kept = {(holder.result.id, holder.result.share_id) for holder in after}
        for driver in {result.driver for _, result in before if (result.id, result.share_id) not in kept}:
            self.cluster.changes.append(Change(ChangeKind.OBJECT, of=devices_freed(driver)))

    def _reach_changed(self, row: int) -> None:
        self._in_reach.pop(row, None)
        self._note(row)

    def _note(self, change: int | PoolId) -> None:
        if len(self.log) >= LONGEST_LOG:
            self.log = []  # Whoever was reading the old list starts afresh.
        self.log.append(change)

    def _forget_all(self) -> None:
        self._in_reach.clear()
        self.log = []


def _nodes_named(piece: ResourceSlice) -> set[str]:
    """With "" if any of its devices is open to nodes that it does not name."""
    spec = piece.spec
    if not spec.devices:
        return set()
    return {device.node_name for device in spec.devices} if spec.per_device_node_selection else {spec.node_name}


def _held_by(claim: ResourceClaim | None) -> list[DeviceHolder]:
    """Admin access takes a device from no one."""
    return [DeviceHolder(claim.key, result) for result in claim.results if not result.admin_access] if claim else []


def is_backed_by_class(resource: str, cluster: Cluster) -> bool:
    return "/" in resource and cluster.index(DeviceInventory).class_backing(resource) is not None
