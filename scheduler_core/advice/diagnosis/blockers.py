"""Pods in a pod's way that are leaving, or are meant to: terminating ones, victims, and a rollout's old replicas."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from scheduler_core.advice.words import counted, some
from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import (
    DaemonSet,
    Deployment,
    WorkloadRef,
    pod_revision,
    replicas_of,
    workload_of,
)
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.controllers.deployments import rollout_bounds


class Blockers:
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cluster, self._policy = cluster, policy

    @cached_property
    def _terminating(self) -> list[Pod]:
        return [pod for pod, _ in self._cluster.placed.by_uid.values() if pod.deleting]

    @cached_property
    def _replicas(self) -> dict[WorkloadRef | None, list[Pod]]:
        replicas = defaultdict(list)
        for pod, _ in self._cluster.placed.by_uid.values():
            if not pod.deleting:
                replicas[workload_of(pod)].append(pod)
        return replicas

    def notes_on(self, pod: Pod, failed: list[FailedFilter]) -> Iterator[str]:
        eviction_helps = any(failure.rejection.eviction_helps for failure in failed)
        freed = self._fits_without(pod, self._terminating) if eviction_helps else self._cluster.nodes.none()
        nominated = self._cluster.nominated.get(pod.uid)
        victims = [other.key for other in self._terminating if other.spec.node_name == nominated] if nominated else []
        if victims:
            yield f"Room is being made on {nominated}. Wait for {some(victims)} to end."
            return
        if nominated and not self._policy.gang_of(pod, self._cluster):  # A gang's room may be kept with no victim.
            state = "no pod is terminating there" if self._cluster.nodes.get(nominated) else "that node is gone"
            yield f"Its nomination to {nominated} is stale: {state}, so no room is on its way."
        if freed.any():
            yield self._about_terminating(pod, freed)
        elif eviction_helps:
            yield from self._about_rollout(pod)

    def _fits_without(self, pod: Pod, others: list[Pod]) -> Mask:
        cluster = self._cluster
        if not others:
            return cluster.nodes.none()
        with cluster.transaction():
            for other in others:
                cluster.remove(other)
            return run_filters(pod, self._policy.profile_for(pod), cluster)[1].copy()

    def _about_terminating(self, pod: Pod, freed: Mask) -> str:
        row = int(freed.argmax())
        node = self._cluster.nodes.names[row]
        # A rule that spans a zone may be held up by a pod on another node.
        local = [other for other in self._terminating if other.spec.node_name == node]
        leaving = local if self._fits_without(pod, local)[row] else self._terminating
        one = len(leaving) == 1
        return (
            f"The pod fits on {node} once {some(sorted(other.key for other in leaving))}, which "
            f"{'is' if one else 'are'} being deleted, {'has' if one else 'have'} gone. If that takes longer than the "
            "grace period, look for a finalizer or a node that does not answer."
        )

    def _about_rollout(self, pod: Pod) -> Iterator[str]:
        ref = workload_of(pod)
        if ref is None or ref.kind not in ("Deployment", "DaemonSet"):  # A StatefulSet stops the old pod first.
            return
        old = [other for other in self._replicas.get(ref, ()) if pod_revision(other) != pod_revision(pod)]
        # A pod of an earlier revision than those that run is not what the rollout waits for.
        if pod.created and any(other.created > pod.created for other in old):
            return
        if self._fits_without(pod, old).any() and (remedy := self._remedy(ref)):
            yield f"The rollout waits for itself: nothing is in the way but {counted(len(old), 'old pod')}. {remedy}"

    def _remedy(self, ref: WorkloadRef) -> str:
        if ref.kind == "DaemonSet":
            daemon_set = self._cluster.store[DaemonSet].get(ref.key)
            if daemon_set and daemon_set.spec.update_strategy.rolling_update.max_surge in (None, 0, "0%"):
                return ""
            return f"The updateStrategy of {ref} starts the new pod first. Set maxSurge: 0 and maxUnavailable: 1."
        if (deployment := self._cluster.store[Deployment].get(ref.key)) is None:
            return f"The strategy of {ref} stops no more of them until a new one is ready. Raise its maxUnavailable."
        if deployment.spec.strategy.type == "Recreate":
            return ""
        replicas, written = replicas_of(deployment), deployment.spec.strategy.rolling_update.max_unavailable
        allowed = rollout_bounds(deployment, replicas)[1]
        if sum(other.ready for other in self._replicas[ref]) > replicas - allowed:
            return ""  # The controller may still stop one.
        setting = f"maxUnavailable: {'25%' if written is None else written}"
        if not isinstance(written, int):
            setting += f" of {counted(replicas, 'replica')} rounds down to {allowed}"
        return (
            f"The strategy of {ref} may stop {'no more' if allowed else 'none'} until a new pod is ready ({setting}). "
            f"Set maxUnavailable to {allowed + 1} or more, or use the strategy Recreate."
        )
