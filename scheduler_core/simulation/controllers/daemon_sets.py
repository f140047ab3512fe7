"""A DaemonSet keeps a pod on each node that it selects and tolerates.

A sync looks only at the nodes where something has changed, or a rollout over 5,000 nodes would take 25 million looks.
"""

from dataclasses import dataclass, field
from itertools import islice

from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.workloads import REVISION_HASH, DaemonSet, WorkloadRef, controller_of, count_of
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.controllers.base import (
    Controller,
    PodControl,
    Revisions,
    WorkloadState,
    is_active,
    revision_label,
)
from scheduler_core.simulation.kubelets import selects_node
from scheduler_core.simulation.templates import daemon_spec, new_pod, node_of_daemon, tied_to


def belongs_on(spec: PodSpec, node: Node, running: bool = False) -> bool:
    """A NoSchedule taint keeps a new daemon away, and leaves one that is `running`."""
    effects = ("NoExecute",) if running else ("NoExecute", "NoSchedule")
    return (
        spec.node_name in ("", node.name)
        and all(taint.tolerated_by(spec.tolerations) for taint in node.spec.taints if taint.effect in effects)
        and selects_node(spec, node)
    )


def _slot_of(pod: Pod) -> tuple[WorkloadRef, str] | None:
    owner = controller_of(pod)
    return (owner, node_of_daemon(pod)) if owner and owner.kind == "DaemonSet" else None


@dataclass
class _Progress:
    """Of one version of a DaemonSet. Each field holds names of nodes, in a dict where their order decides something."""

    version: DaemonSet
    changed: dict[str, None]
    wanted: set[str] = field(default_factory=set)
    outdated: dict[str, None] = field(default_factory=dict)  # They have only an old pod, which is available.
    busy: set[str] = field(default_factory=set)  # They count against maxUnavailable, or against maxSurge.


class DaemonSetController(Controller[DaemonSet]):
    def __init__(self, control: PodControl) -> None:
        super().__init__(control)
        self._revisions = Revisions()
        self._progress: dict[str, _Progress] = {}

    def adopt(self, workload: DaemonSet) -> None:
        self._revisions.adopt(workload, self._pods(workload))

    def node_changed(self, name: str) -> None:
        for progress in self._progress.values():
            progress.changed[name] = None

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (slot := _slot_of(pod)) and (progress := self._progress.get(slot[0].key)):
            progress.changed[slot[1]] = None

    def sync(self, workload: DaemonSet) -> None:
        progress = self._progress.get(workload.key)
        if progress is None or progress.version is not workload:
            names = [*(node.name for node in self._world.all(Node)), *map(node_of_daemon, self._pods(workload))]
            progress = self._progress[workload.key] = _Progress(workload, dict.fromkeys(names))
        spec, revision = daemon_spec(workload), self._revisions.of(workload)
        for name in list(progress.changed):
            del progress.changed[name]  # A pending pod that is deleted goes at once, which brings its node back here.
            try:
                self._sync_node(progress, name, spec, revision)
            except Forbidden:
                progress.changed[name] = None
                raise

        rolling = workload.spec.update_strategy.rolling_update
        allowed = rolling.max_surge if _surges(workload) else rolling.max_unavailable
        left = max(count_of(allowed or 1, len(progress.wanted), round_up=True), 1) - len(progress.busy)
        for name in list(islice(progress.outdated, max(left, 0))):
            if _surges(workload):
                self._create(workload, name, spec, revision)
            else:
                for pod in self._pods_for(workload, name):
                    self._server.delete(pod)

    def state(self, workload: DaemonSet) -> WorkloadState:
        spec, revision, pods = daemon_spec(workload), self._revisions.of(workload), self._active_pods(workload)
        served = set(map(node_of_daemon, pods))
        wanted = sum(belongs_on(spec, node, running=node.name in served) for node in self._world.all(Node))
        rolls = workload.spec.update_strategy.type != "OnDelete"
        return WorkloadState(wanted, pods, sum(rolls and revision_label(pod) != revision for pod in pods))

    def _sync_node(self, progress: _Progress, name: str, spec: PodSpec, revision: str) -> None:
        workload, node = progress.version, self._world.get(Node, name)
        pods = self._pods_for(workload, name)
        progress.wanted.discard(name)
        progress.busy.discard(name)
        progress.outdated.pop(name, None)
        if node is None or not belongs_on(spec, node, running=bool(pods)):
            # The pods of a node that is gone are the garbage collector's, unless they still wait for it.
            for pod in pods if node else filter(lambda pod: pod.pending and name, pods):
                self._server.delete(pod)
            return
        progress.wanted.add(name)
        rolls = workload.spec.update_strategy.type != "OnDelete"
        old = [pod for pod in pods if is_active(pod) and rolls and revision_label(pod) != revision]
        new = [pod for pod in pods if is_active(pod) and pod not in old]
        if old and not _surges(workload):  # A node may have two pods only in a surge, so the newer one goes.
            for pod in new:
                self._server.delete(pod)
            new = []
        replaced = any(pod.ready for pod in new)
        for pod in pods:
            if not (is_active(pod) or pod.deleting) or (pod in old and (replaced or not pod.ready)):
                self._server.delete(pod)
        if not pods:
            self._create(workload, name, spec, revision)
        if not new and any(pod.ready for pod in old):
            progress.outdated[name] = None
        elif not replaced and (old or not _surges(workload)):
            progress.busy.add(name)

    def _pods_for(self, workload: DaemonSet, node_name: str) -> list[Pod]:
        return self._world.find(Pod, _slot_of, (WorkloadRef.of(workload), node_name))

    def _create(self, workload: DaemonSet, node_name: str, spec: PodSpec, revision: str) -> None:
        labels = {REVISION_HASH: revision}
        self._control.create(new_pod(workload, self._pod_name(workload), labels, tied_to(node_name, spec)))


def _surges(daemon_set: DaemonSet) -> bool:
    return daemon_set.spec.update_strategy.rolling_update.max_surge not in (None, 0, "0%")
