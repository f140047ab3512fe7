"""Finds the victims on many nodes at once, by kube-scheduler's method.

Every pod that may be evicted is taken off its node. Where the preemptor then fits, the pods are put back one at a time,
the most important first, and each stays if the preemptor still fits. All nodes take these steps together.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Measure
from scheduler_core.cluster.node_infos import NodeInfos, TrialEvictions
from scheduler_core.cluster.slices import COLUMN_WORK, Sliced
from scheduler_core.engine.scheduling.cycle import prepare, run_counting_filters, run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.preemption.budgets import Budgets
from scheduler_core.framework.preemption import Candidate, importance
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.profile import Profile


class DryRunResult(NamedTuple):
    candidates: list[Candidate]
    still_failing: list[FailedFilter]  # With every pod gone that may be evicted.


class DryRun:
    """The cluster may change between slices, so the caller checks that a node's result still holds."""

    def __init__(
        self,
        pod: Pod,
        profile: Profile,
        cluster: Cluster,
        measures: Iterable[Measure],
        evictable_on: Callable[[int], list[Pod]],
        budgets: Budgets,
    ) -> None:
        """`measures` are what the pod's filters count."""
        self._pod, self._profile, self._cluster, self._measures = pod, profile, cluster, list(measures)
        self.refused_by_other_rules: set[int] = set()  # Rows, at any step, and for anything but a lack of room.
        self._evictable_on, self._budgets = evictable_on, budgets
        self._pass_work = COLUMN_WORK * (1 + len(self._measures) + len(pod.spec.volumes)) + len(pod.shape.host_ports)

    def run(self, rows: list[int]) -> Sliced[DryRunResult]:
        evictable = {}
        for row in rows:
            if pods := self._evictable_on(row):
                evictable[row] = pods
            yield 1 + len(pods) // 2
        if not evictable:
            return DryRunResult([], [])
        infos = self._infos((yield from self._evict(evictable)))
        among = self._cluster.nodes.at_rows(list(evictable))
        failed, fits = run_filters(self._pod, self._profile, self._cluster, infos, among)
        for failure in failed:
            if not failure.rejection.lacks:
                self.refused_by_other_rules.update(failure.nodes.nonzero()[0].tolist())
        fitting = {row: evictable[row] for row in fits.nonzero()[0].tolist()}
        yield 2 * self._pass_work
        return DryRunResult((yield from self._reprieve(fitting)) if fitting else [], failed)

    def _reprieve(self, evictable: dict[int, list[Pod]]) -> Sliced[list[Candidate]]:
        protected: dict[int, dict[str, list[str]]] = {}
        for row, pods in evictable.items():
            pods.sort(key=importance)
            if broken := self._budgets.overspent(pods):
                protected[row] = broken
                pods.sort(key=lambda pod: pod.uid not in broken)  # Pods that a budget protects get the first chance.
            yield 1 + len(pods) * (1 + self._budgets.work_for_a_pod)
        trial = yield from self._evict(evictable)
        for turn in range(int(trial.sizes.max())):
            nodes = (trial.sizes > turn).nonzero()[0]
            returning = trial.starts[nodes] + turn
            trial.gone[returning] = False
            trial.gone[returning] = self._refused(self._infos(trial), trial.rows[nodes])
            yield self._pass_work + len(trial.pods) // 200
            yield from prepare(self._pod, self._profile, self._cluster)
        candidates, gone = [], trial.gone.tolist()
        for (row, pods), start in zip(evictable.items(), trial.starts.tolist(), strict=True):
            if victims := [pod for position, pod in enumerate(pods, start) if gone[position]]:
                broken = protected.get(row, {})
                if broken:
                    victims.sort(key=importance)
                    broken = {pod.uid: broken[pod.uid] for pod in victims if pod.uid in broken}
                candidates.append(Candidate(row, victims, broken))
            yield 2 + len(pods) // 8 + 2 * len(protected.get(row, ()))
        return candidates

    def _infos(self, trial: TrialEvictions) -> NodeInfos:
        return NodeInfos(self._cluster, self._pod, trial, self._profile.nominees_as_bound)

    def _refused(self, infos: NodeInfos, rows: Rows) -> Mask:
        refused = np.zeros(len(rows), bool)
        for rejection in run_counting_filters(self._pod, self._profile, self._cluster, infos):
            refused |= (here := rejection.nodes[rows])
            if not rejection.lacks:
                self.refused_by_other_rules.update(rows[here].tolist())
        return refused

    def _evict(self, evictable: dict[int, list[Pod]]) -> Sliced[TrialEvictions]:
        trial = TrialEvictions(np.fromiter(evictable, np.intp, len(evictable)), list(evictable.values()))
        for measure in self._measures:
            yield from prepare(self._pod, self._profile, self._cluster)
            yield from trial.prepare(measure, measure.by_node(self._cluster.placed))
        yield from prepare(self._pod, self._profile, self._cluster)
        return trial
