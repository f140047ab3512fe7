"""Which nodes can allocate a set of claims. Pods whose claims have equal specs share one Availability."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Reals
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.objects.devices import (
    ALL,
    DeviceAttribute,
    DeviceConstraint,
    ExactDeviceRequest,
    ResourceClaimSpec,
    names_request,
)
from scheduler_core.plugins.devices.allocator import (
    AllocationProblem,
    Alternative,
    Picks,
    Requirements,
    Unsolved,
    UsableDevice,
    allocate,
)
from scheduler_core.plugins.devices.inventory import CounterId, DeviceInventory, DevicePool, PoolId
from scheduler_core.plugins.devices.node_groups import NodeDevice, NodeGroups, Reach
from scheduler_core.plugins.devices.suitability import (
    DeviceFilter,
    Obstacle,
    attribute_of,
    is_held,
    is_selected,
)
from scheduler_core.plugins.devices.upstream_faults import UpstreamFaults, as_kube_scheduler_would

MOST_STEPS = 100_000  # Of the search on one node.
# Once the search has run out of steps on this many nodes, it gets only a few steps on each of the others.
MOST_LONG_SEARCHES, FEW_STEPS = 3, 1000
UNBOUNDED = 1 << 20
MOST_ALTERNATIVES = 8  # The API's limit for `firstAvailable`, from which kube-scheduler's score counts down.
_ANSWER, _PERCENT_MISSING, _PREFERENCE, _SLOTS, _SLOTS_IF_EMPTY = range(5)  # The results that each group of nodes has.


class NodeAnswer(IntEnum):
    NO_DEVICES = 0  # None that any request selects.
    TOO_FEW = 1  # Even if no other claim held any.
    IN_USE = 2  # Other claims hold devices that may be enough.
    FITS = 3
    TOO_COSTLY = 4
    SELECTOR_FAILS = 5


class NamedRequest(NamedTuple):
    """An alternative of the allocator, as its claim has it."""

    name: str
    spec: ExactDeviceRequest


class Availability(NodeGroups):
    def __init__(self, specs: Sequence[ResourceClaimSpec], inventory: DeviceInventory, faults: UpstreamFaults) -> None:
        self.faults = faults
        self.named: list[NamedRequest] = []
        self.constraints: list[DeviceConstraint] = []
        self.requirements = self._number(specs)
        super().__init__([self._filter(number, inventory) for number in range(len(self.named))], inventory, columns=5)
        self.blames = LruCache(64)  # For `explanation.py`.
        self._solutions = LruCache(512)
        self._wants_all = any(each.spec.allocation_mode == ALL for each in self.named)
        self._long_searches = 0
        self._picked: dict[int, list[tuple[int, NodeDevice]]] = {}  # By group.
        self._failures: dict[int, tuple[int, str]] = {}  # By group: an alternative, and how its selector fails.

    @staticmethod
    def of(
        specs: Sequence[ResourceClaimSpec], cluster: Cluster, faults: UpstreamFaults, few_nodes: bool = False
    ) -> "Availability":
        """With `few_nodes` it is only for `fits_on`, and displaces none that has judged every node."""
        inventory = cluster.index(DeviceInventory)
        cache = inventory.trial_availabilities if few_nodes else inventory.availabilities
        key = msgspec.json.encode(specs), faults, cluster.release
        return cache.get(key, lambda: Availability(specs, inventory, faults))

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
                    self.named.append(NamedRequest(name, each))
                requests.append(tuple(range(first, len(alternatives))))
        distinct = tuple(not rule.match_attribute for rule in self.constraints)
        return Requirements(tuple(requests), tuple(alternatives), distinct)

    def _filter(self, alternative: int, inventory: DeviceInventory) -> DeviceFilter:
        spec, constraints = self.named[alternative].spec, self.requirements.alternatives[alternative].constraints
        return DeviceFilter(
            class_name=spec.device_class_name,
            selectors=spec.selectors,
            tolerations=spec.tolerations,
            capacity=tuple(spec.capacity.requests.items()) if spec.capacity else (),
            attributes=tuple(map(self.attribute_of_constraint, constraints)),
            admin_access=spec.admin_access,
            needs_whole_pool=inventory.cluster.release.skips_incomplete_pools,
        )

    def attribute_of_constraint(self, number: int) -> str:
        return self.constraints[number].match_attribute or self.constraints[number].distinct_attribute

    @property
    def answers(self) -> Column:
        """A NodeAnswer for each row."""
        return self._by_row(_ANSWER)

    def answer_at(self, row: int) -> int:
        return int(self._results[_ANSWER][self._group_of_row[row]])

    def gaps(self) -> Reals:
        """How badly each node misses, from 0 to 1. Only one that has no device of the claims' classes gets 1."""
        return np.minimum(self._by_row(_PERCENT_MISSING), np.where(self.has_class, 90, 100)) / 100

    @property
    def preferences(self) -> Column:
        """For each node that fits, the sum of `preference_of` over the requests that have `firstAvailable`."""
        return self._by_row(_PREFERENCE)

    def slots(self, emptied: Mask | None) -> Column:
        """At most how many times each node could allocate the claims, if no claim held devices on `emptied`."""
        slots = self._by_row(_SLOTS)
        return slots if emptied is None else np.where(emptied, self._by_row(_SLOTS_IF_EMPTY), slots)

    def picked_at(self, row: int) -> list[tuple[int, NodeDevice]]:
        """The allocation on a node that fits: each device, after the alternative that takes it."""
        return self._picked[int(self._group_of_row[row])]

    def failure_at(self, row: int) -> tuple[int, str]:
        return self._failures[int(self._group_of_row[row])]

    def fits_on(self, row: int, freed: Set[str] = frozenset()) -> bool:
        """On one node, if the claims with these keys were deallocated. It needs no `refresh`."""
        reach = self.reach_of(row)
        devices = self.devices_of(reach, freed)
        problem = self.problem_of(reach, devices)
        if (solution := self._solutions.values.get(problem)) is None:
            # This search is not sliced, so it is kept short, and its result is not kept.
            solution = finish(allocate(self.requirements, problem, FEW_STEPS))
        return not (isinstance(solution, Unsolved) or self._failed_selector(reach, devices, solution))

    def _concerns(self, pool: DevicePool) -> bool:
        """A pool that is still being published may yet bring devices that a request for all of them must have."""
        return (self._wants_all and not (pool.is_complete and pool.is_valid)) or super()._concerns(pool)

    def _judge(self, number: int) -> Sliced[None]:
        reach = self._groups[number]
        devices = self.devices_of(reach)
        problem, work = self.problem_of(reach, devices), 15 + 3 * len(devices) * len(self.named)
        solution: Picks | Unsolved | None = self._solutions.values.get(problem)
        if solution is None:
            self._stale_groups.add(number)
            steps = MOST_STEPS if self._long_searches < MOST_LONG_SEARCHES else FEW_STEPS
            solution = yield from allocate(self.requirements, problem, steps)
            solution = yield from as_kube_scheduler_would(self.faults, self.requirements, problem, solution, steps)
            self._long_searches += solution is Unsolved.TOO_COSTLY
            self._solutions.put(problem, solution)
            yield 2 * work
            return
        answer, missing, preference = NodeAnswer.FITS, 0, 0
        if failure := self._failed_selector(reach, devices, () if isinstance(solution, Unsolved) else solution):
            answer, self._failures[number] = NodeAnswer.SELECTOR_FAILS, failure
        elif solution is Unsolved.TOO_COSTLY:
            answer = NodeAnswer.TOO_COSTLY
        elif isinstance(solution, Unsolved):
            answer, missing = self._shortfall(problem, devices)
        else:
            candidates = self._candidates(devices)
            self._picked[number] = [(alternative, candidates[device]) for alternative, device in solution]
            preference = sum(map(self._preference, {alternative for alternative, _ in solution}))
        results = answer, missing, preference, *self._slots(devices)
        for column, value in zip(self._results, results, strict=True):
            column[number] = value
        yield work

    def _slots(self, devices: list[NodeDevice]) -> tuple[int, int]:
        """Now, and if no claim held any device. Each request is counted as if it had the devices to itself."""
        now = if_empty = UNBOUNDED
        is_shared = any(each.device.allow_multiple_allocations for each in devices)
        for alternatives in () if is_shared else self.requirements.requests:
            own_now = own_if_empty = 0
            for number in alternatives:
                verdicts, spec = [each.ruled_out[number] for each in devices], self.named[number].spec
                free, count = verdicts.count(None), max(spec.count, 1) if spec.allocation_mode != ALL else 1
                own_now += UNBOUNDED if spec.admin_access else free // count
                own_if_empty += UNBOUNDED if spec.admin_access else (free + sum(map(is_held, verdicts))) // count
            now, if_empty = min(now, own_now), min(if_empty, own_if_empty)
        return now, if_empty

    def _preference(self, alternative: int) -> int:
        if "/" not in self.named[alternative].name:
            return 0
        return next(
            preference_of(each.index(alternative)) for each in self.requirements.requests if alternative in each
        )

    def _shortfall(self, problem: AllocationProblem, devices: list[NodeDevice]) -> tuple[NodeAnswer, int]:
        """For a node that does not fit. The percentage is for `gaps`, and puts devices in use before none at all."""
        if not devices:
            return NodeAnswer.NO_DEVICES, 100
        any_held, worst = any(any(map(is_held, each.ruled_out)) for each in devices), 0.0
        for alternatives in self.requirements.requests:
            parts = []
            for number in alternatives:
                free = sum(each.ruled_out[number] is None for each in devices)
                held = sum(is_held(each.ruled_out[number]) for each in devices)
                count = problem.counts[number] or (held if self.named[number].spec.allocation_mode == ALL else 0)
                if 0 < count <= free + held:
                    parts.append(1 - free / count)
            if not (parts and any_held):
                return NodeAnswer.TOO_FEW, 80
            worst = max(worst, min(parts))
        return NodeAnswer.IN_USE, 10 + int(60 * worst)

    def problem_of(self, reach: Reach, devices: list[NodeDevice]) -> AllocationProblem:
        """The problem has numbers in place of names, and only usable devices, so like nodes pose the same one."""
        bits: dict[DeviceAttribute, int] = {}
        counters: dict[tuple[PoolId, CounterId], int] = {}
        left: list[int] = []
        attributes = list(map(self.attribute_of_constraint, range(len(self.constraints))))
        found = []
        for each in self._candidates(devices):
            pool, position, usage, ruled_out, shares = each
            device, alternatives = pool.devices[position], 0
            for number, obstacle in enumerate(ruled_out):
                alternatives |= (obstacle is None) << number
            entry = self._for_upstream_faults(each, alternatives) if any(self.faults) else UsableDevice(alternatives)
            if not (attributes or device.consumes_counters or device.allow_multiple_allocations):
                found.append(entry)
                continue
            own = [_as_bits(attribute_of(pool.id.driver, device, name), bits) for name in attributes]
            needs = []
            for counter, amount in usage.counters_needed(position).items():
                if (number := counters.setdefault((pool.id, counter), len(left))) == len(left):
                    left.append(usage.counters.get(counter, 0))
                needs.append((number, amount))
            entry = entry._replace(values=tuple(own), counters=tuple(needs))
            if device.allow_multiple_allocations and not usage.is_held_whole(device):
                entry = entry._replace(capacity=usage.capacity_left(device), shares=tuple(shares))
            found.append(entry)
        counts = tuple(self._count(number, reach, devices) for number in range(len(self.named)))
        return AllocationProblem(counts, tuple(found), tuple(left))

    def _candidates(self, devices: list[NodeDevice]) -> list[NodeDevice]:
        if any(self.faults):
            return [each for each in devices if any(map(is_selected, each.ruled_out))]
        return [each for each in devices if None in each.ruled_out]

    def _for_upstream_faults(self, each: NodeDevice, alternatives: int) -> UsableDevice:
        selected = refused_late = 0
        for number, (ruled_out, share) in enumerate(zip(each.ruled_out, each.shares, strict=True)):
            selected |= is_selected(ruled_out) << number
            if ruled_out and ruled_out.obstacle in (Obstacle.TAINT, Obstacle.ATTRIBUTE):
                is_free = not each.usage.obstacle(each.position, share, self._filters[number])
                refused_late |= is_free << number
        return UsableDevice(alternatives, selected=selected, refused_late=refused_late)

    def _count(self, alternative: int, reach: Reach, devices: list[NodeDevice]) -> int:
        spec = self.named[alternative].spec
        if spec.allocation_mode != ALL:
            return max(spec.count, 0)
        if not all(pool.is_complete and pool.is_valid for pool, _ in reach):
            return 0
        return sum(is_selected(each.ruled_out[alternative]) for each in devices)

    def _failed_selector(self, reach: Reach, devices: list[NodeDevice], picks: Picks) -> tuple[int, str] | None:
        """kube-scheduler evaluates a selector only on the free devices that it passes on its way to an allocation."""
        if not any(each.has_failures for pool, _ in reach for each in self._suitability_of(pool)):
            return None
        candidates = self._candidates(devices)
        last_picked = {alternative: candidates[number] for alternative, number in picks}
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


@dataclass(frozen=True, slots=True)
class FitsByNow:
    """Whether any of the nodes whose devices were in use can allocate the claims now."""

    availability: Availability
    nodes: bytes  # A bit for each row, as `np.packbits` lays them out.

    def __call__(self) -> bool:
        availability = self.availability
        if not availability.is_nearly_fresh:  # The pod's own attempt will catch up, in slices.
            return True
        finish(availability.refresh())
        fits = np.packbits(availability.answers == NodeAnswer.FITS.value)[: len(self.nodes)]
        return bool(np.count_nonzero(fits & np.frombuffer(self.nodes, np.uint8)))


def preference_of(position: int) -> int:
    """What a request adds to a node's score, by the position in `firstAvailable` of the entry that the node meets."""
    return MOST_ALTERNATIVES - position


def _as_bits(attribute: DeviceAttribute | None, bits: dict[DeviceAttribute, int]) -> int:
    """A bit for each of the attribute's values. `bits` has those of the values that were seen before."""
    return sum({bits.setdefault(value, 1 << len(bits)) for value in attribute.values}) if attribute else 0
