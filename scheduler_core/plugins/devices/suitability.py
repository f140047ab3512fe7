"""Whether one device can serve one request, and if not, the first thing that rules it out."""

from collections.abc import Set
from enum import IntEnum, auto
from operator import ge
from typing import NamedTuple

from scheduler_core.cluster.slices import Sliced
from scheduler_core.objects.devices import (
    Device,
    DeviceAttribute,
    DeviceCapacity,
    DeviceClass,
    DeviceSelector,
    DeviceTaint,
    DeviceTaintRule,
    DeviceTaintSelector,
)
from scheduler_core.objects.quantity import Quantity, parse_nanos
from scheduler_core.objects.taints import Toleration
from scheduler_core.plugins.devices.allocator import Amount
from scheduler_core.plugins.devices.inventory import CounterId, DeviceHolder, DeviceInventory, DevicePool
from scheduler_core.plugins.devices.selectors import qualified

WORK_BETWEEN_YIELDS = 1000


class Obstacle(IntEnum):
    """In the order in which they are checked."""

    CLASS = auto()
    SELECTOR = auto()
    FAILED_SELECTOR = auto()
    CAPACITY = auto()
    SHARES = auto()  # Other claims' shares leave too little of it.
    # The rest are among the devices that `allocationMode: All` asks for.
    INVALID_POOL = auto()
    INCOMPLETE_POOL = auto()
    NODE_RESOURCES = auto()  # It would take the node's cpu or memory, which Berth does not count.
    TAINT = auto()
    ATTRIBUTE = auto()  # It lacks the attribute of a constraint.
    HELD = auto()
    COUNTERS = auto()


class RuledOut(NamedTuple):
    obstacle: Obstacle
    subject: str = ""  # Such as the selector's text, or the taint.


HELD, SHARED_OUT, NO_COUNTERS = RuledOut(Obstacle.HELD), RuledOut(Obstacle.SHARES), RuledOut(Obstacle.COUNTERS)


def is_held(ruled_out: RuledOut | None) -> bool:
    """Whether only other claims are in the way."""
    return ruled_out in (HELD, SHARED_OUT, NO_COUNTERS)


def is_selected(ruled_out: RuledOut | None) -> bool:
    return ruled_out is None or ruled_out.obstacle >= Obstacle.INVALID_POOL


