"""What follows when a node falls silent, is tainted or is deleted."""

from functools import lru_cache, partial

from msgspec.structs import replace

from scheduler_core.objects.base import Condition
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.taints import CORDON, UNREACHABLE, Taint, Toleration
from scheduler_core.simulation.api_server import NODE_GONE, TAINTED, ApiServer

COLLECT_SECONDS = 4.0  # How long pods outlive their Node.
_UNREACHABLE_TAINTS = UNREACHABLE, replace(UNREACHABLE, effect="NoExecute")


def cordoned(node: Node) -> Node:
    return replace(node, spec=replace(node.spec, unschedulable=True, taints=_with_taints(node, CORDON)))


def _with_taints(node: Node, *taints: Taint) -> tuple[Taint, ...]:
    return tuple(dict.fromkeys((*node.spec.taints, *taints)))


def seconds_tolerated(pod: Pod, node: Node) -> int | None:
    """How long the pod may stay under the node's NoExecute taints. None is for ever."""
    return _seconds_tolerated(pod.spec.tolerations, node.spec.taints)


@lru_cache(maxsize=256)
def _seconds_tolerated(tolerations: tuple[Toleration, ...], taints: tuple[Taint, ...]) -> int | None:
    limits = []
    for taint in taints:
        if taint.effect == "NoExecute":
            toleration = next((one for one in tolerations if taint.tolerated_by((one,))), None)
            limits.append(toleration.toleration_seconds if toleration else 0)
    return min((max(limit, 0) for limit in limits if limit is not None), default=None)


class NodeController:
    """Taint eviction and the collection of orphaned pods.

    Only a taint that is added evicts. Nothing tells whether one that the input has already will stay.
    """

    def __init__(self, server: ApiServer) -> None:
        self._server, self._world = server, server.world
        self._world.watch(Node, self._node_changed)

    def lose_contact(self, node: Node) -> None:
        """The Node stays, as it does in an outage, so topology spread still counts its zone."""
        silent = Condition(type="Ready", status="Unknown", message="Kubelet stopped posting node status.")
        spec = replace(node.spec, taints=_with_taints(node, *_UNREACHABLE_TAINTS))
        self._world.put(replace(node, spec=spec, status=replace(node.status, conditions=(silent,))))
        for pod in self._world.pods_on(node.name):
            if pod.ready:
                self._world.put(pod.with_status(self._server.with_condition(pod.status, "Ready", "False")))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is None:
            return
        if new is None:
            self._world.later(COLLECT_SECONDS, partial(self._collect_pods, old.name))
        elif any(taint.effect == "NoExecute" and taint not in old.spec.taints for taint in new.spec.taints):
            for pod in self._world.pods_on(new.name):
                if not pod.is_static and (seconds := seconds_tolerated(pod, new)) is not None:
                    self._world.later(seconds, partial(self._evict, pod))

    def _evict(self, pod: Pod) -> None:
        node = self._world.get(Node, pod.spec.node_name)
        if node and seconds_tolerated(pod, node) is not None:  # The taint may have gone since.
            self._server.delete(pod, TAINTED)

    def _collect_pods(self, node_name: str) -> None:
        if not self._world.get(Node, node_name):
            for pod in self._world.pods_on(node_name):
                self._server.delete(pod, NODE_GONE)
                self._world.delete(pod)
