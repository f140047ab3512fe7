"""A whole cluster but for its scheduler, on whichever clock it is given."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from scheduler_core.engine.ports import Clock
from scheduler_core.errors import BadInput
from scheduler_core.files.limits import MAX_REPLICAS
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, Phase
from scheduler_core.objects.workloads import (
    WORKLOAD_KINDS,
    CronJob,
    Replicated,
    Workload,
    WorkloadRef,
    has_template,
    size_of,
)
from scheduler_core.simulation.admission.defaults import with_requests_and_ports
from scheduler_core.simulation.api_server import ApiServer
from scheduler_core.simulation.controllers.base import PodControl
from scheduler_core.simulation.controllers.manager import ControllerManager
from scheduler_core.simulation.controllers.nodes import NodeController
from scheduler_core.simulation.controllers.resource_claims import ResourceClaimController
from scheduler_core.simulation.controllers.volumes import VolumeController
from scheduler_core.simulation.eviction import Drain, EvictionApi
from scheduler_core.simulation.kubelets import Kubelets
from scheduler_core.simulation.scheduler_api import SchedulerApi
from scheduler_core.simulation.templates import revision_of
from scheduler_core.simulation.world import World


class Kubernetes:
    def __init__(self, objects: Iterable[Object], clock: Clock, listed: Collection[str] = ()) -> None:
        """`objects` are never changed. Those without a UID are manifests, and get their defaults here.

        `listed` names the kinds of which `objects` is known to hold all that the cluster has.
        """
        self.listed = listed
        self.world = World(objects, clock)
        self.server = ApiServer(self.world, listed)
        self.volumes = VolumeController(self.server)
        self.resource_claims = ResourceClaimController(self.server)
        self._complete_manifests()
        self.kubelets = Kubelets(self.server)
        self.nodes = NodeController(self.server)
        self.pod_control = PodControl(self.server, self.kubelets)
        self.controllers = ControllerManager(self.pod_control)
        self.evictions = EvictionApi(self.server, self.controllers)
        self.scheduler_api = SchedulerApi(self.server)

    def start_controllers(self) -> None:
        """Until this is called no pod is made or replaced, and budgets keep the status that they came with."""
        workloads = (workload for workload in self.workloads() if has_template(workload) and not workload.controller)
        if sum(map(size_of, workloads)) - len(self.world.all(Pod)) > MAX_REPLICAS:
            raise BadInput(f"the workloads ask for more than the limit of {MAX_REPLICAS:,} replicas")
        self.controllers.start()
        self.resource_claims.look_at(self.world.all(Pod))
        self.evictions.start()

    def workloads(self) -> list[Workload]:
        return [workload for kind in WORKLOAD_KINDS.values() for workload in self.world.all(kind)]

    def apply(self, obj: Object) -> None:
        """As `kubectl apply`. A CronJob whose template is new also runs once. Raises Forbidden."""
        old = self.world.get(type(obj), obj.key)
        if isinstance(obj, Replicated):
            ref = WorkloadRef.of(obj)
            if (running := self.controllers.find_or_infer(ref)) and ref in self.controllers.inferred:
                # What was worked out from its pods is too rough to be merged with, or to refuse a change.
                self.controllers.inferred.remove(ref)
                self.world.delete(running)
                if obj.spec.replicas is None:
                    obj = replace(obj, spec=replace(obj.spec, replicas=size_of(running)))
        stored = self.server.apply(obj)
        if isinstance(stored, Pod) and stored.spec.node_name and old is None:
            self.kubelets.admit(stored)
        elif isinstance(stored, CronJob):
            before = revision_of(old.spec.template) if isinstance(old, CronJob) else ""
            if revision_of(stored.spec.template) != before:
                self.controllers.run_now(stored)

    def drain(self, nodes: list[Node], only: list[Pod] | None = None) -> Drain:
        return Drain(self.server, self.evictions, nodes, only)

    def _complete_manifests(self) -> None:
        world, admission = self.world, self.server.admission
        for volume in world.all(PersistentVolume):
            if not volume.metadata.uid:
                world.put(admission.with_defaults(volume))
        for claim in world.all(PersistentVolumeClaim):
            if not claim.metadata.uid and claim.spec.volume_name:  # The input may leave its volume out.
                meta = replace(claim.metadata, annotations=replace(claim.metadata.annotations, bind_completed="yes"))
                world.put(
                    replace(claim, metadata=meta, status=claim.status if claim.status.phase else Phase(phase="Bound"))
                )
            elif not (claim.metadata.uid or claim.status.phase):
                world.put(admission.with_defaults(claim))
        pods = world.all(Pod)
        for namespace in sorted({obj.namespace for obj in (*pods, *self.workloads())}):
            self.server.imply_namespace(namespace)
        complete: set[Shape] = set()
        for pod in pods:
            if not pod.metadata.uid:
                world.put(admission.with_defaults(pod))
                self.volumes.create_ephemeral_claims(pod)
            elif pod.shape not in complete:
                # A UID may be written by hand too. Such a pod gets the defaults that cannot differ a second time.
                spec = with_requests_and_ports(pod.spec)
                if not spec.priority and spec.priority_class_name:
                    priority_class = admission.priority_class(spec.priority_class_name)
                    spec.priority = priority_class.value if priority_class else 0
                if spec == pod.spec:
                    complete.add(pod.shape)
                else:
                    world.put(replace(pod, spec=spec))
