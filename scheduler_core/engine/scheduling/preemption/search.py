"""Finds the node where evicting the fewest and least important pods makes room. It evicts nothing itself."""

import zlib
from collections import Counter
from collections.abc import Callable, Container, Iterator
from itertools import zip_longest
from math import inf
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.reporting.evidence import Preemption, Victim
from scheduler_core.engine.scheduling.cycle import independent_batches, run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter, histogram, reason_counts
from scheduler_core.engine.scheduling.preemption.budgets import Budget, Budgets, overspent
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.plugins.stages import DefaultPreemption
from scheduler_core.policy.policy import Policy

# kube-scheduler searches on until it finds a node where no budget is broken. That can take seconds, on the one thread.
MOST_CANDIDATES = 1000


class Candidate(NamedTuple):
    row: int
    victims: list[Pod]  # The most important first.
    broken_budgets: dict[str, list[str]]


class Plan(NamedTuple):
    victims: list[Pod]
    record: Preemption


def _started(pod: Pod) -> float:
    return pod.status.start_time.timestamp() if pod.status.start_time else inf


def _importance(pod: Pod) -> tuple[int, float, str]:
    return -pod.priority, _started(pod), pod.key


# kube-scheduler's tie-breaks in order. The lowest value wins.
CRITERIA: list[tuple[str, Callable[[Candidate], float]]] = [
    ("it breaks the fewest disruption budgets", lambda node: len(node.broken_budgets)),
    ("its most important victim has the lowest priority", lambda node: node.victims[0].priority),
    # Each priority is shifted above zero, or a second victim of negative priority would make a node look better.
    ("it needs the fewest and least important victims", lambda node: sum(v.priority + (1 << 31) for v in node.victims)),
    ("it needs the fewest victims", lambda node: len(node.victims)),
    ("its most important victim started last", lambda node: -_started(node.victims[0])),
]


