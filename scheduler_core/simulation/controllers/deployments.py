"""A Deployment moves replicas from its old ReplicaSets to the one that has its template."""

from msgspec.structs import replace

from scheduler_core.objects.workloads import Deployment, ReplicaSet, WorkloadRef, count_of, replicas_of
from scheduler_core.simulation.controllers.base import Controller, PodControl, WorkloadState, is_available
from scheduler_core.simulation.templates import new_replica_set, revision_of


def rollout_bounds(deployment: Deployment, replicas: int) -> tuple[int, int]:
    """How many pods a rollout may add beyond `replicas`, and how many of them may be unavailable."""
    if deployment.spec.strategy.type == "Recreate":
        return 0, 0
    rolling = deployment.spec.strategy.rolling_update
    surge = count_of("25%" if rolling.max_surge is None else rolling.max_surge, replicas, round_up=True)
    down = count_of("25%" if rolling.max_unavailable is None else rolling.max_unavailable, replicas, round_up=False)
    return surge, min(down if down or surge else 1, replicas)


def age_of(replica_set: ReplicaSet) -> tuple[int, float]:
    """Sorts a Deployment's ReplicaSets from old to new."""
    revision = replica_set.metadata.annotations.revision or ""
    return int(revision) if revision.isdecimal() and len(revision) < 19 else 0, replica_set.created


class DeploymentController(Controller[Deployment]):
    def __init__(self, control: PodControl) -> None:
        super().__init__(control)
        self._replicas_seen: dict[str, int] = {}
        self._emptied: set[str] = set()  # The ReplicaSets that this controller has scaled to zero.

    def adopt(self, workload: Deployment) -> None:
        self._replicas_seen[workload.key] = replicas_of(workload)

    def sync(self, workload: Deployment) -> None:
        replicas = replicas_of(workload)
        before, self._replicas_seen[workload.key] = self._replicas_seen.get(workload.key, replicas), replicas
        if before != replicas or workload.spec.paused:
            # This comes before any rollout, so a manifest that changes both first makes more pods of the old template.
            self._spread_replicas(workload, before)
        if workload.spec.paused:
            return
        new, old = self._replica_sets(workload)
        for one in old:
            if one.key in self._emptied and not self._pods(one):
                self._emptied.remove(one.key)
                self._world.delete(one)
        if workload.spec.strategy.type == "Recreate":
            self._recreate(workload, new, old)
        else:
            self._roll(workload, new, [one for one in old if replicas_of(one)])

    def state(self, workload: Deployment) -> WorkloadState:
        new, old = self._replica_sets(workload)
        outdated = [pod for one in old for pod in self._active_pods(one)]
        updated = self._active_pods(new) if new else []
        return WorkloadState(replicas_of(workload), outdated + updated, len(outdated))

    def _replica_sets(self, deployment: Deployment) -> tuple[ReplicaSet | None, list[ReplicaSet]]:
        """The one with the Deployment's template, if there is one, and the others from old to new."""
        owned = sorted(self._world.owned_by(WorkloadRef.of(deployment), ReplicaSet), key=age_of)
        revision = revision_of(deployment.spec.template)
        # Two templates may differ only in what Berth does not read. The later one is then the Deployment's.
        same = (one for one in reversed(owned) if replicas_of(one) and revision_of(one.spec.template) == revision)
        new = next(same, None)
        return new, [one for one in owned if one is not new]

    def _roll(self, deployment: Deployment, new: ReplicaSet | None, old: list[ReplicaSet]) -> None:
        wanted = replicas_of(deployment)
        surge, may_be_down = rollout_bounds(deployment, wanted)
        size, old_size = replicas_of(new) if new else 0, sum(map(replicas_of, old))
        if (grown := min(wanted, max(size, wanted + surge - old_size))) != size:
            self._scale_new(deployment, new, grown)
            return  # The ReplicaSet's own sync brings on the next step.
        if not old:
            return
        # An old pod may go only while enough are available, whether or not the new ones ever will be.
        spare = old_size + (self._available(new) if new else 0) - (wanted - may_be_down)
        sizes = [replicas_of(one) for one in old]
        for least in ([self._available(one) for one in old], [0] * len(old)):  # Pods that are not ready go first.
            for at in range(len(old)):
                cut = max(min(spare, sizes[at] - least[at]), 0)
                sizes[at], spare = sizes[at] - cut, spare - cut
        for one, size in zip(old, sizes, strict=True):
            self._scale(one, size)

    def _recreate(self, deployment: Deployment, new: ReplicaSet | None, old: list[ReplicaSet]) -> None:
        for one in old:
            self._scale(one, 0)
        if all(pod.finished for one in old for pod in self._pods(one)):
            self._scale_new(deployment, new, replicas_of(deployment))

    def _spread_replicas(self, deployment: Deployment, before: int) -> None:
        """During a rollout, each ReplicaSet keeps its share of the replicas."""
        owned = self._world.owned_by(WorkloadRef.of(deployment), ReplicaSet)
        active = sorted(filter(replicas_of, owned), key=lambda one: (replicas_of(one), age_of(one)), reverse=True)
        wanted = replicas_of(deployment)
        if len(active) == 1:
            self._scale(active[0], wanted)
        elif active and before != wanted:
            total = wanted and wanted + rollout_bounds(deployment, wanted)[0]
            sizes = [round(replicas_of(one) * total / sum(map(replicas_of, active))) for one in active]
            sizes[0] = max(sizes[0] + total - sum(sizes), 0)
            for one, size in zip(active, sizes, strict=True):
                self._scale(one, size)

    def _scale_new(self, deployment: Deployment, new: ReplicaSet | None, replicas: int) -> None:
        if new:
            self._scale(new, replicas)
        elif replicas:
            owned = self._world.owned_by(WorkloadRef.of(deployment), ReplicaSet)
            number = max((age_of(one)[0] for one in owned), default=0) + 1
            made = new_replica_set(deployment, revision_of(deployment.spec.template), number)
            made.spec.replicas = replicas
            self._emptied.discard(made.key)
            if earlier := self._world.get(ReplicaSet, made.key):
                self._world.delete(earlier)
            self._server.create(made)

    def _scale(self, replica_set: ReplicaSet, replicas: int) -> None:
        if replicas != replicas_of(replica_set):
            self._world.put(replace(replica_set, spec=replace(replica_set.spec, replicas=replicas)))
            if not replicas:
                self._emptied.add(replica_set.key)

    def _available(self, replica_set: ReplicaSet) -> int:
        return min(sum(map(is_available, self._pods(replica_set))), replicas_of(replica_set))
