"""Finds the cheapest plans that work. Each is tried on the cluster, with the scheduler's own filters."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from typing import NamedTuple

from scheduler_core.advice.fixes import node_edits
from scheduler_core.advice.fixes.edits import Edits, NewNode, NodeEdit, PodEdit, cost_of, extended, idea_of
from scheduler_core.advice.fixes.owners import Owners
from scheduler_core.advice.fixes.platforms import on_other_systems, systems_of
from scheduler_core.advice.fixes.remedies import Choice, RefusingNode
from scheduler_core.advice.fixes.selectors import requirements_of
from scheduler_core.advice.fixes.targets import Targets
from scheduler_core.advice.fixes.trial import cluster_changed, edited_pod
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import is_daemon
from scheduler_core.policy.profile import Profile
from scheduler_core.simulation.pace import Pace

# A count and not a time, so that the same cluster always gets the same advice.
MOST_TRIALS = 400
COMBINATIONS_PER_NODE = 6
NODES_OF_A_KIND = 3  # For a backlog, which node is uncordoned matters.


class Found(NamedTuple):
    plan: Edits
    nodes: list[str]


class FixSearch:
    def __init__(
        self, pod: Pod, profile: Profile, cluster: Cluster, owners: Owners, targets: Targets, new_name: str, pace: Pace
    ) -> None:
        self._pod, self._profile, self._cluster = pod, profile, cluster
        self._targets, self._new_name, self._pace = targets, new_name, pace
        self._owners, self._systems = owners, systems_of(pod, requirements_of(pod), cluster.nodes)
        self._queue: list[tuple[int, int, str, Edits]] = []
        self._order = count()
        self._seen: set[tuple[str, Edits]] = set()
        self._outcomes: dict[Edits, list[str]] = {}
        self._reach_other_systems: set[Edits] = set()
        self._trials = 0
        self._cluster_only = False

    def fixes(self, failed: list[FailedFilter], limit: int) -> list[Found]:
        """The cheapest plans. No two change the same settings, as uncordoning one node or another would."""
        found: dict[frozenset[Hashable], Found] = {}

        def is_fresh(plan: Edits) -> bool:
            return not any(idea <= idea_of(plan) for idea in found)

        for node, plan in self._candidates(failed):
            if is_fresh(plan) and (fix := self._try(node, plan)) and is_fresh(fix.plan):
                found[idea_of(fix.plan)] = fix
                if len(found) == limit:
                    break
        return sorted(found.values(), key=lambda fix: cost_of(fix.plan))

    def cluster_changes(self, failed: list[FailedFilter], limit: int) -> list[Edits]:
        """Plans that leave the pod as it is, and that may have room for more pods than this one."""
        self._cluster_only = True
        plans: dict[Edits, None] = {}
        for node, plan in self._candidates(failed):
            if fix := self._try(node, plan):
                plans[fix.plan] = None
                if len(plans) == limit:
                    break
        return list(plans)

    def _candidates(self, failed: list[FailedFilter]) -> Iterator[tuple[str, Edits]]:
        pod, cluster = self._pod, self._cluster
        unsuitable = on_other_systems(self._systems, cluster.nodes)
        for row in self._targets.to_repair(pod, failed, NODES_OF_A_KIND if self._cluster_only else 1, unsuitable):
            refusing = RefusingNode(pod, cluster, self._owners, row, is_new=False)
            self._expand(cluster.nodes.names[row], (), refusing.choices(failed))
        if not is_daemon(pod):
            for row in self._targets.to_copy(pod, failed, self._cluster_only, unsuitable):
                self._push(self._new_name, (node_edits.add_node(self._new_name, cluster.nodes.names[row]),))
        while self._queue and self._trials < MOST_TRIALS:
            yield heapq.heappop(self._queue)[2:]

    def _expand(self, node: str, plan: Edits, choices: list[Choice]) -> None:
        plans = [plan]
        for choice in choices:
            allowed = (one for one in choice if not (self._cluster_only and any(isinstance(e, PodEdit) for e in one)))
            longer = (extended(start, more) for more in allowed for start in plans)
            plans = sorted(longer, key=cost_of)[:COMBINATIONS_PER_NODE]
        for each in filter(None, plans):
            self._push(node, each)

    def _push(self, node: str, plan: Edits) -> None:
        if (node, plan) not in self._seen:
            self._seen.add((node, plan))
            heapq.heappush(self._queue, (cost_of(plan), next(self._order), node, plan))

    def _try(self, node: str, plan: Edits) -> Found | None:
        """Returns the plan, trimmed, if it works. If the node still refuses the pod, queues plans with more edits."""
        cluster, pod = self._cluster, edited_pod(self._pod, plan)
        with cluster_changed(cluster, plan):
            failed = self._judge(pod, plan)
            if not self._helps(self._outcomes[plan]):
                target = RefusingNode(
                    pod, cluster, self._owners, cluster.nodes.row_of[node], is_new=node == self._new_name
                )
                self._expand(node, plan, target.choices(failed))
                return None
        fix = self._trimmed(plan)
        return fix if self._helps(fix.nodes) and fix.plan not in self._reach_other_systems else None

    def _trimmed(self, plan: Edits) -> Found:
        """Drops parts, the costliest first, until the pod needs every one that is left."""
        for edit in sorted(plan, key=lambda edit: -edit.cost):
            rest = tuple(other for other in plan if other is not edit)
            if isinstance(edit, NewNode):
                rest = tuple(other for other in rest if not isinstance(other, NodeEdit))
            if rest and self._fitting(rest):
                return self._trimmed(rest)
        return Found(plan, self._fitting(plan))

    def _fitting(self, plan: Edits) -> list[str]:
        if plan not in self._outcomes:
            with cluster_changed(self._cluster, plan):
                self._judge(edited_pod(self._pod, plan), plan)
        return self._outcomes[plan]

    def _judge(self, pod: Pod, plan: Edits) -> list[FailedFilter]:
        self._trials += 1
        self._pace("Trying fixes", self._trials / MOST_TRIALS)
        failed, feasible = run_filters(pod, self._profile, self._cluster)
        names = self._cluster.nodes.names
        self._outcomes[plan] = [names[row] for row in feasible.nonzero()[0].tolist()]
        if (feasible & on_other_systems(self._systems, self._cluster.nodes)).any():
            self._reach_other_systems.add(plan)
        return failed

    def _helps(self, nodes: list[str]) -> bool:
        """Whether a healthy node is among them. A policy without NodeHealth accepts broken nodes too."""
        return any(name == self._new_name or self._targets.healthy[self._cluster.nodes.row_of[name]] for name in nodes)
