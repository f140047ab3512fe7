"""Watches workloads and their pods, and has the right controller sync each workload that is affected."""

import dataclasses
from collections import defaultdict
from functools import partial
from typing import Any

from msgspec.structs import replace

from scheduler_core.objects.admission import ResourceQuota
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import (
    WORKLOAD_KINDS,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    Replicated,
    Workload,
    WorkloadRef,
    controller_of,
    has_template,
    workload_of,
)
from scheduler_core.simulation.admission.admission import CONSULTED_KINDS
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.controllers import inference
from scheduler_core.simulation.controllers.base import Controller, PodControl, WorkloadState, is_active
from scheduler_core.simulation.controllers.daemon_sets import DaemonSetController
from scheduler_core.simulation.controllers.deployments import DeploymentController
from scheduler_core.simulation.controllers.jobs import JobController
from scheduler_core.simulation.controllers.replica_sets import ReplicaSetController
from scheduler_core.simulation.controllers.stand_ins import StandIn
from scheduler_core.simulation.controllers.stateful_sets import StatefulSetController
from scheduler_core.simulation.templates import new_job
from scheduler_core.simulation.world import WorkQueue

# The scheduler offers a stopped pod's room to the pending pods sooner than a controller can make a new one.
REACTION_SECONDS = 0.1
# A controller that was refused is backing off, so quota that is set free goes first to one that was not.
RETRY_SECONDS = 1.0

_ADMISSION_KINDS: tuple[type[Object], ...] = (*CONSULTED_KINDS, ResourceQuota)