class DeviceFilter(NamedTuple):
    """What a request asks of each single device."""

    class_name: str
    selectors: tuple[DeviceSelector, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    capacity: tuple[tuple[str, Quantity], ...] = ()
    attributes: tuple[str, ...] = ()  # Those of its constraints.
    admin_access: bool = False
    needs_whole_pool: bool = False  # Whether all slices of a device's pool must have been published.


class Suitability(NamedTuple):
    """By position in a pool."""

    ruled_out: list[RuledOut | None]
    shares: list[Amount]  # What the request would take of a device that can be shared.
    concerns_request: bool  # Whether any device is selected, or fails a selector.
    has_failures: bool
    has_class: bool  # Whether any device is of the request's class.


def judge_pool(wanted: DeviceFilter, pool: DevicePool, inventory: DeviceInventory) -> Sliced[Suitability]:
    known: Suitability | None = pool.judged.values.get(wanted)
    if known:
        return known
    store, driver = inventory.cluster.store, pool.id.driver
    device_class = store[DeviceClass].get(wanted.class_name)
    of_class = device_class.spec.selectors if device_class else ()
    selectors = [inventory.selectors[each] for each in (*of_class, *wanted.selectors)]
    ruled_out: list[RuledOut | None] = []
    shares: list[Amount] = []
    work = 0
    for device in pool.devices:
        found: RuledOut | None = None
        for number, selector in enumerate(selectors):
            before = selector.work
            result = selector.judge(driver, device)
            if (work := work + 1 + selector.work - before) >= WORK_BETWEEN_YIELDS:
                yield work
                work = 0
            if isinstance(result, str):
                owner = f"a selector of the DeviceClass {wanted.class_name}" if number < len(of_class) else "a selector"
                found = RuledOut(Obstacle.FAILED_SELECTOR, f"{owner} fails on {device.name} of {driver}: {result}")
            elif not result:
                of_request = RuledOut(Obstacle.SELECTOR, selector.expression)
                found = RuledOut(Obstacle.CLASS, wanted.class_name) if number < len(of_class) else of_request
            if found:
                break
        share = () if found else _share(wanted, device)
        if isinstance(share, RuledOut):
            found, share = share, ()
        ruled_out.append(found or _unusable(wanted, pool, device, inventory))
        shares.append(share)
    concerns = any(each is None or each.obstacle > Obstacle.SELECTOR for each in ruled_out)
    has_failures = any(each and each.obstacle is Obstacle.FAILED_SELECTOR for each in ruled_out)
    has_class = any(each is None or each.obstacle is not Obstacle.CLASS for each in ruled_out)
    pool.judged.put(wanted, known := Suitability(ruled_out, shares, concerns, has_failures, has_class))
    yield work + 20 + 3 * len(ruled_out)
    return known


def attribute_of(driver: str, device: Device, full_name: str) -> DeviceAttribute | None:
    domain, _, name = full_name.rpartition("/")
    attribute = qualified(device.attributes, driver, domain, name)
    return None if attribute == DeviceAttribute() else attribute


def _share(wanted: DeviceFilter, device: Device) -> Amount | RuledOut:
    asked = dict(wanted.capacity)
    if not (asked or device.allow_multiple_allocations):
        return ()
    if lacking := next((name for name in asked if name not in device.capacity), None):
        return RuledOut(Obstacle.CAPACITY, lacking)
    share = []
    for name, capacity in device.capacity.items():
        amount = _rounded_up(asked.get(name), capacity)
        if amount is None or amount > parse_nanos(capacity.value):
            return RuledOut(Obstacle.CAPACITY, name)
        share.append(amount)
    return tuple(share)


def _rounded_up(asked: Quantity | None, capacity: DeviceCapacity) -> int | None:
    """What a request takes under the capacity's policy, or None if the policy allows no such amount."""
    policy = capacity.request_policy
    if asked is None:
        return parse_nanos(capacity.value if policy is None or policy.default is None else policy.default)
    amount = parse_nanos(asked)
    if policy and (limits := policy.valid_range):
        least, step = parse_nanos(limits.min), parse_nanos(limits.step or 0)
        amount = max(amount, least)
        amount += -(amount - least) % step if step > 0 else 0
        return None if limits.max is not None and amount > parse_nanos(limits.max) else amount
    if policy and policy.valid_values:
        return min((value for value in map(parse_nanos, policy.valid_values) if value >= amount), default=None)
    return amount


def _unusable(wanted: DeviceFilter, pool: DevicePool, device: Device, inventory: DeviceInventory) -> RuledOut | None:
    if not pool.is_valid:
        return RuledOut(Obstacle.INVALID_POOL, pool.id.name)
    if wanted.needs_whole_pool and not pool.is_complete:
        return RuledOut(Obstacle.INCOMPLETE_POOL, pool.id.name)
    if of_node := device.node_allocatable_resources or device.node_allocatable_resource_mappings:
        return RuledOut(Obstacle.NODE_RESOURCES, " and ".join(of_node))
    for taint in (*device.taints, *_taints_from_rules(pool, device, inventory)):
        if taint.hard and not taint.tolerated_by(wanted.tolerations):
            return RuledOut(Obstacle.TAINT, str(taint))
    for name in wanted.attributes:
        if attribute_of(pool.id.driver, device, name) is None:
            return RuledOut(Obstacle.ATTRIBUTE, name)
    return None


def _taints_from_rules(pool: DevicePool, device: Device, inventory: DeviceInventory) -> list[DeviceTaint]:
    store, (driver, pool_name) = inventory.cluster.store, pool.id

    def selects(rule: DeviceTaintSelector) -> bool:
        if rule.driver not in ("", driver) or rule.pool not in ("", pool_name) or rule.device not in ("", device.name):
            return False
        device_class = store[DeviceClass].get(rule.device_class_name)
        if rule.device_class_name and not device_class:
            return False
        selectors = (*(device_class.spec.selectors if device_class else ()), *rule.selectors)
        return all(inventory.selectors[selector].judge(driver, device) is True for selector in selectors)

    specs = (rule.spec for rule in store[DeviceTaintRule].values())
    # As in kube-scheduler, a rule without a selector taints every device.
    return [spec.taint for spec in specs if spec.taint and selects(spec.device_selector or DeviceTaintSelector())]


class PoolUsage:
    """What claims have left of a pool, just now. `freed` has the keys of claims that count as deallocated."""

    def __init__(self, pool: DevicePool, inventory: DeviceInventory, freed: Set[str]) -> None:
        self._pool = pool
        self.holders: dict[str, list[DeviceHolder]] = inventory.holders.get(pool.id, {})
        if freed:
            staying = ((name, [one for one in each if one.claim not in freed]) for name, each in self.holders.items())
            self.holders = {name: holders for name, holders in staying if holders}
        self.counters: dict[CounterId, int] = dict(pool.counters)
        if self.counters:
            for device, consumed in zip(pool.devices, pool.consumption, strict=True):
                for counter in consumed.keys() & self.counters.keys() if device.name in self.holders else ():
                    self.counters[counter] -= consumed[counter]
        # kube-scheduler then gives out no device that has counters.
        self._is_overdrawn = any(left < 0 for left in self.counters.values())

    def capacity_left(self, device: Device) -> Amount:
        results = [holder.result for holder in self.holders.get(device.name, ())]
        return tuple(
            parse_nanos(capacity.value) - sum(parse_nanos(each.consumed_capacity.get(name, 0)) for each in results)
            for name, capacity in device.capacity.items()
        )

    def counters_needed(self, position: int) -> dict[CounterId, int]:
        """A device that is in use has taken its counters already."""
        device = self._pool.devices[position]
        return self._pool.consumption[position] if device.consumes_counters and device.name not in self.holders else {}

    def is_held_whole(self, device: Device) -> bool:
        holders = self.holders.get(device.name, ())
        return not all(device.allow_multiple_allocations and holder.result.share_id for holder in holders)

    def counts_for(self, position: int) -> bool:
        """Whether `obstacle` could find any. Most devices are free and have no counters."""
        device = self._pool.devices[position]
        return device.name in self.holders or bool(device.consumes_counters)

    def obstacle(self, position: int, share: Amount, wanted: DeviceFilter) -> RuledOut | None:
        device = self._pool.devices[position]
        if device.name in self.holders:
            if self.is_held_whole(device):
                return None if wanted.admin_access else HELD
            return None if all(map(ge, self.capacity_left(device), share)) else SHARED_OUT
        for counter, amount in self.counters_needed(position).items():
            if self._is_overdrawn or self.counters.get(counter, -1) < amount:
                return NO_COUNTERS
        return None
