"""Plans that let one pod fit, the cheapest first. The plugins that refuse the pod propose the edits."""

import dataclasses
import heapq
from collections.abc import Callable, Iterator
from itertools import count

from scheduler_core.advice.fixes.owners import Owner
from scheduler_core.advice.fixes.plans import cluster_changed, edited_pod, edits_of
from scheduler_core.advice.fixes.targets import Targets
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.fixes import node_edits
from scheduler_core.framework.fixes.edits import (
    Choice,
    ClaimEdit,
    Edit,
    Edits,
    NewNode,
    NodeEdit,
    PodEdit,
    RefusingNode,
    ReplicaEdit,
    cost_of,
    extended,
)
from scheduler_core.framework.fixes.labels import requirements_of
from scheduler_core.framework.fixes.platforms import OS_LABELS, on_other_systems, systems_of
from scheduler_core.objects.base import Meta
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import is_daemon, size_of
from scheduler_core.policy.profile import Profile
from scheduler_core.simulation.pace import Pace

MOST_PLANS = 400  # A count and not a time, so that the same cluster always gets the same advice.
COMBINATIONS_PER_NODE = 6
NODES_OF_A_KIND = 3  # For a backlog, which node is uncordoned matters.
NODES_FOR_MORE_PODS = 2


class Candidates:
    """With `nodes_only`, plans leave the pod as it is, and aim at nodes with room for more pods than this one."""

    def __init__(
        self,
        pod: Pod,
        owner: Owner | None,
        profile: Profile,
        cluster: Cluster,
        targets: Targets,
        pace: Pace,
        nodes_only: bool = False,
    ) -> None:
        self._pod, self._owner, self._profile, self._cluster = pod, owner, profile, cluster
        self._targets, self._pace, self._nodes_only = targets, pace, nodes_only
        self._systems = systems_of(pod, requirements_of(pod), cluster.nodes)
        # Each plan with the node that it aims at. One that `extend` made has none, since the pod fits already.
        self._queue: list[tuple[int, int, str, Edits]] = []
        self._order = count()
        self._seen: set[tuple[str, Edits]] = set()
        self._fitting: dict[Edits, list[str]] = {}
        self._reach_other_systems: set[Edits] = set()
        self._judged = 0

    def plans(self, failed: list[FailedFilter], is_wanted: Callable[[Edits], bool] = bool) -> Iterator[Edits]:
        """The pod needs every edit of each plan, unless `extend` has added it."""
        if failed:
            self._start(failed)
        while self._queue and self._judged < MOST_PLANS:
            _, _, node, plan = heapq.heappop(self._queue)
            working = is_wanted(plan) and (self._try(node, plan) if node else plan)
            if working and self._keeps_its_system(working) and is_wanted(working):
                yield working

    def extend(self, plan: Edits, waiting: Pod) -> None:
        """Queues longer plans for another pod of the workload, which the cluster as it is now still refuses."""
        failed, _ = run_filters(waiting, self._profile, self._cluster)
        taken = {edit.slot for edit in edits_of(PodEdit, plan)}

        def is_allowed(edit: Edit) -> bool:
            return edit.slot not in taken and not isinstance(edit, ReplicaEdit)

        unsuitable = on_other_systems(self._systems, self._cluster.nodes)
        for row in self._targets.to_repair(waiting, failed, 1, unsuitable)[:NODES_FOR_MORE_PODS]:
            choices = self._choices(waiting, row, failed)
            self._expand("", plan, [[one for one in choice if all(map(is_allowed, one))] for choice in choices])

    def extend_for_gang(self, blocked: Pod) -> None:
        """The pod fits alone. Queues plans for the member of its gang that the cluster as it is now refuses."""
        self.extend((), blocked)
        failed, _ = run_filters(blocked, self._profile, self._cluster)
        unsuitable = on_other_systems(self._systems, self._cluster.nodes)
        for model in filter(None, self._targets.to_copy(blocked, failed, False, unsuitable)):
            self._push("", (node_edits.add_nodes(self._targets.new_name, model),))

    def fitting(self, plan: Edits) -> list[str]:
        """The nodes that the pod fits once the plan's changes are made."""
        if plan not in self._fitting:
            with cluster_changed(self._cluster, plan):
                self._judge(edited_pod(self._pod, plan), plan)
        return self._fitting[plan]

    def _keeps_its_system(self, plan: Edits) -> bool:
        """Whether the plan opens no node of another operating system to the pod."""
        self.fitting(plan)
        return plan not in self._reach_other_systems

    def _start(self, failed: list[FailedFilter]) -> None:
        pod, nodes, name = self._pod, self._cluster.nodes, self._targets.new_name
        unsuitable = on_other_systems(self._systems, nodes)
        for row in self._targets.to_repair(pod, failed, NODES_OF_A_KIND if self._nodes_only else 1, unsuitable):
            self._expand(nodes.names[row], (), self._choices(pod, row, failed))
        for model in () if is_daemon(pod) else self._targets.to_copy(pod, failed, self._nodes_only, unsuitable):
            plan: Edits = (node_edits.add_nodes(name, model),)
            if not model and unsuitable.any():
                plan += (node_edits.label(Node(metadata=Meta(name=name)), OS_LABELS[0], min(self._systems)),)
            self._push(name, plan)

    def _choices(self, pod: Pod, row: int, failed: list[FailedFilter]) -> list[Choice]:
        refusing = RefusingNode(pod, self._cluster, row, self._cluster.nodes.names[row] == self._targets.new_name)
        if owner := self._owner:
            refusing = dataclasses.replace(
                refusing,
                replicas=owner.running,
                replicas_make_way=owner.ref.kind in ("Deployment", "Job"),
                workload_size=max(len(owner.pods), size_of(owner.workload) if owner.workload else 1),
                can_change=owner.has_container,
            )
        plugins = dict.fromkeys(failure.plugin for failure in failed if failure.nodes[row])
        return [choice for plugin in plugins for choice in list(plugin.remedies(refusing)) or [[]]]

    def _expand(self, node: str, plan: Edits, choices: list[Choice]) -> None:
        plans, copied = [plan], {edit.alias for edit in edits_of(ClaimEdit, plan)}
        for choice in choices:
            allowed = (one for one in choice if not (self._nodes_only and edits_of(PodEdit, one)))
            # No command can copy a claim that it has yet to create.
            allowed = (one for one in allowed if copied.isdisjoint(edit.alias for edit in edits_of(ClaimEdit, one)))
            longer = (extended(start, more) for more in allowed for start in plans)
            plans = sorted(longer, key=cost_of)[:COMBINATIONS_PER_NODE]
        for each in filter(None, plans):
            self._push(node, each)

    def _push(self, node: str, plan: Edits) -> None:
        if (node, plan) not in self._seen:
            self._seen.add((node, plan))
            heapq.heappush(self._queue, (cost_of(plan), next(self._order), node, plan))

    def _try(self, node: str, plan: Edits) -> Edits | None:
        """Returns the plan, trimmed, if it works. If the node still refuses the pod, queues plans with more edits."""
        cluster, pod = self._cluster, edited_pod(self._pod, plan)
        with cluster_changed(cluster, plan):
            failed = self._judge(pod, plan)
            if not self._targets.any_healthy(self._fitting[plan]):
                self._expand(node, plan, self._choices(pod, cluster.nodes.row_of[node], failed))
                return None
        plan = self._trimmed(plan)
        return plan if self._targets.any_healthy(self.fitting(plan)) else None

    def _trimmed(self, plan: Edits) -> Edits:
        """Drops parts, the costliest first, until the pod needs every one that is left."""
        for edit in sorted(plan, key=lambda edit: -edit.cost):
            rest = tuple(other for other in plan if other is not edit)
            if isinstance(edit, NewNode):
                rest = tuple(other for other in rest if not isinstance(other, NodeEdit))
            elif edit.slot == ("label", OS_LABELS[0]):
                continue  # The pod may fit without it, but its image would not run.
            if rest and self.fitting(rest):
                return self._trimmed(rest)
        return plan

    def _judge(self, pod: Pod, plan: Edits) -> list[FailedFilter]:
        self._judged += 1
        self._pace("Trying fixes", min(self._judged / MOST_PLANS, 1))
        failed, feasible = run_filters(pod, self._profile, self._cluster)
        names = self._cluster.nodes.names
        self._fitting[plan] = [names[row] for row in feasible.nonzero()[0].tolist()]
        if (feasible & on_other_systems(self._systems, self._cluster.nodes)).any():
            self._reach_other_systems.add(plan)
        return failed
