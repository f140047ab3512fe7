"""Tries a gang's members on the cache one after another, each in the room that those before it have left."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import CYCLE_WORK, Sliced, finish
from scheduler_core.engine.reporting.evidence import Evidence
from scheduler_core.engine.scheduling.cycle import judge, prepare
from scheduler_core.engine.scheduling.gangs.demand import Among, Demand, LikeMembers, Shortfall, fitted
from scheduler_core.engine.scheduling.gangs.domains import choices
from scheduler_core.engine.scheduling.gangs.wording import kept_room_remark, what_it_needs
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.engine.scheduling.retry import wake_condition
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import PODS

FEW_MEMBERS = 16  # So many are tried within one step, and so many keep evidence about every node.
MOST_CHOICES = 1000  # Of topology domains.


class Placed(NamedTuple):
    pod: Pod
    row: int
    evidence: Evidence


class Blocked(NamedTuple):
    """The first member that did not fit, as it was judged beside those that did."""

    pod: Pod
    message: str
    cause: str
    needs: str  # Such as "needs 8 GPUs and the most free on a node is 6".
    evidence: Evidence
    triggers: frozenset[Trigger]
    until: float


@dataclass(slots=True)
class Trial:
    missing: int  # With 0, the members of `placed` are left reserved.
    placed: list[Placed] = field(default_factory=list)
    blocked: Blocked | None = None


# Runs a trial that is too long for a transaction, and takes its reservations back unless it succeeds.
Hold = Callable[[Sliced[Trial], list[Pod]], Sliced[Trial]]


class TrialSearch:
    """The demand must have enough pods for its minimum. Without `hold`, each trial is done at once."""

    def __init__(
        self, demand: Demand, cluster: Cluster, evidence: Callable[[Verdict], Evidence], hold: Hold | None = None
    ) -> None:
        self._demand, self._cluster, self._evidence, self._hold = demand, cluster, evidence, hold
        # Members past the minimum take their own turns in the queue, unless they must share its domain.
        self._places_all = any(group.topologies for group in demand.groups)

    def run(self) -> Sliced[Trial]:
        """The first trial that succeeds, or else the one that came nearest."""
        best: Trial | None = None
        for among in islice(choices(self._demand, self._cluster), MOST_CHOICES):
            for groups, pack in self._orders(among, best):
                if best:
                    yield CYCLE_WORK * (2 + min(len(best.placed), FEW_MEMBERS) + len(groups) // 8)
                trial = yield from self._try(self._place(groups, among, pack))
                if not trial.missing:
                    return trial
                best = trial if best is None or trial.missing < best.missing else best
        assert best is not None
        return best

    def _orders(self, among: Among, best: Trial | None) -> Iterator[tuple[list[LikeMembers], bool]]:
        """Members of several shapes may fit only in another order, or only if each takes the tightest node."""
        groups = self._demand.groups
        could_fit = (best is None and len(groups) == 1) or self._demand.could_fit(self._cluster, among)
        if could_fit or best is None:
            yield groups, False
        if could_fit and len(groups) > 1:
            yield groups, True
            choosiest = sorted(groups, key=lambda group: np.count_nonzero(group.slots(self._cluster)))
            if choosiest != groups:
                yield choosiest, True
            if groups[::-1] != choosiest:
                yield groups[::-1], True

    def _try(self, placing: Sliced[Trial]) -> Sliced[Trial]:
        pods = self._demand.pods
        if self._hold and (len(pods) if self._places_all else self._demand.gang.missing) > FEW_MEMBERS:
            return (yield from self._hold(placing, pods))
        with self._cluster.transaction() as transaction:
            trial = finish(placing)
            if not trial.missing:
                transaction.keep()
        return trial

    def _place(self, groups: list[LikeMembers], among: Among, pack: bool) -> Sliced[Trial]:
        shortfall, trial = Shortfall(self._demand.gang), Trial(0)
        nominated = self._cluster.nominator.by_uid
        # A nominated member goes first, since the others cannot use the room that is kept for it.
        left = {group: sorted(group.pods, key=lambda pod: pod.uid not in nominated)[::-1] for group in groups}

        def fill(group: LikeMembers, wanted: Callable[[str], bool]) -> Sliced[None]:
            pods, refused = left[group], []
            while pods and wanted(group.role):
                pod = pods.pop()
                yield from prepare(pod, group.profile, self._cluster)
                if self._place_one(pod, group, among, pack, trial):
                    shortfall.count(group.role)
                else:
                    refused.append(pod)
                    if pod.uid not in nominated:
                        break
                yield CYCLE_WORK
            pods += reversed(refused)

        placed_before = -1
        while shortfall.missing and placed_before < len(trial.placed):  # A member may have affinity for a later one.
            placed_before = len(trial.placed)
            for group in groups:
                yield from fill(group, shortfall.wants)
            if len(groups) == 1:
                break
        if shortfall.missing:
            group = next(group for group in groups if left[group] and shortfall.wants(group.role))
            trial.missing, trial.blocked = shortfall.missing, self._blocked(left[group][-1], group, among)
        elif self._places_all:
            for group in groups:
                yield from fill(group, lambda role: True)
        return trial

    def _place_one(self, pod: Pod, group: LikeMembers, among: Among, pack: bool, trial: Trial) -> bool:
        cluster = self._cluster
        pod = cluster.pods[pod.uid]  # Its status may have changed since an earlier slice.
        nodes = fitted(among[group], cluster) if group in among else None
        verdict = judge(pod, group.profile, cluster, nodes)
        nominated, placed = cluster.nominator.by_uid.get(pod.uid), None
        if nominated and verdict.chosen_row != nominated.row:
            placed = self._before_its_fellows(pod, group, nominated.row, nodes, trial)
            verdict = verdict if placed else judge(pod, group.profile, cluster, nodes)
        if placed is None:
            if verdict.chosen_row is None:
                return False
            if pack and verdict.chosen != cluster.nominated.get(pod.uid):
                verdict.chosen_row = _tightest(verdict, group)
            placed = Placed(pod, verdict.chosen_row, self._evidence_of(verdict, trial))
        trial.placed.append(placed)
        reserve(pod, placed.row, group.profile, cluster)
        return True

    def _before_its_fellows(
        self, pod: Pod, group: LikeMembers, row: int, nodes: Mask | None, trial: Trial
    ) -> Placed | None:
        """A hard spread would count the later members that are nominated to this node, but not those on others."""
        cluster, members = self._cluster, self._demand.gang.members.waiting
        with cluster.transaction():
            for fellow in list(cluster.nominator.by_row[row].values()):
                if fellow.uid in members and fellow.uid != pod.uid:
                    cluster.nominate(fellow, "")
            verdict = judge(pod, group.profile, cluster, nodes)
            return Placed(pod, row, self._evidence_of(verdict, trial)) if verdict.chosen_row == row else None

    def _evidence_of(self, verdict: Verdict, trial: Trial) -> Evidence:
        few = len(trial.placed) < FEW_MEMBERS
        return self._evidence(verdict) if few else Evidence(self._cluster.nodes.count, len(verdict.rows))

    def _blocked(self, pod: Pod, group: LikeMembers, among: Among) -> Blocked:
        verdict = judge(pod, group.profile, self._cluster)
        until, cause = wake_condition(verdict), verdict.cause or "No topology domain holds the gang"
        label = next((topology.label for topology in reversed(group.topologies) if topology.required), "")
        needs = what_it_needs(verdict, label, fitted(among[group], self._cluster) if group in among else None)
        message = f"{verdict.message} {kept_room_remark(verdict, group.profile)}".rstrip()
        return Blocked(pod, message, cause, needs, self._evidence(verdict), until.triggers, until.at)


def _tightest(verdict: Verdict, group: LikeMembers) -> int:
    room = np.zeros(len(verdict.rows))
    for resource, amount in group.requests.items():
        if resource != PODS:
            room += verdict.cluster.usage.free(resource)[verdict.rows] / amount
    return int(verdict.rows[room.argmin()])
