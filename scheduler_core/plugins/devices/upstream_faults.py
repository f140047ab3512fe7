"""Two faults of kube-scheduler's allocator, so that Berth can foretell its verdicts. Berth's own pods are spared them.

1. A device that a taint or a constraint rules out keeps the counters that were just checked for it, so other parts of
   the same hardware seem to be in use.
2. A subrequest for all devices takes the first, and then goes on as if it were the first subrequest.

Both depend on every step of the search, so this search takes each that kube-scheduler takes.
"""

from typing import NamedTuple

from scheduler_core.cluster.slices import Sliced
from scheduler_core.objects.devices import MOST_DEVICES_IN_A_CLAIM
from scheduler_core.objects.releases import Release
from scheduler_core.plugins.devices.allocator import (
    STEP_WORK,
    STEPS_BETWEEN_YIELDS,
    AllocationProblem,
    AllocationSearch,
    Picks,
    Requirements,
    Unsolved,
)


class UpstreamFaults(NamedTuple):
    leaks_counters: bool = False
    mixes_up_subrequests: bool = False

    @classmethod
    def of(cls, release: Release) -> "UpstreamFaults":
        return cls(not release.gives_back_unused_counters, not release.takes_all_devices_for_any_subrequest)


def as_kube_scheduler_would(
    faults: UpstreamFaults,
    requirements: Requirements,
    problem: AllocationProblem,
    correct: Picks | Unsolved,
    most_steps: int,
) -> Sliced[Picks | Unsolved]:
    if not any(faults):
        return correct
    mixes_up = any(requirements.alternatives[each].takes_all for later in requirements.requests for each in later[1:])
    leaks = any(device.counters and (device.refused_late or requirements.distinct) for device in problem.devices)
    if not (
        (faults.mixes_up_subrequests and mixes_up)
        or (faults.leaks_counters and leaks and correct is not Unsolved.IMPOSSIBLE)
    ):
        return correct
    found = yield from _FaultySearch(requirements, problem, most_steps, faults).run()
    return correct if found is Unsolved.TOO_COSTLY else found


class _FaultySearch(AllocationSearch):
    def __init__(
        self, requirements: Requirements, problem: AllocationProblem, most_steps: int, faults: UpstreamFaults
    ) -> None:
        super().__init__(requirements, problem, most_steps)
        self._faults = faults

    def _has_enough_devices(self, alternatives: tuple[int, ...]) -> bool:
        takes_all = any(self._requirements.alternatives[each].takes_all for each in alternatives)
        return takes_all or super()._has_enough_devices(alternatives)

    def meet(self, request: int) -> Sliced[bool]:
        if request == len(self._requirements.requests):
            return True
        for alternative in self._requirements.requests[request]:
            if (yield from self._pick_next(request, alternative, 0)):
                return True
        return False

    def _pick_next(self, request: int, alternative: int, picked: int) -> Sliced[bool]:
        claim, _, _, takes_all = self._requirements.alternatives[alternative]
        count = self._counts[alternative]
        if picked >= count:
            return bool(count) and (yield from self.meet(request + 1))
        if self._claim_sizes[claim] + count - picked > MOST_DEVICES_IN_A_CLAIM:
            return False
        selected = [number for number, device in enumerate(self._devices) if device.selected >> alternative & 1]
        for number in selected[picked : picked + 1] if takes_all else selected:
            if self._step():
                yield STEPS_BETWEEN_YIELDS * STEP_WORK
            device = self._devices[number]
            is_tried = (device.alternatives | device.refused_late) >> alternative & 1
            if not (is_tried and self._is_free(alternative, number)):
                continue
            if device.refused_late >> alternative & 1 or not self._meets_constraints(alternative, number):
                for counter, amount in device.counters if self._faults.leaks_counters else ():
                    self._counters[counter] -= amount
                continue
            self._take(alternative, number)
            self._claim_sizes[claim] += 1
            is_mixed_up = takes_all and self._faults.mixes_up_subrequests
            following = self._requirements.requests[request][0] if is_mixed_up else alternative
            if (yield from self._pick_next(request, following, picked + 1)):
                return True
            self._claim_sizes[claim] -= 1
            self._give_back()
        return False
