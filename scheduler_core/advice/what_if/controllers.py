"""Does what workload controllers would, and remembers why each pod came to need a node."""

from typing import NamedTuple

from scheduler_core.advice.copies import create_copy
from scheduler_core.advice.machines import is_daemon
from scheduler_core.advice.pace import Pace
from scheduler_core.advice.rehearsal import Simulation
from scheduler_core.advice.what_if.forecast import Origin, PodOutcome, PreemptedPod
from scheduler_core.advice.what_if.scenario import MOST_NEW_PODS
from scheduler_core.errors import BadInput
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import workload_of
from scheduler_core.sources.sandbox.kubelet import STOP_SECONDS


class PodToPlace(NamedTuple):
    pod: Pod
    origin: Origin
    from_node: str = ""

    def fate(self, **outcome: str) -> PodOutcome:
        pod, workload = self.pod, str(workload_of(self.pod) or "")
        who = {"namespace": pod.namespace, "name": pod.name, "workload": workload, "from_node": self.from_node}
        return PodOutcome(origin=self.origin, **who, **outcome)


class Controllers:
    def __init__(self, rehearsal: Simulation, pace: Pace) -> None:
        self._world, self._pace = rehearsal.world, pace
        self.seekers = {pod.key: PodToPlace(pod, Origin.PENDING) for pod in rehearsal.cluster.pending_pods()}
        self.lost: list[PodOutcome] = []
        self.victims: list[PreemptedPod] = []
        self._made = 0
        rehearsal.on_preempted = self._preempted

    def expect(self, pods: int) -> None:
        """Refuses too many before any is made."""
        self._made += pods
        if self._made > MOST_NEW_PODS:
            raise BadInput(f"That needs a node for more than the limit of {MOST_NEW_PODS:,} pods.")

    def join(self, node: Node, daemons: list[Pod]) -> None:
        self._pace("Making the change", 0)
        for obj in (node, *daemons):
            self._world.put(obj)

    def add(self, pod: Pod) -> None:
        self._pace("Making the change", 0)
        self._world.put(pod)
        self.seekers[pod.key] = PodToPlace(pod, Origin.NEW)

    def add_copy(self, model: Pod, name: str) -> None:
        self._pace("Making the change", 0)
        pod = create_copy(self._world, model, name)
        self.seekers[pod.key] = PodToPlace(pod, Origin.NEW)

    def delete(self, pod: Pod) -> None:
        self._pace("Making the change", 0)
        self._world.delete(pod)
        self.seekers.pop(pod.key, None)

    def replace(self, pod: Pod, origin: Origin) -> None:
        """Ends a placed pod. Its controller, if it has one, makes another."""
        self.delete(pod)
        if pod.controller is None:
            self.lost.append(PodToPlace(pod, origin, pod.spec.node_name).fate())
        elif origin is Origin.PREEMPTED or not is_daemon(pod):  # A daemon goes nowhere without its node.
            self.seekers[pod.key] = PodToPlace(create_copy(self._world, pod, pod.name), origin, pod.spec.node_name)

    def _preempted(self, victim: Pod, preemptor: Pod) -> None:
        workload = str(workload_of(victim) or "")
        self.victims.append(PreemptedPod(victim.namespace, victim.name, workload, victim.spec.node_name, preemptor.key))
        self._world.later(STOP_SECONDS, lambda: self.replace(victim, Origin.PREEMPTED))
