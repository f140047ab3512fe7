"""A StatefulSet keeps one pod, with its claims, for each ordinal."""

from msgspec.structs import replace

from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.objects.workloads import PodTemplate, StatefulSet, count_of, replicas_of
from scheduler_core.simulation.controllers.base import (
    Controller,
    PodControl,
    Revisions,
    WorkloadState,
    is_active,
    is_available,
    revision_label,
)
from scheduler_core.simulation.templates import new_stateful_pod, ordinal_of


def ordinals_of(stateful_set: StatefulSet) -> range:
    first = stateful_set.spec.ordinals.start
    return range(first, first + replicas_of(stateful_set))


class StatefulSetController(Controller[StatefulSet]):
    def __init__(self, control: PodControl) -> None:
        super().__init__(control)
        self._revisions = Revisions()
        self._first_seen: dict[str, tuple[PodTemplate, str]] = {}  # What the pods below a partition are made from.

    def adopt(self, workload: StatefulSet) -> None:
        self._revisions.adopt(workload, self._pods(workload))
        self._first_seen[workload.key] = workload.spec.template, self._revisions.of(workload)

    def sync(self, workload: StatefulSet) -> None:
        revision = self._revisions.of(workload)
        self._first_seen.setdefault(workload.key, (workload.spec.template, revision))
        pods = {ordinal: pod for pod in self._pods(workload) if (ordinal := ordinal_of(pod)) is not None}
        wanted, in_order = ordinals_of(workload), workload.spec.pod_management_policy == "OrderedReady"
        for ordinal in wanted:
            if (pod := pods.get(ordinal)) is None:
                pod = pods[ordinal] = self._create(workload, ordinal, revision)
            elif not (is_active(pod) or pod.deleting):
                self._server.delete(pod)
            if in_order and not is_available(pod):
                return
        for ordinal in sorted(pods.keys() - wanted, reverse=True):
            self._server.delete(pods[ordinal])
            if in_order:
                return
        self._roll(workload, pods, revision)

    def state(self, workload: StatefulSet) -> WorkloadState:
        pods, revision, rolled = self._active_pods(workload), self._revisions.of(workload), _rolled_ordinals(workload)
        outdated = sum(revision_label(pod) != revision and (ordinal_of(pod) or 0) in rolled for pod in pods)
        return WorkloadState(replicas_of(workload), pods, outdated)

    def _roll(self, workload: StatefulSet, pods: dict[int, Pod], revision: str) -> None:
        """From the highest ordinal down, and no further than a pod that is not available."""
        allowed = workload.spec.update_strategy.rolling_update.max_unavailable or 1
        left = max(count_of(allowed, replicas_of(workload), round_up=False), 1)
        for ordinal in reversed(_rolled_ordinals(workload)):
            pod = pods[ordinal]
            if outdated := revision_label(pod) != revision:
                self._server.delete(pod)
            left -= outdated or not is_available(pod)
            if not left:
                return

    def _create(self, workload: StatefulSet, ordinal: int, revision: str) -> Pod:
        if ordinal - workload.spec.ordinals.start < workload.spec.update_strategy.rolling_update.partition:
            template, revision = self._first_seen[workload.key]
            workload = replace(workload, spec=replace(workload.spec, template=template))
        pod, claims = new_stateful_pod(workload, ordinal, revision)
        for claim in claims:
            if not self._world.get(PersistentVolumeClaim, claim.key):
                self._server.create(claim)
        return self._control.create(pod)


def _rolled_ordinals(stateful_set: StatefulSet) -> range:
    strategy = stateful_set.spec.update_strategy
    return range(0) if strategy.type == "OnDelete" else ordinals_of(stateful_set)[strategy.rolling_update.partition :]
