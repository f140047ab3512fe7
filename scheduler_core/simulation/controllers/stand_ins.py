"""Stands in for a controller that the input leaves out, or that Berth does not know, such as an operator.

Such a controller is taken to replace each pod that is evicted or preempted with one just like it.
"""

from collections import defaultdict, deque

from msgspec.structs import replace

from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.simulation.api_server import disruption_of
from scheduler_core.simulation.controllers.base import PodControl, WorkloadState, is_active
from scheduler_core.simulation.controllers.daemon_sets import belongs_on
from scheduler_core.simulation.controllers.replica_sets import in_deletion_order
from scheduler_core.simulation.templates import copy_of, tied_to


class StandIn:
    def __init__(self, control: PodControl) -> None:
        self._control, self._server, self._world = control, control.server, control.world
        self._owed: dict[WorkloadRef, deque[Pod]] = defaultdict(deque)  # Pods of which a copy is still to be made.

    def pod_changed(self, owner: WorkloadRef, old: Pod | None, new: Pod | None) -> None:
        if old and new and is_active(old) and disruption_of(new) and not new.is_static:
            self._owed[owner].append(new)

    def sync(self, owner: WorkloadRef) -> None:
        owed = self._owed.get(owner, deque())
        for _ in range(len(owed)):
            # A pod with a name or a node of its own is replaced only once it is gone.
            if owner.kind in ("StatefulSet", "DaemonSet") and owed[0].deleting and self._world.current(owed[0]):
                owed.rotate(-1)
            else:
                self._replace(owner, owed[0])
                owed.popleft()  # Only now, since the copy may be refused.

    def state(self, owner: WorkloadRef) -> WorkloadState:
        pods = list(filter(is_active, self._world.owned_by(owner, Pod)))
        return WorkloadState(len(pods) + len(self._owed.get(owner, ())), pods)

    def scale(self, owner: WorkloadRef, replicas: int) -> None:
        pods = self.state(owner).pods
        for pod in in_deletion_order(pods, pods)[: max(len(pods) - replicas, 0)]:
            self._server.delete(pod)
        self._owed[owner] = deque(sorted(pods, key=lambda pod: pod.created)[-1:] * (replicas - len(pods)))

    def _replace(self, owner: WorkloadRef, model: Pod) -> None:
        keeps_name = owner.kind == "StatefulSet" and not self._world.get(Pod, model.key)
        pod = copy_of(model, model.name if keeps_name else self._server.generate_name(owner.name, Pod, owner.namespace))
        if owner.kind == "DaemonSet":
            node = self._world.get(Node, model.spec.node_name)
            if node is None or not belongs_on(pod.spec, node, running=True):
                return
            pod = replace(pod, spec=tied_to(node.name, pod.spec))
        self._control.create(pod)
