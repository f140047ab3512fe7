"""The search for an allocation on one node. It sees only numbers, so nodes that pose the same problem share the answer.

It finds the allocation that kube-scheduler would: the first, in order of requests, alternatives and devices. It gets
there sooner by trying sets and not sequences, and only one of several devices that are alike.
"""

from collections import Counter
from enum import Enum, auto
from operator import ge, sub
from typing import NamedTuple

from scheduler_core.cluster.slices import Sliced
from scheduler_core.objects.devices import MOST_DEVICES_IN_A_CLAIM

MOST_DEVICES_IN_A_POD = 256  # Each is a level of recursion.
STEPS_BETWEEN_YIELDS = 200
STEP_WORK = 3

Amount = tuple[int, ...]  # One number for each capacity of a device.


class Alternative(NamedTuple):
    """One way to meet a request."""

    claim: int
    admin_access: bool
    constraints: tuple[int, ...]
    takes_all: bool = False


class Requirements(NamedTuple):
    """What a pod's claims ask of any node. Requests, alternatives and constraints are numbered across the claims."""

    requests: tuple[tuple[int, ...], ...]  # The alternatives of each, the preferred first.
    alternatives: tuple[Alternative, ...]
    distinct: tuple[bool, ...]  # By constraint: whether its values must differ, and not match.


class UsableDevice(NamedTuple):
    alternatives: int  # A bit for each alternative that may take it.
    values: tuple[int, ...] = ()  # By constraint, a bit for each value of its attribute, which may be a list.
    counters: tuple[tuple[int, int], ...] = ()  # The counters from which its first user takes, and how much.
    capacity: Amount | None = None  # What is left of a device that can be shared.
    shares: tuple[Amount, ...] = ()  # By alternative, what it would take of that.
    # Only for `upstream_faults.py`, with a bit for each alternative:
    selected: int = 0  # Its selectors take the device.
    refused_late: int = 0  # The device is free for it, but has a taint or lacks a constraint's attribute.


class AllocationProblem(NamedTuple):
    counts: tuple[int, ...]  # By alternative, how many devices it needs. With 0, it cannot be met here.
    devices: tuple[UsableDevice, ...]
    counters: tuple[int, ...]  # What is left of each.


class Unsolved(Enum):
    IMPOSSIBLE = auto()
    TOO_COSTLY = auto()


Picks = tuple[tuple[int, int], ...]  # Pairs of an alternative and a device.


class OutOfSteps(Exception):
    pass


def allocate(requirements: Requirements, problem: AllocationProblem, most_steps: int) -> Sliced[Picks | Unsolved]:
    return AllocationSearch(requirements, problem, most_steps).run()


class AllocationSearch:
    def __init__(self, requirements: Requirements, problem: AllocationProblem, most_steps: int) -> None:
        self.picks: list[tuple[int, int]] = []
        self._requirements, self._counts, self._devices = requirements, problem.counts, problem.devices
        self._steps_left = most_steps
        self._candidates = [
            [number for number, device in enumerate(problem.devices) if device.alternatives >> alternative & 1]
            for alternative in range(len(problem.counts))
        ]
        self._counters = list(problem.counters)
        self._capacity = [device.capacity for device in problem.devices]
        self._claims_using: list[list[int]] = [[] for _ in problem.devices]
        # By constraint, after each pick: the values that any picked device has, or for a match, that all of them have.
        self._values = [[0 if distinct else -1] for distinct in requirements.distinct]
        self._claim_sizes: Counter[int] = Counter()

    def run(self) -> Sliced[Picks | Unsolved]:
        try:
            found = all(map(self._has_enough_devices, self._requirements.requests)) and (yield from self.meet(0))
        except OutOfSteps:
            return Unsolved.TOO_COSTLY
        return tuple(self.picks) if found else Unsolved.IMPOSSIBLE

    def _has_enough_devices(self, alternatives: tuple[int, ...]) -> bool:
        return any(map(self._may_be_met, alternatives))

    def _may_be_met(self, alternative: int) -> bool:
        return 0 < self._counts[alternative] <= len(self._candidates[alternative])

    def meet(self, request: int) -> Sliced[bool]:
        """This request, and all that follow it."""
        if request == len(self._requirements.requests):
            return True
        for alternative in filter(self._may_be_met, self._requirements.requests[request]):
            claim, count = self._requirements.alternatives[alternative].claim, self._counts[alternative]
            if self._claim_sizes[claim] + count <= MOST_DEVICES_IN_A_CLAIM:
                self._claim_sizes[claim] += count
                if (yield from self._pick(request, alternative, count, 0)):
                    return True
                self._claim_sizes[claim] -= count
        return False

    def _pick(self, request: int, alternative: int, count: int, start: int) -> Sliced[bool]:
        if not count:
            return (yield from self.meet(request + 1))
        candidates = self._candidates[alternative]
        tried: set[UsableDevice] = set()
        for at in range(start, len(candidates) - count + 1):
            if self._step():
                yield STEPS_BETWEEN_YIELDS * STEP_WORK
            number = candidates[at]
            if not self._claims_using[number]:
                if self._devices[number] in tried:
                    continue
                tried.add(self._devices[number])
            if self._is_free(alternative, number) and self._meets_constraints(alternative, number):
                self._take(alternative, number)
                if (yield from self._pick(request, alternative, count - 1, at + 1)):
                    return True
                self._give_back()
        return False

    def _step(self) -> bool:
        """Returns whether it is time to yield."""
        self._steps_left -= 1
        if self._steps_left < 0 or len(self.picks) >= MOST_DEVICES_IN_A_POD:
            raise OutOfSteps
        return not self._steps_left % STEPS_BETWEEN_YIELDS

    def _is_free(self, alternative: int, number: int) -> bool:
        claim, admin_access, _, _ = self._requirements.alternatives[alternative]
        device, users, left = self._devices[number], self._claims_using[number], self._capacity[number]
        if left is not None:
            if not all(map(ge, left, device.shares[alternative])):
                return False
        elif claim in users if admin_access else users:
            return False
        return bool(users) or all(self._counters[counter] >= amount for counter, amount in device.counters)

    def _meets_constraints(self, alternative: int, number: int) -> bool:
        values = self._devices[number].values
        for constraint in self._requirements.alternatives[alternative].constraints:
            if bool(values[constraint] & self._values[constraint][-1]) == self._requirements.distinct[constraint]:
                return False
        return True

    def _take(self, alternative: int, number: int) -> None:
        claim, _, constraints, _ = self._requirements.alternatives[alternative]
        device, left = self._devices[number], self._capacity[number]
        if left is not None:
            self._capacity[number] = tuple(map(sub, left, device.shares[alternative]))
        for counter, amount in () if self._claims_using[number] else device.counters:
            self._counters[counter] -= amount
        for constraint in constraints:
            so_far, own = self._values[constraint], device.values[constraint]
            so_far.append(so_far[-1] | own if self._requirements.distinct[constraint] else so_far[-1] & own)
        self._claims_using[number].append(claim)
        self.picks.append((alternative, number))

    def _give_back(self) -> None:
        alternative, number = self.picks.pop()
        device, left = self._devices[number], self._capacity[number]
        self._claims_using[number].pop()
        for constraint in self._requirements.alternatives[alternative].constraints:
            self._values[constraint].pop()
        for counter, amount in () if self._claims_using[number] else device.counters:
            self._counters[counter] += amount
        if left is not None:
            self._capacity[number] = tuple(map(sum, zip(left, device.shares[alternative], strict=True)))
