"""Lets plugins widen or veto the victims that a dry run finds."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Measure
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.engine.scheduling.preemption.dry_run import DryRun, DryRunResult
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.known_victims import SharedDryRuns
from scheduler_core.framework.preemption import Candidate, CandidateByAge, Eviction, VictimRule, importance
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.profile import Profile

MOST_ALTERNATIVES = 8  # Further dry runs of one node, each without the victims that were widened or vetoed so far.


class Reviewer:
    """For one unit's search under one rule."""

    def __init__(
        self,
        preemptors: Sequence[Pod],
        profile: Profile,
        rule: VictimRule,
        cluster: Cluster,
        history: EvictionHistory,
    ) -> None:
        self.rule, self.spared = rule, history.spared()
        self.has_vetoed = False
        self._own = {pod.uid for pod in preemptors}  # A trial may have reserved some of them.
        self.vetoed_rows: set[int] = set()  # Where eviction would make room, and no set of victims is allowed.
        self._preemptors, self._profile, self._cluster, self._history = preemptors, profile, cluster, history

    def under(self, profile: Profile) -> "Reviewer":
        return Reviewer(self._preemptors, profile, self.rule, self._cluster, self._history)

    def may_evict(self, pod: Pod) -> bool:
        if not self.rule.admits_pod(pod):
            return False
        uid = pod.uid
        return not (uid in self.spared or uid in self._own or uid in self._history.on_trial)

    def review(self, victims: list[Pod]) -> list[Pod] | None:
        """The victims, followed by the pods that must go with them. None if they may not be evicted."""
        while True:
            before = len(victims)
            for plugin in self._profile.victim_reviews:
                eviction = Eviction(self._preemptors, victims, self.rule, self._history.evicted)
                reviewed = plugin.review_victims(eviction, self._cluster)
                if reviewed is None or not all(map(self.may_evict, reviewed[len(victims) :])):
                    self.has_vetoed = True
                    return None
                victims = reviewed
            if len(victims) == before:
                return victims

    def candidate(self, row: int, victims: list[Pod], taken_along: int = 0) -> Candidate:
        victims = sorted(victims, key=importance)
        broken = self._history.budgets.overspent(victims)
        return (
            CandidateByAge(row, victims, broken, taken_along)
            if self.rule.youngest_first
            else Candidate(row, victims, broken)
        )

    def dry_run(
        self,
        pod: Pod,
        measures: Iterable[Measure],
        rows: list[int],
        chosen: Sequence[Pod] = (),
        within: Callable[[], AbstractContextManager[None]] | None = None,
        shared: SharedDryRuns | None = None,
    ) -> Sliced[DryRunResult]:
        """A dry run whose candidates have passed the review, together with the victims that are `chosen` already.

        With `within`, which opens a transaction, each run is done at once inside it.
        """
        cluster = self._cluster
        avoided: set[str] = set()
        best: dict[int, Candidate] = {}

        def evictable_on(row: int) -> list[Pod]:
            pods = filter(self.may_evict, cluster.placed.by_row[row].values())
            return [each for each in pods if each.uid not in avoided] if avoided else list(pods)

        def review(victims: list[Pod]) -> list[Pod] | None:
            reviewed = self.review([*chosen, *victims])
            return reviewed and reviewed[len(chosen) :]

        def run(rows: list[int]) -> Sliced[DryRunResult]:
            dry_run = DryRun(pod, self._profile, cluster, measures, evictable_on, self._history.budgets)
            work = shared.run(dry_run, rows) if shared and not avoided else dry_run.run(rows)
            if within is None:
                return (yield from work)
            with within():
                return finish(work)

        found, failed = yield from run(rows)
        if not any(plugin.has_a_say(cluster) for plugin in self._profile.victim_reviews):
            self.vetoed_rows.difference_update(rows)
            return DryRunResult(found, failed)
        helped = {candidate.row for candidate in found}
        for alternatives_left in range(MOST_ALTERNATIVES, -1, -1):
            again = []
            for candidate in found:
                row, victims = candidate.row, review(candidate.victims)
                if victims is None or len(victims) > len(candidate.victims):
                    again.append(row)
                    avoided.update(_objected_to(candidate.victims, review, vetoed=victims is None))
                    yield 3 * len(victims or ()) + 10 * len(candidate.victims)
                    if victims is None:
                        continue
                    candidate = self.candidate(row, victims, len(victims) - len(candidate.victims))
                elif self.rule.youngest_first:
                    candidate = self.candidate(row, victims)
                if row not in best or candidate.cost < best[row].cost:
                    best[row] = candidate
                yield 2 + len(candidate.victims)
            if not (again and alternatives_left):
                break
            found = (yield from run(again)).candidates
        self.vetoed_rows = self.vetoed_rows.difference(rows) | (helped - best.keys())
        return DryRunResult(list(best.values()), failed)


def _objected_to(victims: list[Pod], review: Callable[[list[Pod]], list[Pod] | None], vetoed: bool) -> list[str]:
    """The UIDs of the victims that bring on the veto or the widening, when the least important are taken first."""
    accepted: list[Pod] = []
    objected = []
    for victim in reversed(victims):
        reviewed = review([*accepted, victim])
        if reviewed is None or (not vetoed and len(reviewed) > len(accepted) + 1):
            objected.append(victim.uid)
        else:
            accepted.append(victim)
    return objected