class Search:
    def __init__(
        self,
        verdict: Verdict,
        policy: Policy,
        args: DefaultPreemption.Args,
        budgets: Budgets,
        spared: Container[str] = (),
    ) -> None:
        self._pod, self._cluster, self._profile = verdict.pod, verdict.cluster, policy.profile_for(verdict.pod)
        self._policy, self._args, self._budgets, self._spared = policy, args, budgets, spared
        self._worth_trying = verdict.cluster.nodes.present & ~verdict.hopeless
        self._without_victims = int(np.count_nonzero(self._worth_trying))
        self._still_failing: Counter[str] = Counter()

    def best_plan(self) -> Plan | None:
        candidates = self._candidates()
        if not candidates:
            return None
        best, why = candidates, "it is the only node where eviction helps"
        for criterion, measure in CRITERIA:
            if len(best) > 1:
                least = min(map(measure, best))
                best, why = [candidate for candidate in best if measure(candidate) == least], criterion
        row, victims, broken = best[0]
        if len(best) > 1:
            why = f"it is one of {len(best)} equally good nodes"
        named = [Victim(pod.namespace, pod.name, pod.uid, pod.priority, broken.get(pod.uid, [])) for pod in victims]
        return Plan(victims, Preemption(self._cluster.nodes.names[row], named, len(candidates), why))

    def why_not(self) -> str:
        """Once `best_plan` has found none."""
        total, counts = self._cluster.nodes.count, dict(self._still_failing)
        counts["Preemption is not helpful for scheduling"] = total - int(np.count_nonzero(self._worth_trying))
        counts["No preemption victims found for incoming pod"] = self._without_victims
        return f"0/{total} nodes are available: {histogram(counts)}."

    def _candidates(self) -> list[Candidate]:
        """Like kube-scheduler, it stops once it has enough of which one breaks no budget."""
        rows = self._promising_rows()
        if not rows:
            return []
        share = int(np.count_nonzero(self._worth_trying)) * self._args.min_candidate_nodes_percentage // 100
        enough = max(share, self._args.min_candidate_nodes_absolute, 1)
        start = zlib.crc32(self._pod.key.encode()) % len(rows)
        rows, budgets = rows[start:] + rows[:start], self._budgets.by_namespace()
        found: list[Candidate] = []
        for offset in range(0, len(rows), enough):
            for batch in independent_batches(self._pod, self._profile, self._cluster, rows[offset : offset + enough]):
                found += self._dry_run(batch, budgets)
            keeps_budgets = not all(candidate.broken_budgets for candidate in found)
            if len(found) >= (enough if keeps_budgets else max(enough, MOST_CANDIDATES)):
                break
        return found

    def _promising_rows(self) -> list[int]:
        """Leaves out, without moving any pod, the nodes that would lack resources even with every lesser pod gone."""
        pod, cluster = self._pod, self._cluster
        rows = self._worth_trying & _with_pods_below(pod.priority, cluster)
        if np.count_nonzero(rows) and (fit := self._profile.at("filter", NodeResourcesFit)):
            with cluster.usage.without_priorities_below(pod.priority):
                failed = [
                    FailedFilter(fit, rejection, rejection.nodes & rows) for rejection in fit.filter(pod, cluster)
                ]
            too_small = np.logical_or.reduce([failure.nodes for failure in failed])
            self._still_failing.update(reason_counts(failed))
            self._without_victims -= int(np.count_nonzero(too_small))
            rows &= ~too_small
        promising: list[int] = rows.nonzero()[0].tolist()
        return promising

    def _dry_run(self, rows: list[int], budgets: dict[str, list[Budget]]) -> Iterator[Candidate]:
        """Takes every lesser pod off these nodes, then puts back, in step, each one that leaves room."""
        placed = self._cluster.placed
        lesser = {row: sorted(filter(self._is_lesser, placed.by_row[row].values()), key=_importance) for row in rows}
        victims: dict[int, list[Pod]] = {}
        try:
            for pod in (pod for pods in lesser.values() for pod in pods):
                placed.remove(pod.uid)
            failed, fits = self._filter([row for row in rows if lesser[row]])
            self._still_failing.update(reason_counts(failed))
            self._without_victims -= sum(map(bool, lesser.values()))
            turns = [_reprieve_order(row, pods, budgets) for row, pods in lesser.items() if fits[row]]
            for turn in zip_longest(*turns):
                returning = dict(filter(None, turn))
                for row, pod in returning.items():
                    placed.add(pod, row)
                _, fits = self._filter(list(returning))
                for row, pod in returning.items():
                    if not fits[row]:
                        victims.setdefault(row, []).append(placed.remove(pod.uid).pod)
        finally:
            for row, pods in lesser.items():
                for pod in pods:
                    if pod.uid not in placed.by_uid:
                        placed.add(pod, row)
        for row, pods in victims.items():
            broken = overspent(lesser[row], budgets)
            yield Candidate(row, sorted(pods, key=_importance), {p.uid: broken[p.uid] for p in pods if p.uid in broken})

    def _is_lesser(self, other: Pod) -> bool:
        foreign = self._args.own_pods_only and not self._policy.owns(other)
        return other.priority < self._pod.priority and not foreign and other.uid not in self._spared

    def _filter(self, rows: list[int]) -> tuple[list[FailedFilter], Mask]:
        return run_filters(self._pod, self._profile, self._cluster, self._cluster.nodes.at_rows(rows))


def _reprieve_order(row: int, pods: list[Pod], budgets: dict[str, list[Budget]]) -> list[tuple[int, Pod]]:
    """Pods that a budget protects get the first chance to stay."""
    protected = overspent(pods, budgets)
    return [(row, pod) for pod in sorted(pods, key=lambda pod: pod.uid not in protected)]


def _with_pods_below(priority: int, cluster: Cluster) -> Mask:
    mask, priorities = cluster.nodes.none(), cluster.placed.priorities
    for level in priorities:
        if level < priority:
            mask |= priorities.column(level) > 0
    return mask
