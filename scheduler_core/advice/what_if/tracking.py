"""Follows pods through a change, and remembers why each came to need a node."""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from scheduler_core.advice.what_if.forecast import Origin, PodOutcome, PreemptedPod, WorkloadOutcome
from scheduler_core.advice.what_if.scenario import MOST_NEW_PODS, TOO_MANY_PODS
from scheduler_core.errors import BadInput
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WorkloadRef, is_daemon
from scheduler_core.simulation.api_server import PREEMPTED, disruption_of
from scheduler_core.simulation.controllers.base import is_active
from scheduler_core.simulation.simulation import Simulation
from scheduler_core.simulation.templates import JOB_INDEX, node_of_daemon


class TrackedPod(NamedTuple):
    pod: Pod
    name: str  # In the forecast. A replacement goes by its predecessor's.
    workload: WorkloadRef | None
    origin: Origin
    from_node: str = ""

    def outcome(self, node: str = "", cause: str = "", message: str = "") -> PodOutcome:
        return PodOutcome(
            namespace=self.pod.namespace,
            name=self.name,
            workload=str(self.workload or ""),
            origin=self.origin,
            from_node=self.from_node,
            node=node,
            cause=cause,
            message=message,
        )


class PodTracker:
    def __init__(self, simulation: Simulation) -> None:
        self._world, self._owner_of = simulation.world, simulation.controllers.top_owner_of
        self._numbers: dict[WorkloadRef, count[int]] = defaultdict(count)
        self._unreplaced: dict[tuple[WorkloadRef | None, str], deque[TrackedPod]] = defaultdict(deque)
        self._made, self._simulation = 0, simulation
        self.needing_nodes = {  # By UID.
            pod.uid: TrackedPod(pod, pod.name, self._owner_of(pod), Origin.PENDING)
            for pod in simulation.world.all(Pod)
            if pod.pending or (is_active(pod) and pod.finished)
        }
        self.removed: list[TrackedPod] = []  # Pods that their own controller deleted.
        self.preempted: list[PreemptedPod] = []
        simulation.world.watch(Pod, self._pod_changed)
        simulation.scheduler_api.on_preempted = self._note_preemption

    @property
    def unreplaced(self) -> list[TrackedPod]:
        """The pods that were evicted or preempted, and in whose place none has been made."""
        return [tracked for waiting in self._unreplaced.values() for tracked in waiting]

    def workload_outcomes(self, edited: Iterable[WorkloadRef]) -> list[WorkloadOutcome]:
        """Of the `edited` workloads, and of all that gained or lost a pod, or have one pending."""
        touched = (*self.needing_nodes.values(), *self.removed, *self.unreplaced)
        outcomes = []
        for ref in sorted({*edited, *(tracked.workload or WorkloadRef.of(tracked.pod) for tracked in touched)}):
            if ref.kind == "Pod":
                pod = self._world.get(Pod, ref.key)
                pods, missing = [pod] if pod and is_active(pod) else [], 0
            else:
                state = self._simulation.controllers.state_of(ref)
                pods, missing = state.pods, state.missing
            running = sum(bool(self._simulation.node_of(pod)) for pod in pods)
            outcomes.append(WorkloadOutcome(ref.namespace, ref.name, ref.kind, running, len(pods) - running, missing))
        return outcomes

    def stop(self) -> None:
        self._world.unwatch(Pod, self._pod_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None:
            # A daemon that is copied to a new node, like a mirror pod, comes with its node and never needed one.
            if new and not (is_daemon(new) and new.spec.node_name):
                self._note_creation(new)
        elif is_active(old) and not (new and is_active(new)):
            self._note_end(new or old)

    def _note_creation(self, pod: Pod) -> None:
        self._made += 1
        if self._made > MOST_NEW_PODS:
            raise BadInput(TOO_MANY_PODS)
        workload = self._owner_of(pod)
        if workload and (predecessors := self._unreplaced.get((workload, _slot_of(pod)))):
            self.needing_nodes[pod.uid] = predecessors.popleft()._replace(pod=pod)
        else:
            self.needing_nodes[pod.uid] = TrackedPod(pod, self._new_name(pod, workload), workload, Origin.NEW)

    def _new_name(self, pod: Pod, workload: WorkloadRef | None) -> str:
        """A name that a controller makes up means nothing to a reader."""
        if workload is None or workload.kind == "StatefulSet":
            return pod.name
        if workload.kind == "DaemonSet":
            return f"{workload.name}-{node_of_daemon(pod)}"
        return f"{workload.name}-new-{next(self._numbers[workload])}"

    def _note_end(self, pod: Pod) -> None:
        disruption = disruption_of(pod)
        origin = Origin.PREEMPTED if disruption == PREEMPTED else Origin.DISPLACED
        tracked = self.needing_nodes.pop(pod.uid, None)
        tracked = tracked or TrackedPod(pod, pod.name, self._owner_of(pod), origin, pod.spec.node_name)
        if not disruption:
            self.removed.append(tracked)
        elif not pod.is_static:
            self._unreplaced[tracked.workload, _slot_of(pod)].append(tracked._replace(pod=pod))

    def _note_preemption(self, victim: Pod, preemptor: Pod) -> None:
        name, by = (
            self.needing_nodes[pod.uid].name if pod.uid in self.needing_nodes else pod.name
            for pod in (victim, preemptor)
        )
        workload, node = str(self._owner_of(victim) or ""), victim.spec.node_name
        self.preempted.append(PreemptedPod(victim.namespace, name, workload, node, f"{preemptor.namespace}/{by}"))


def _slot_of(pod: Pod) -> str:
    """What a replacement has in common with the pod that it replaces, beyond their workload."""
    kind = pod.controller.kind if pod.controller else ""
    if kind == "StatefulSet":
        return pod.name
    return node_of_daemon(pod) if kind == "DaemonSet" else pod.labels.get(JOB_INDEX, "")
