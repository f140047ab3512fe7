"""What the controllers of workloads share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec.structs import replace

from scheduler_core.objects.pod import FINAL_PHASES, Pod
from scheduler_core.objects.pod_parts import Container
from scheduler_core.objects.workloads import (
    REVISION_HASH,
    DaemonSet,
    StatefulSet,
    Workload,
    WorkloadRef,
    workload_of,
)
from scheduler_core.simulation.api_server import ApiServer
from scheduler_core.simulation.kubelets import REJECTED, Kubelets
from scheduler_core.simulation.templates import revision_of

W = TypeVar("W", bound=Workload)


def is_active(pod: Pod) -> bool:
    """Whether its controller counts it. One that a kubelet rejected stands for the endless retries to come."""
    status = pod.status  # Asked of every pod at each sync, so it reads the fields themselves.
    return pod.metadata.deletion_timestamp is None and (status.phase not in FINAL_PHASES or status.reason == REJECTED)


def is_available(pod: Pod) -> bool:
    return is_active(pod) and pod.ready


@dataclass(frozen=True)
class WorkloadState:
    wanted: int
    pods: list[Pod]  # The active ones, of every revision.
    outdated: int = 0  # Those of them that a rollout has still to replace.
    refusal: str = ""  # Why the API server refuses its next pod.
    failure: str = ""  # Why a Job has failed.

    @property
    def missing(self) -> int:
        """The pods that have not been made. An outdated pod is no substitute."""
        return max(self.wanted - (len(self.pods) - self.outdated), 0)

    @property
    def available(self) -> int:
        return sum(pod.ready for pod in self.pods)

    @property
    def whole(self) -> bool:
        """Whether it has all its pods, ready and up to date, and no others."""
        return not (self.outdated or self.failure) and self.available == len(self.pods) == self.wanted


class PodControl:
    """Makes the pods of every controller."""

    def __init__(self, server: ApiServer, kubelets: Kubelets) -> None:
        self.server, self.world, self._kubelets = server, server.world, kubelets
        self._injected: dict[WorkloadRef | None, tuple[tuple[Container, ...], tuple[Container, ...]]] = {}

    def learn_injections(self, owner: Workload) -> None:
        """Containers that a running pod has and its template lacks come from a webhook, which will add them again."""
        pods = self.world.owned_by(WorkloadRef.of(owner), Pod)
        if not (owner.metadata.uid and pods):
            return
        newest, spec = max(pods, key=lambda pod: pod.created), owner.spec.template.spec
        own = {container.name for container in (*spec.init_containers, *spec.containers)}
        init, main = (
            tuple(one for one in containers if one.name not in own)
            for containers in (newest.spec.init_containers, newest.spec.containers)
        )
        if (init or main) and len(main) < len(newest.spec.containers):
            self._injected[workload_of(newest)] = init, main

    def create(self, pod: Pod) -> Pod:
        """Raises Forbidden."""
        if self._injected and (injected := self._injected.get(workload_of(pod))):
            spec, own = pod.spec, {one.name for one in (*pod.spec.init_containers, *pod.spec.containers)}
            init, main = (tuple(one for one in containers if one.name not in own) for containers in injected)
            spec = replace(spec, init_containers=spec.init_containers + init, containers=spec.containers + main)
            pod = replace(pod, spec=spec)
        created = self.server.create(pod)
        if created.spec.node_name:
            self._kubelets.admit(created)
        return created


class Controller(ABC, Generic[W]):
    def __init__(self, control: PodControl) -> None:
        self._control, self._server, self._world = control, control.server, control.world

    @abstractmethod
    def sync(self, workload: W) -> None:
        """Takes the next step towards what the workload asks for. Raises Forbidden if an object is refused."""

    @abstractmethod
    def state(self, workload: W) -> WorkloadState: ...

    def adopt(self, workload: W) -> None:
        """Takes note of a workload that was running before the simulation began."""

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Called before the sync that a change of one of the workload's pods brings on."""

    def _pods(self, workload: Workload) -> list[Pod]:
        return self._world.owned_by(WorkloadRef.of(workload), Pod)

    def _active_pods(self, workload: Workload) -> list[Pod]:
        return list(filter(is_active, self._pods(workload)))

    def _pod_name(self, workload: Workload) -> str:
        return self._server.generate_name(workload.name, Pod, workload.namespace)


def revision_label(pod: Pod) -> str:
    return pod.labels.get(REVISION_HASH, "")


class Revisions:
    """The `controller-revision-hash` of a StatefulSet's or DaemonSet's template.

    The real hash covers fields that Berth does not read. So the template that a workload had when it was adopted keeps
    the hash that its status or its newest pod shows, and only other templates get one of Berth's.
    """

    def __init__(self) -> None:
        self._adopted: dict[tuple[str, str], str] = {}

    def adopt(self, workload: StatefulSet | DaemonSet, pods: list[Pod]) -> None:
        if pods:
            stated = workload.status.update_revision if isinstance(workload, StatefulSet) else ""
            newest = max(pods, key=lambda pod: pod.created)
            self._adopted[workload.key, revision_of(workload.spec.template)] = stated or revision_label(newest)

    def of(self, workload: StatefulSet | DaemonSet) -> str:
        own = revision_of(workload.spec.template)
        return self._adopted.get((workload.key, own), own)