class ControllerManager:
    def __init__(self, control: PodControl) -> None:
        self.running = False
        self.inferred: set[WorkloadRef] = set()  # The workloads that were worked out from their pods.
        self._control, self._server, self._world = control, control.server, control.world
        self._daemon_sets, self._stand_in = DaemonSetController(control), StandIn(control)
        self._controllers: dict[str, Controller[Any]] = {
            "Deployment": DeploymentController(control),
            "ReplicaSet": ReplicaSetController(control),
            "ReplicationController": ReplicaSetController(control),
            "StatefulSet": StatefulSetController(control),
            "DaemonSet": self._daemon_sets,
            "Job": JobController(control),
        }
        self._queue = WorkQueue(self._world, self._sync)
        self._refusals: dict[str, dict[WorkloadRef, str]] = defaultdict(dict)  # By namespace.

    def start(self) -> None:
        """Looks at every workload once, and from then on at those that a change affects."""
        world, self.running = self._world, True
        for deployment in world.all(Deployment):
            inference.infer_replica_sets(world, deployment)
        for kind in WORKLOAD_KINDS.values():
            workloads: list[Workload] = world.all(kind)
            for workload in filter(has_template, workloads):
                self._control.learn_injections(workload)
                if controller := self._controllers.get(kind.__name__):
                    controller.adopt(workload)
                self._queue.add(WorkloadRef.of(workload))
            world.watch(kind, self._workload_changed)
        world.watch(Pod, self._pod_changed)
        world.watch(Node, self._node_changed)
        for consulted in _ADMISSION_KINDS:
            world.watch(consulted, lambda old, new: self._retry_refused(*self._refusals))
        self._server.admission.quotas.on_release = self._quota_released
        for cron_job in world.all(CronJob):
            if not cron_job.metadata.uid:  # It is a manifest, whose point is the pods that it will make.
                self.run_now(cron_job)

    def adopt(self, workload: Workload) -> None:
        """Takes the workload to have been as it is now all along."""
        self._controllers[WorkloadRef.of(workload).kind].adopt(workload)

    def state_of(self, ref: WorkloadRef) -> WorkloadState:
        if (workload := self._simulated(ref)) is not None:
            state = self._controllers[ref.kind].state(workload)
        else:
            parts = [self._state_of_part(part) for part in self._parts_of(ref)]
            pods = [pod for part in parts for pod in part.pods]
            failure = next((part.failure for part in parts if part.failure), "")
            state = WorkloadState(sum(part.wanted for part in parts), pods, failure=failure)
        refusals = self._refusals.get(ref.namespace, {})
        reasons = (refusals[part] for part in (ref, *self._parts_of(ref)) if part in refusals) if refusals else ()
        return dataclasses.replace(state, refusal=next(iter(reasons), ""))

    def refused(self) -> list[WorkloadRef]:
        """The workloads of which the API server refuses a pod, each by the name that its user knows."""
        refs = (ref for refusals in self._refusals.values() for ref in refusals)
        return list(dict.fromkeys(map(self.top_owner, refs)))

    def top_owner(self, ref: WorkloadRef) -> WorkloadRef:
        """The Deployment or Rollout of a ReplicaSet, the CronJob of a Job, or else `ref` itself."""
        return self._known_top_owner(ref) or next(filter(None, map(workload_of, self._world.owned_by(ref, Pod))), ref)

    def top_owner_of(self, pod: Pod) -> WorkloadRef | None:
        owner = controller_of(pod)
        return (owner and self._known_top_owner(owner)) or workload_of(pod)

    def _known_top_owner(self, ref: WorkloadRef) -> WorkloadRef | None:
        if (workload := self._world.workload(ref)) is None:
            return None
        return controller_of(workload) or (ref if has_template(workload) else None)

    def scale(self, ref: WorkloadRef, replicas: int) -> None:
        """For a Job, this sets how many pods run at once."""
        match self.find_or_infer(ref):
            case Job() as job:
                self._world.put(replace(job, spec=replace(job.spec, parallelism=replicas)))
            case workload if isinstance(workload, Replicated):
                spec = replace(workload.spec, replicas=replicas)
                self._world.put(replace(workload, spec=spec))
            case _:
                part = self._parts_of(ref)[-1]
                if part != ref and self._simulated(part):
                    self.scale(part, replicas)
                else:
                    self._stand_in.scale(part, replicas)
                    self._queue.add(part)

    def run_now(self, cron_job: CronJob) -> Job | None:
        """Starts a run, as its schedule would. A simulation has no calendar, so its caller says when."""
        if cron_job.spec.suspend:
            return None
        ref = WorkloadRef.of(cron_job)
        try:
            return self._server.create(new_job(cron_job, self._server.generate_name(ref.name, Job, ref.namespace)))
        except Forbidden as refusal:
            self._refusals[ref.namespace][ref] = str(refusal)
            return None

    def find_or_infer(self, ref: WorkloadRef) -> Workload | None:
        """A Deployment or StatefulSet that the input leaves out is worked out from its pods, and added."""
        if (workload := self._world.workload(ref)) and has_template(workload):
            return workload
        infer = {"Deployment": inference.infer_deployment, "StatefulSet": inference.infer_stateful_set}.get(ref.kind)
        if inferred := infer and infer(self._world, ref):
            self.inferred.add(ref)
            self._world.put(inferred)
            self.adopt(inferred)
            return inferred
        return None

    def _simulated(self, ref: WorkloadRef) -> Workload | None:
        """The workload, if one of the controllers here can run it."""
        workload = self._world.workload(ref) if ref.kind in self._controllers else None
        emptied = isinstance(workload, ReplicaSet) and workload.spec.replicas == 0
        return workload if workload and (emptied or has_template(workload)) else None

    def _parts_of(self, ref: WorkloadRef) -> list[WorkloadRef]:
        """The direct owners of a workload's pods."""
        world = self._world
        owned: list[Workload] = [*world.owned_by(ref, ReplicaSet), *world.owned_by(ref, Job)]
        owned = list(filter(has_template, owned))
        pods = world.find(Pod, workload_of, ref) if ref.kind == "Deployment" else []
        return list(dict.fromkeys((*map(WorkloadRef.of, owned), *filter(None, map(controller_of, pods))))) or [ref]

    def _state_of_part(self, ref: WorkloadRef) -> WorkloadState:
        workload = self._simulated(ref)
        return self._controllers[ref.kind].state(workload) if workload else self._stand_in.state(ref)

    def _sync(self, ref: WorkloadRef) -> None:
        if not self.running:
            return
        workload, refusals = self._simulated(ref), self._refusals[ref.namespace]
        refusals.pop(ref, None)
        try:
            if workload is None:
                self._stand_in.sync(ref)
            elif not workload.deleting:
                self._controllers[ref.kind].sync(workload)
        except Forbidden as refusal:
            refusals[ref] = str(refusal)
        if isinstance(workload, ReplicaSet) and (parent := controller_of(workload)):
            self._queue.add(parent)

    def _retry_refused(self, *namespaces: str) -> None:
        for namespace in namespaces:
            for ref in self._refusals.get(namespace, ()):
                self._queue.add(ref)

    def _quota_released(self, namespace: str) -> None:
        if self._refusals.get(namespace):
            self._world.later(RETRY_SECONDS, partial(self._retry_refused, namespace))

    def _workload_changed(self, old: Object | None, new: Object | None) -> None:
        if obj := new or old:
            self._queue.add(WorkloadRef.of(obj))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        stopped = new is None and old and old.deleting
        if old and new and is_active(old) == is_active(new) and old.ready == new.ready:
            return  # As for a bind, or the scheduler's message.
        if (pod := new or old) and (owner := controller_of(pod)):
            if self._simulated(owner):
                self._controllers[owner.kind].pod_changed(old, new)
            else:
                self._stand_in.pod_changed(owner, old, new)
            if stopped:
                self._world.later(REACTION_SECONDS, partial(self._queue.add, owner))
            else:
                self._queue.add(owner)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and not (old and new and (old.labels, old.spec) == (new.labels, new.spec)):
            self._daemon_sets.node_changed(node.name)
            for daemon_set in self._world.all(DaemonSet):
                self._queue.add(WorkloadRef.of(daemon_set))
