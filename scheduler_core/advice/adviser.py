"""Says what would let a refused pod fit."""

from collections.abc import Hashable

import msgspec

from scheduler_core.advice.diagnosis.notes import NO_FIX, NOT_EVALUATED, Notes
from scheduler_core.advice.fixes.edits import Edits
from scheduler_core.advice.fixes.fix import Fix, FixWriter
from scheduler_core.advice.fixes.owners import Owners
from scheduler_core.advice.fixes.search import FixSearch, Found
from scheduler_core.advice.fixes.targets import Targets
from scheduler_core.advice.machines import unused_names
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.signature import pod_signature
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.objects.base import Meta
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.node_affinity import NodeAffinity
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.pace import Pace, unhurried

MOST_FIXES = 5


class Advice(msgspec.Struct):
    fixes: list[Fix] = []  # The least disruptive first.
    notes: list[str] = []


class Adviser:
    """Tries edits on the cluster and undoes them, so no other thread may use that cluster.

    Create the adviser before judging any pod there, and create another once the cluster has changed. `cluster_flags`
    are the kubectl flags that name the cluster in commands.
    """

    def __init__(
        self, cluster: Cluster, policy: Policy, pace: Pace = unhurried, cluster_flags: tuple[str, ...] = ()
    ) -> None:
        self._cluster, self._policy, self._pace = cluster, policy, pace
        self._new_name = next(unused_names("new-node", cluster.nodes.row_of))
        # This leaves a spare row, so that no column grows under a verdict when a trial adds a node.
        with cluster.transaction():
            cluster.apply(Node(metadata=Meta(name=self._new_name)))
        self._targets, self._owners = Targets(cluster), Owners(cluster)
        self.writer = FixWriter(cluster, self._owners, cluster_flags)
        self.notes = Notes(cluster, policy)
        self._known: dict[Hashable, tuple[list[Found], list[str]]] = {}

    def advise(self, pod: Pod, template: bool = False) -> Advice:
        """A pod that fits gets no advice. With `template`, patches name the workload that the pod stands for."""
        key = pod_signature(pod, self._cluster)
        if key not in self._known:
            self._known[key] = self._work_out(pod)
        found, notes = self._known[key]
        return Advice([self.writer.describe(plan, nodes, pod, template) for plan, nodes in found], notes)

    def cluster_changes(self, pod: Pod) -> list[Edits]:
        """Plans that change only nodes, and let the pod fit as it is."""
        failed = self._failures(pod)
        return self._search(pod).cluster_changes(failed, MOST_FIXES) if failed and _can_be_fixed(failed) else []

    def _work_out(self, pod: Pod) -> tuple[list[Found], list[str]]:
        if pod.spec.resource_claims:
            return [], [NOT_EVALUATED]
        if unsupported := pod.shape.unsupported:
            return [], [f"Not evaluated: {path} {problem}." for path, problem in unsupported.items()]
        if (failed := self._failures(pod)) is None:
            return [], self.notes.on(pod, None)
        notes = self.notes.on(pod, failed)
        found = self._search(pod).fixes(failed, MOST_FIXES) if _can_be_fixed(failed) else []
        return found, notes if found or notes else [NO_FIX]

    def _failures(self, pod: Pod) -> list[FailedFilter] | None:
        failed, feasible = run_filters(pod, self._policy.profile_for(pod), self._cluster)
        return None if feasible.any() else failed

    def _search(self, pod: Pod) -> FixSearch:
        profile = self._policy.profile_for(pod)
        return FixSearch(pod, profile, self._cluster, self._owners, self._targets, self._new_name, self._pace)


def _can_be_fixed(failed: list[FailedFilter]) -> bool:
    """Some rejections hold for any node. Of those, an edit can remove only node affinity terms that conflict."""
    return all(isinstance(failure.plugin, NodeAffinity) for failure in failed if failure.rejection.whole_pod)
