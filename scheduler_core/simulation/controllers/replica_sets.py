"""A ReplicaSet or a ReplicationController keeps a number of like pods."""

from collections import Counter

from scheduler_core.objects.base import find_condition
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import ReplicaSet, ReplicationController, controller_of, replicas_of
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.controllers.base import Controller, PodControl, WorkloadState
from scheduler_core.simulation.templates import new_pod, revision_of

_Owner = ReplicaSet | ReplicationController

# Words by which the API server's message shows that an object of this kind refused a pod.
_REFUSING_KINDS = {
    "quota": "ResourceQuota",
    " per Container ": "LimitRange",
    " per Pod ": "LimitRange",
    "serviceaccount": "ServiceAccount",
    "PriorityClass": "PriorityClass",
    "RuntimeClass": "RuntimeClass",
}


class ReplicaSetController(Controller[_Owner]):
    def __init__(self, control: PodControl) -> None:
        super().__init__(control)
        self._refusals: dict[tuple[str, str], str] = {}  # By key and revision.

    def adopt(self, workload: _Owner) -> None:
        """A refusal that admission here cannot repeat, such as a webhook's, lasts as long as the template."""
        failure = find_condition(workload.status.conditions, "ReplicaFailure")
        if failure and (failure.status, failure.reason) == ("True", "FailedCreate"):
            kinds = (kind for words, kind in _REFUSING_KINDS.items() if words in failure.message)
            if not any(kind in self._server.admission.listed for kind in kinds):
                self._refusals[workload.key, revision_of(workload.spec.template)] = failure.message.rstrip(".")

    def sync(self, workload: _Owner) -> None:
        pods = self._active_pods(workload)
        surplus = len(pods) - replicas_of(workload)
        if surplus < 0 and (refusal := self._refusals.get((workload.key, revision_of(workload.spec.template)))):
            raise Forbidden(refusal)
        for _ in range(-surplus):
            self._control.create(new_pod(workload, self._pod_name(workload)))
        if surplus > 0:
            parent = controller_of(workload)
            siblings = self._world.owned_by(parent, ReplicaSet) if parent else []
            related = [pod for sibling in siblings for pod in self._active_pods(sibling)]
            for pod in in_deletion_order(pods, related)[:surplus]:
                self._server.delete(pod)

    def state(self, workload: _Owner) -> WorkloadState:
        return WorkloadState(replicas_of(workload), self._active_pods(workload))


def in_deletion_order(pods: list[Pod], related: list[Pod]) -> list[Pod]:
    """Those that serve least go first, then the cheapest, those that share a node with `related`, and the newest."""
    on_node = Counter(pod.spec.node_name for pod in related)

    def rank(pod: Pod) -> tuple[bool, bool, bool, int, int, float]:
        cost, node = pod.metadata.annotations.deletion_cost or "", pod.spec.node_name
        cost_value = int(cost) if cost.removeprefix("-").isdecimal() and len(cost) < 12 else 0
        return bool(node), pod.status.phase == "Running", pod.ready, cost_value, -on_node[node], -pod.created

    last_made_first = pods[::-1]  # This decides among pods that were made in the same second.
    return sorted(last_made_first, key=rank)
