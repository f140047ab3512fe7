"""What becomes of a pod once it has a node. Times are short, since only the order of events matters to a forecast."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from scheduler_core.objects.base import find_condition
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.quantity import format_amounts
from scheduler_core.objects.selectors import NodeSelectorTerm, Selector
from scheduler_core.simulation.api_server import ApiServer
from scheduler_core.simulation.templates import copy_of

START_SECONDS = 1.0
STOP_SECONDS = 2.0
REJECTED = "RejectedByKubelet"  # The `status.reason` of a pod that names a node which does not take it.
_STARTING = ("", "ContainerCreating", "PodInitializing")


def is_unreachable(node: Node | None) -> bool:
    """Whether its kubelet is silent, and so neither starts nor stops pods."""
    ready = node and node.ready_condition
    return ready is not None and ready.status == "Unknown"


def selects_node(spec: PodSpec, node: Node) -> bool:
    """By its node selector and its required node affinity."""
    required = spec.affinity.node_affinity.required
    return spec.node_selector.items() <= node.labels.items() and (
        required is None
        or any(
            term != NodeSelectorTerm()
            and Selector(term.match_expressions).matches(node.labels)
            and Selector(term.match_fields).matches({"metadata.name": node.name})
            for term in required.node_selector_terms
        )
    )


class Kubelets:
    def __init__(self, server: ApiServer) -> None:
        # How long a pod runs before it succeeds. Nothing in a cluster tells that, so by default no pod ends.
        self.run_seconds: Callable[[Pod], float | None] = lambda pod: None
        self._server, self._world = server, server.world
        self._rejected: dict[str, list[Pod]] = defaultdict(list)  # By node.
        self._world.watch(Pod, self._pod_changed)
        self._world.watch(Node, self._node_changed)

    def catch_up(self) -> None:
        """Ends what was under way when the objects were read. A pod that fails to start or to get ready stays so."""
        for pod in self._world.all(Pod):
            if pod.deleting:
                self._world.later(STOP_SECONDS, partial(self._stop, pod))
            elif pod.spec.node_name and _is_starting(pod):
                self._start(pod)

    def admit(self, pod: Pod) -> None:
        """For a pod that was created with a `nodeName`, and so has passed no scheduler."""
        if (current := self._world.current(pod)) is None:
            return
        if problem := self._why_rejected(current):
            status = replace(current.status, phase="Failed", reason=REJECTED, message=problem)
            self._world.put(replace(current, status=status))
            self._rejected[pod.spec.node_name].append(pod)
        else:
            self._world.later(START_SECONDS, partial(self._start, pod))

    def finish(self, pod: Pod, phase: str = "Succeeded") -> None:
        if (current := self._world.current(pod)) and not current.deleting:
            status = self._server.with_condition(replace(current.status, phase=phase), "Ready", "False")
            self._world.put(replace(current, status=status))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None:
            return
        if new is None:
            # A controller makes pod after pod for a node that rejects them, so one gets in once there is room.
            if old.status.reason != REJECTED:
                for rejected in self._rejected.pop(old.spec.node_name, ()):
                    if rejected.controller:
                        self._world.later(0, partial(self._world.delete, rejected))
        elif new.deleting and not old.deleting:
            self._world.later(STOP_SECONDS, partial(self._stop, new))
        elif new.spec.node_name and not old.spec.node_name:
            self._world.later(START_SECONDS, partial(self._start, new))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and is_unreachable(old) and not is_unreachable(new):
            for pod in self._world.pods_on(new.name):
                self._world.later(0, partial(self._stop if pod.deleting else self._start, pod))

    def _start(self, pod: Pod) -> None:
        current = self._world.current(pod)
        if current is None or current.deleting or current.finished or self._is_cut_off(current):
            return
        status = replace(current.status, phase="Running", start_time=current.status.start_time or self._world.now)
        self._world.put(current.with_status(self._server.with_condition(status, "Ready", "True")))
        if (seconds := self.run_seconds(current)) is not None:
            self._world.later(seconds, partial(self.finish, pod))

    def _stop(self, pod: Pod) -> None:
        if self._world.current(pod) is None or self._is_cut_off(pod):
            return
        self._world.delete(pod)
        if pod.is_static:  # Only its mirror was deleted. The pod has kept running, and the kubelet shows it again.
            mirror = copy_of(pod, pod.name).placed_on(pod.spec.node_name)
            mirror.metadata.uid = f"{pod.uid}-again"
            self._world.put(mirror)
            self._start(mirror)

    def _is_cut_off(self, pod: Pod) -> bool:
        return is_unreachable(self._world.get(Node, pod.spec.node_name))

    def _why_rejected(self, pod: Pod) -> str:
        name = pod.spec.node_name
        if (node := self._world.get(Node, name)) is None:
            return f"It names the node {name}, which does not exist."
        rejects = f"It names the node {name}, whose kubelet rejects it"
        if not selects_node(pod.spec, node):
            return f"{rejects}: the node does not match its node selector or affinity."
        for taint in node.spec.taints:
            if taint.effect == "NoExecute" and not pod.tolerates(taint):
                return f"{rejects}: it does not tolerate {taint}."
        free = Counter(node.allocatable)
        for other in self._world.pods_on(name):
            if other.uid == pod.uid:  # The rest came after it, and have their turn to come.
                break
            if not other.finished:
                free.subtract(other.requests)
                for port in pod.shape.host_ports:
                    if any(map(port.overlaps, other.shape.host_ports)):
                        return f"{rejects}: {other.key} has the host port {port.number}."
        for resource, amount in pod.requests.items():
            if amount > free[resource]:
                needed, left = format_amounts(resource, amount, max(free[resource], 0))
                return f"{rejects} as OutOf{resource}: it needs {needed}, and {left} is free."
        return ""


def _is_starting(pod: Pod) -> bool:
    """A pod that was written by hand has no status, and counts as starting too."""
    status = pod.status
    if status.phase != "Pending":
        return status.phase == "Running" and find_condition(status.conditions, "Ready") is None
    states = (one.state for one in (*status.init_container_statuses, *status.container_statuses))
    return all(state.waiting.reason in _STARTING for state in states if state and state.waiting)
