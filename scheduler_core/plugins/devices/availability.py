"""Which nodes can allocate a set of claims. Pods whose claims have equal specs share one Availability.

Nodes that reach the same devices form a group, and each group keeps its answer until one of its pools changes. So a
bind costs the next pod one node's work, however many nodes there are.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, grown
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.slices import Sliced
from scheduler_core.objects.devices import (
    Device,
    DeviceAttribute,
    DeviceConstraint,
    ExactDeviceRequest,
    ResourceClaimSpec,
    names_request,
)
from scheduler_core.plugins.devices.allocator import (
    AllocationProblem,
    Alternative,
    Amount,
    Picks,
    Requirements,
    Unsolved,
    UsableDevice,
    allocate,
)
from scheduler_core.plugins.devices.inventory import CounterId, DeviceInventory, DevicePool, PoolId, PoolPart
from scheduler_core.plugins.devices.suitability import (
    WORK_BETWEEN_YIELDS,
    DeviceFilter,
    Obstacle,
    PoolUsage,
    RuledOut,
    Suitability,
    attribute_of,
    is_selected,
    judge_pool,
)
from scheduler_core.plugins.devices.upstream_faults import as_kube_scheduler_would

ALL = "All"
MOST_STEPS = 100_000  # Of the search on one node.
# Once the search has run out of steps on this many nodes, it gets only a few steps on each of the others.
MOST_LONG_SEARCHES, FEW_STEPS = 3, 1000


class NodeAnswer(IntEnum):
    NO_DEVICES = 0  # None that any request selects.
    CANNOT_ALLOCATE = 1
    FITS = 2
    TOO_COSTLY = 3
    SELECTOR_FAILS = 4


class NamedRequest(NamedTuple):
    """An alternative of the allocator, as its claim has it."""

    name: str
    spec: ExactDeviceRequest
    filter: DeviceFilter


class LikeNodes:
    __slots__ = ("failure", "parts", "picks")

    def __init__(self, parts: tuple[PoolPart, ...]) -> None:
        self.parts = parts  # Only of the pools that concern the claims.
        self.picks: Picks = ()
        self.failure: tuple[int, str] | None = None  # An alternative, and how its selector fails.


class NodeDevice(NamedTuple):
    """A device that a node reaches, with what each alternative makes of it."""

    pool: DevicePool
    position: int
    usage: PoolUsage
    ruled_out: list[RuledOut | None]
    shares: list[Amount]

    @property
    def device(self) -> Device:
        return self.pool.devices[self.position]


class Availability:
    """Read it only after `refresh`, and before the cluster changes."""

    def __init__(self, specs: Sequence[ResourceClaimSpec], inventory: DeviceInventory, copy_faults: bool) -> None:
        self.copy_faults = copy_faults
        self.inventory = inventory
        self.named: list[NamedRequest] = []
        self.constraints: list[DeviceConstraint] = []
        self.requirements = self._number(specs)
        self.drivers: set[str] = set()  # Of the devices that any request selects.
        self.blames = LruCache(64)  # For `explanation.py`.
        self._solutions = LruCache(512)
        self._wants_all = any(each.spec.allocation_mode == ALL for each in self.named)
        self._long_searches = 0
        self._log: list[int | PoolId] | None = None
        self._read = 0
        self._suitability: dict[DevicePool, list[Suitability]] = {}  # By alternative.
        self._groups: list[LikeNodes] = []
        self._group_numbers: dict[tuple[PoolPart, ...], int] = {}
        self._groups_by_pool: dict[PoolId, list[int]] = {}
        self._group_of_row: Column = np.zeros(0, np.int64)
        self._answer_of_group: Column = np.zeros(0, np.int64)
        self._stale_rows: set[int] = set()
        self._stale_groups: set[int] = set()

    @staticmethod
    def of(specs: Sequence[ResourceClaimSpec], cluster: Cluster, copy_faults: bool) -> "Availability":
        inventory = cluster.index(DeviceInventory)
        key = msgspec.json.encode(specs), copy_faults
        return inventory.availabilities.get(key, lambda: Availability(specs, inventory, copy_faults))

    def _number(self, specs: Sequence[ResourceClaimSpec]) -> Requirements:
        requests: list[tuple[int, ...]] = []
        alternatives: list[Alternative] = []
        for claim, spec in enumerate(specs):
            constraints = list(enumerate(spec.devices.constraints, len(self.constraints)))
            self.constraints += spec.devices.constraints
            for request in spec.devices.requests:
                first = len(alternatives)
                for name, each in request.alternatives.items():
                    own = tuple(number for number, rule in constraints if names_request(rule.requests, name))
                    alternatives.append(Alternative(claim, each.admin_access, own, each.allocation_mode == ALL))
                    capacity = tuple(each.capacity.requests.items()) if each.capacity else ()
                    attributes = tuple(self.attribute_of_constraint(number) for number in own)
                    wanted = DeviceFilter(
                        each.device_class_name, each.selectors, each.tolerations, capacity, attributes
                    )
                    self.named.append(NamedRequest(name, each, wanted))
                requests.append(tuple(range(first, len(alternatives))))
        distinct = tuple(not rule.match_attribute for rule in self.constraints)
        return Requirements(tuple(requests), tuple(alternatives), distinct)

    def attribute_of_constraint(self, number: int) -> str:
        return self.constraints[number].match_attribute or self.constraints[number].distinct_attribute

    @property
    def answers(self) -> Column:
        """A NodeAnswer for each row."""
        return self._answer_of_group[self._group_of_row]

    def group_at(self, row: int) -> LikeNodes:
        return self._groups[int(self._group_of_row[row])]

    def refresh(self) -> Sliced[None]:
        """It does not yield for as little work as a bind leaves, so that such an attempt ends in its first slice."""
        work = 0
        while self._read_log():
            rows, groups = self._stale_rows, self._stale_groups
            for done in self._regroup(rows.pop()) if rows else self._answer(groups.pop()):
                if (work := work + done) >= WORK_BETWEEN_YIELDS:
                    yield work
                    work = 0

    def _read_log(self) -> bool:
        """Returns whether anything is stale."""
        log, size = self.inventory.log, len(self.inventory.cluster.nodes)
        # Pools that were replaced leave their groups behind.
        kept = max(len(self._groups) - 2 * size, len(self._suitability) - 2 * self.inventory.pool_count)
        if log is not self._log or kept > 64:
            self._log, self._read = log, len(log)
            self._groups, self._group_numbers, self._groups_by_pool = [], {}, {}
            self._suitability = {}
            self._group_of_row = np.zeros(0, np.int64)
            self._stale_rows.clear()
            self._stale_groups.clear()
        if (known := len(self._group_of_row)) < size:
            self._group_of_row = grown(self._group_of_row, size)
            self._stale_rows.update(range(known, size))
        for change in log[self._read :]:
            if isinstance(change, int):
                self._stale_rows.add(change)
            else:
                self._stale_groups.update(self._groups_by_pool.get(change, ()))
        self._read = len(log)
        return bool(self._stale_rows or self._stale_groups)

    # Other attempts run at each yield, and may refresh this too or close the generator. So the two methods below either
    # finish their item before they yield, or leave it stale and only fill a cache for the next try.

    def _regroup(self, row: int) -> Sliced[None]:
        work, parts = self.inventory.work_to_reach(row), self.inventory.in_reach(row)
        if unjudged := [part.pool for part in parts if part.pool not in self._suitability]:
            self._stale_rows.add(row)
            yield work
            for pool in unjudged:
                judged = []
                for each in self.named:
                    judged.append((yield from judge_pool(each.filter, pool, self.inventory)))
                self._suitability[pool] = judged
            return
        concerned = tuple(part for part in parts if self._concerns(part.pool))
        if (number := self._group_numbers.get(concerned)) is None:
            number = self._group_numbers[concerned] = len(self._groups)
            self._groups.append(LikeNodes(concerned))
            if number == len(self._answer_of_group):
                self._answer_of_group = grown(self._answer_of_group, 2 * number + 8)
            self._stale_groups.add(number)
            for pool, _ in concerned:
                self._groups_by_pool.setdefault(pool.id, []).append(number)
                self.drivers.add(pool.id.driver)
        self._group_of_row[row] = number
        yield work + 5 + sum(len(part.positions) for part in concerned) // 16

    def _concerns(self, pool: DevicePool) -> bool:
        """A pool that is still being published may yet bring devices that a request for all of them must have."""
        unknown = self._wants_all and not (pool.is_complete and pool.is_valid)
        return unknown or any(each.concerns_request for each in self._suitability[pool])

    def _answer(self, number: int) -> Sliced[None]:
        group = self._groups[number]
        devices = self.devices_of(group)
        problem, work = self.problem_of(group, devices), 15 + 3 * len(devices) * len(self.named)
        solution: Picks | Unsolved | None = self._solutions.values.get(problem)
        if solution is None:
            self._stale_groups.add(number)
            steps = MOST_STEPS if self._long_searches < MOST_LONG_SEARCHES else FEW_STEPS
            solution = yield from allocate(self.requirements, problem, steps)
            if self.copy_faults:
                solution = yield from as_kube_scheduler_would(self.requirements, problem, solution, steps)
            self._long_searches += solution is Unsolved.TOO_COSTLY
            self._solutions.put(problem, solution)
            yield 2 * work
            return
        group.picks = () if isinstance(solution, Unsolved) else solution
        group.failure = self._failed_selector(group, devices)
        if group.failure:
            answer = NodeAnswer.SELECTOR_FAILS
        elif solution is Unsolved.IMPOSSIBLE:
            answer = NodeAnswer.CANNOT_ALLOCATE if devices else NodeAnswer.NO_DEVICES
        else:
            answer = NodeAnswer.TOO_COSTLY if solution is Unsolved.TOO_COSTLY else NodeAnswer.FITS
        self._answer_of_group[number] = answer
        yield work

    def devices_of(self, group: LikeNodes) -> list[NodeDevice]:
        devices = []
        admin_access = [each.admin_access for each in self.requirements.alternatives]
        for pool, positions in group.parts:
            usage, judged = PoolUsage(pool, self.inventory), self._suitability[pool]
            for position in positions:
                shares = [each.shares[position] for each in judged]
                ruled_out = [
                    each.ruled_out[position] or usage.obstacle(position, share, admin)
                    for each, share, admin in zip(judged, shares, admin_access, strict=True)
                ]
                devices.append(NodeDevice(pool, position, usage, ruled_out, shares))
        return devices

    def problem_of(self, group: LikeNodes, devices: list[NodeDevice]) -> AllocationProblem:
        """It has numbers in place of names, and no device that is of no use, so like nodes pose the same one."""
        values: dict[DeviceAttribute | None, int] = {}
        counters: dict[tuple[PoolId, CounterId], int] = {}
        left: list[int] = []
        attributes = list(map(self.attribute_of_constraint, range(len(self.constraints))))
        found = []
        for each in self._candidates(devices):
            pool, position, usage, ruled_out, shares = each
            device, alternatives = pool.devices[position], 0
            for number, obstacle in enumerate(ruled_out):
                alternatives |= (obstacle is None) << number
            entry = self._for_upstream_faults(each, alternatives) if self.copy_faults else UsableDevice(alternatives)
            if not (attributes or device.consumes_counters or device.allow_multiple_allocations):
                found.append(entry)
                continue
            own = [values.setdefault(attribute_of(pool.id.driver, device, name), len(values)) for name in attributes]
            needs = []
            for counter, amount in usage.counters_needed(position).items():
                if (number := counters.setdefault((pool.id, counter), len(left))) == len(left):
                    left.append(usage.counters.get(counter, 0))
                needs.append((number, amount))
            entry = entry._replace(values=tuple(own), counters=tuple(needs))
            if device.allow_multiple_allocations and not usage.is_held_whole(device):
                entry = entry._replace(capacity=usage.capacity_left(device), shares=tuple(shares))
            found.append(entry)
        counts = tuple(self._count(number, group, devices) for number in range(len(self.named)))
        return AllocationProblem(counts, tuple(found), tuple(left))

    def _candidates(self, devices: list[NodeDevice]) -> list[NodeDevice]:
        if self.copy_faults:
            return [each for each in devices if any(map(is_selected, each.ruled_out))]
        return [each for each in devices if None in each.ruled_out]

    def _for_upstream_faults(self, each: NodeDevice, alternatives: int) -> UsableDevice:
        selected = refused_late = 0
        for number, (ruled_out, share) in enumerate(zip(each.ruled_out, each.shares, strict=True)):
            selected |= is_selected(ruled_out) << number
            if ruled_out and ruled_out.obstacle in (Obstacle.TAINT, Obstacle.ATTRIBUTE):
                is_free = not each.usage.obstacle(each.position, share, self.named[number].spec.admin_access)
                refused_late |= is_free << number
        return UsableDevice(alternatives, selected=selected, refused_late=refused_late)

    def _count(self, alternative: int, group: LikeNodes, devices: list[NodeDevice]) -> int:
        spec = self.named[alternative].spec
        if spec.allocation_mode != ALL:
            return max(spec.count, 0)
        if not all(pool.is_complete and pool.is_valid for pool, _ in group.parts):
            return 0
        return sum(is_selected(each.ruled_out[alternative]) for each in devices)

    def _failed_selector(self, group: LikeNodes, devices: list[NodeDevice]) -> tuple[int, str] | None:
        """kube-scheduler evaluates a selector only on the free devices that it passes on its way to an allocation."""
        if not any(each.has_failures for pool, _ in group.parts for each in self._suitability[pool]):
            return None
        candidates = self._candidates(devices)
        last_picked = {alternative: candidates[number] for alternative, number in group.picks}
        for request in self.requirements.requests:
            for alternative in request:
                spec = self.named[alternative].spec
                for each in devices:
                    ruled_out, whole = each.ruled_out[alternative], spec.allocation_mode == ALL
                    is_tried = whole or spec.admin_access or not each.usage.is_held_whole(each.device)
                    if ruled_out and ruled_out.obstacle is Obstacle.FAILED_SELECTOR and is_tried:
                        return alternative, ruled_out.subject
                    if each is last_picked.get(alternative) and not whole:
                        break
                if alternative in last_picked:
                    break
        return None

    def unconcerned_at(self, row: int, alternative: int) -> list[RuledOut | None]:
        """What rules out each device that a node reaches, of the pools that its group leaves out."""
        parts = (part for part in self.inventory.in_reach(row) if not self._concerns(part.pool))
        return [self._suitability[pool][alternative].ruled_out[at] for pool, positions in parts for at in positions]

    def picked_at(self, row: int) -> list[tuple[int, NodeDevice]]:
        """The allocation on a node that fits: each device, after the alternative that takes it."""
        group = self.group_at(row)
        devices = self._candidates(self.devices_of(group))
        return [(alternative, devices[number]) for alternative, number in group.picks]
