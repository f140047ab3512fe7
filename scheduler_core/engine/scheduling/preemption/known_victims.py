"""Spares a preemptor the dry runs that a like pod has made already.

Where a node refuses a pod only for lack of room, and no other rule counts any of the node's pods, the victims follow
from three things: the node's pods, its free room, and what their budgets allow. They hold for as long as those do.
"""

from collections.abc import Hashable
from functools import cache
from math import inf

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.measures import Measure, Requested
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import COLUMN_WORK, Sliced
from scheduler_core.engine.scheduling.preemption.budgets import Budgets
from scheduler_core.engine.scheduling.preemption.dry_run import DryRun, DryRunResult
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.preemption import Candidate
from scheduler_core.objects.pod import Pod

KINDS_OF_PREEMPTOR = 8
NODES_AT_ONCE = 200
KEPT_SECONDS = 60  # After the latest search. The results refer to pods that may be long gone.


# A node's pods, the keys of their budgets, what those allow, and the node's free amount of each resource.
_Circumstances = tuple[tuple[Pod, ...], frozenset[str], Hashable, tuple[int, ...]]
_ByRow = dict[int, tuple[_Circumstances, Candidate | None]]  # None where no eviction makes room.


class KnownVictims:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_preemptor = LruCache(KINDS_OF_PREEMPTOR)
        self._expires_at = inf

    def of(self, kind_of_preemptor: Hashable) -> _ByRow:
        self._expires_at = self._cluster.now + KEPT_SECONDS
        return self._by_preemptor.get(kind_of_preemptor, dict)

    def expire(self) -> None:
        if self._cluster.now >= self._expires_at:
            self._by_preemptor.clear()
            self._expires_at = inf


class SharedDryRuns:
    """For one search. It makes only the dry runs whose outcome is not known."""

    def __init__(self, verdict: Verdict, known: _ByRow, budgets: Budgets) -> None:
        self.skipped: list[int] = []  # Eviction cannot help on these nodes, and only a dry run would say why not.
        self._pod, self._cluster, self._known, self._budgets = verdict.pod, verdict.cluster, known, budgets
        self._resources = sorted(verdict.pod.requests)
        others = [measure for measure in verdict.infos.measures if not isinstance(measure, Requested)]
        self._only_room_matters = self._hold_no_pod_counted_by(others)
        self._futile = verdict.hopeless.copy()
        for failure in verdict.failed:
            if not failure.rejection.lacks:
                self._only_room_matters &= ~failure.nodes
                if measures := failure.rejection.measures:
                    self._futile |= failure.nodes & self._hold_no_pod_counted_by(measures)

    def run(self, dry_run: DryRun, rows: list[int]) -> Sliced[DryRunResult]:
        among = np.array(rows)
        futile, only_room = self._futile[among], self._only_room_matters[among]
        if with_lower_nominees := self._rows_with_lower_nominees():
            only_room &= ~np.isin(among, list(with_lower_nominees))
        self.skipped += among[futile].tolist()
        found, unknown = [], {}
        for row, now in (yield from self._circumstances(among[only_room & ~futile].tolist())).items():
            then, candidate = self._known.get(row) or (None, None)
            if now != then:
                unknown[row] = now
            elif candidate:
                found.append(candidate)
            else:
                self.skipped.append(row)
        yield COLUMN_WORK + len(rows)
        if not (to_try := [*unknown, *among[~only_room & ~futile].tolist()]):
            return DryRunResult(found, [])
        candidates, failed = yield from dry_run.run(to_try)
        by_row = {candidate.row: candidate for candidate in candidates}
        unfit_to_share = dry_run.refused_by_other_rules | self._rows_with_lower_nominees()
        # The dry run came in slices, and a node may have changed.
        for row, now in (yield from self._circumstances(list(unknown))).items():
            if now == unknown[row] and row not in unfit_to_share:
                self._known[row] = now, by_row.get(row)
        return DryRunResult(found + candidates, failed)

    def _circumstances(self, rows: list[int]) -> Sliced[dict[int, _Circumstances]]:
        by_row = {}
        for start in range(0, len(rows), NODES_AT_ONCE):
            some, work = rows[start : start + NODES_AT_ONCE], COLUMN_WORK
            infos, allowances = NodeInfos(self._cluster, self._pod), cache(self._budgets.allowances)
            free_room = zip(*(infos.free(resource)[some].tolist() for resource in self._resources), strict=True)
            for row, free in zip(some, free_room, strict=True):
                pods, known = tuple(self._cluster.placed.by_row[row].values()), self._known.get(row)
                if known and known[0][0] == pods:
                    budgets = known[0][1]
                else:
                    budgets = self._budgets.keys_of(pods)
                    work += len(pods) * (1 + self._budgets.work_for_a_pod)
                by_row[row] = pods, budgets, allowances(budgets), free
            yield work + 3 * len(some)
        return by_row

    def _rows_with_lower_nominees(self) -> set[int]:
        """A node's free room does not count these nominated pods, and a plugin may keep room for them all the same."""
        return self._cluster.nominator.rows_below(self._pod.priority)

    def _hold_no_pod_counted_by(self, measures: list[Measure]) -> Mask:
        nodes = self._cluster.nodes.present.copy()
        for measure in measures:
            nodes &= measure.by_node(self._cluster.placed) == 0
        return nodes
