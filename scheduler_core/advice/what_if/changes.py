"""Makes a scenario's changes in a simulation, as the people involved would."""

from itertools import islice

from msgspec.structs import replace

from scheduler_core.advice.machines import daemon_for, node_like, slices_for, unused_names
from scheduler_core.advice.scope.scope import Scope
from scheduler_core.advice.what_if.forecast import Problem
from scheduler_core.advice.what_if.naming import find_node, find_place, find_workload
from scheduler_core.advice.what_if.scenario import MOST_NEW_PODS, TOO_MANY_PODS, Scenario
from scheduler_core.advice.words import some
from scheduler_core.errors import BadInput
from scheduler_core.files.custom_resources import CustomResource
from scheduler_core.files.dump import Dump
from scheduler_core.files.written_templates import changes_template
from scheduler_core.objects.base import Meta, Object, OwnerReference
from scheduler_core.objects.devices import ResourceSlice
from scheduler_core.objects.groups import Namespace
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.objects.workloads import (
    ReplicaSet,
    RollsOut,
    Workload,
    WorkloadRef,
    controller_of,
    is_daemon,
    size_of,
)
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.eviction import Drain
from scheduler_core.simulation.simulation import Simulation
from scheduler_core.simulation.templates import restarted, revision_of

_DEPLOY_HOOKS = {"pre-install", "post-install", "pre-upgrade", "post-upgrade"}


class Changes:
    def __init__(self, simulation: Simulation, cluster: Dump) -> None:
        self._simulation, self._world, self._cluster = simulation, simulation.world, cluster
        self.drains: list[Drain] = []
        self.lost_nodes: list[Node] = []
        self.rolled: set[WorkloadRef] = set()  # The running workloads that were given a new template.
        self.grown: set[WorkloadRef] = set()  # All that were applied or scaled, bare pods among them.
        self.refused: list[Problem] = []
        self.skipped: list[Problem] = []
        self.notes: list[str] = []

    def make(self, scenario: Scenario, manifest: Dump | None, scope: Scope) -> None:
        simulation = self._simulation
        for model, number in scenario.add:
            self.add_nodes(find_node(self._world, model), number)
        if manifest:
            self._apply_all(manifest)
        for name, replicas in scenario.scale:
            self._scale(find_workload(simulation, name, scope), replicas)
        self.lost_nodes = list({n.name: n for place in scenario.lose for n in find_place(self._world, place)}.values())
        for node in self.lost_nodes:
            simulation.nodes.lose_contact(node)
        if scenario.drain:
            self.drain([find_node(self._world, name) for name in dict.fromkeys(scenario.drain)])

    def drain(self, nodes: list[Node], only: list[Pod] | None = None) -> Drain:
        self.drains.append(self._simulation.drain(nodes, only))
        return self.drains[-1]

    @property
    def drained_pods(self) -> list[Pod]:
        return [pod for drain in self.drains for pod in drain.pods]

    @property
    def blocked_pods(self) -> list[tuple[Pod, str]]:
        return [blocked for drain in self.drains for blocked in drain.blocked]

    def add_nodes(self, model: Node, number: int) -> list[Node]:
        """The model's devices are copied, and so are its daemons, unless the input has their DaemonSet to make them."""
        daemons = [pod for pod in self._world.pods_on(model.name) if is_daemon(pod) and not pod.deleting]
        copied = [pod for pod in daemons if not ((owner := controller_of(pod)) and self._world.workload(owner))]
        names = unused_names(f"{model.name}-new", self._simulation.cluster.nodes.row_of)
        nodes = [node_like(model, name) for name in islice(names, number)]
        slices = self._world.all(ResourceSlice)
        for node in nodes:
            devices = slices_for([node.name], model.name, slices)
            for obj in (node, *devices, *(daemon_for(pod, node.name) for pod in copied)):
                self._world.put(obj)
        return nodes

    def _scale(self, ref: WorkloadRef, replicas: int) -> None:
        if ref.kind in ("DaemonSet", "Node"):
            raise BadInput(f"{ref} runs a pod on each node, and cannot be scaled.")
        if ref.kind == "CronJob":
            raise BadInput(f"{ref} makes a Job for each run, and cannot be scaled.")
        self._simulation.controllers.scale(ref, replicas)
        self.grown.add(ref)

    def _apply_all(self, manifest: Dump) -> None:
        objects = [obj for obj in manifest.objects if _is_deployed(obj.metadata)]
        for resource in manifest.custom_resources:
            if _is_deployed(resource.metadata):
                objects += self._replica_set_for(resource)
        if sum(size_of(obj) if isinstance(obj, Workload) else type(obj) is Pod for obj in objects) > MOST_NEW_PODS:
            raise BadInput(TOO_MANY_PODS)
        unchanged = []
        # In Helm's order, so that each object finds those that it relies on.
        for obj in sorted(objects, key=_apply_order):
            ref, old = WorkloadRef.of(obj), self._world.get(type(obj), obj.key)
            if old and obj.metadata.annotations.helm_hook is not None:  # Helm deletes a hook before it runs it again.
                self._simulation.server.delete(old)
                self._world.delete(old)
            elif isinstance(obj, RollsOut) and isinstance(old, RollsOut) and _looks_unchanged(old, obj):
                stored, written = (dump.written_templates.get(ref) for dump in (self._cluster, manifest))
                if stored is None or written is None:
                    unchanged.append(str(ref))
                elif changes_template(stored, written):
                    obj = restarted(obj, self._world.now.isoformat())
            self._apply(obj)
        if unchanged:
            self.notes.append(
                f"The pods of {some(unchanged)} are taken to stay as they are. This input has no `env`, commands or "
                "mounts, and a change to one of those would start a rollout."
            )

    def _apply(self, obj: Object) -> None:
        simulation, ref = self._simulation, WorkloadRef.of(obj)
        running = simulation.controllers.state_of(ref).pods if isinstance(obj, RollsOut) else []
        try:
            simulation.apply(obj)
        except Forbidden as refusal:
            self.refused.append(Problem.about(ref, f"The API server refuses it: {refusal}."))
            return
        if isinstance(obj, Workload | Pod):
            self.grown.add(ref)
        if running and simulation.controllers.state_of(ref).outdated:
            self.rolled.add(ref)

    def _replica_set_for(self, resource: CustomResource) -> list[Object]:
        """What stands for a custom workload that is new. Any other custom resource is skipped."""
        meta = resource.metadata
        ref = WorkloadRef(resource.kind, meta.namespace, meta.name)
        if resource.spec is None:
            self.skipped.append(Problem.about(ref, f"Berth cannot tell which pods a {resource.kind} makes, if any."))
        elif self._simulation.controllers.state_of(ref).wanted:
            self.skipped.append(Problem.about(ref, f"Berth does not know how a {resource.kind} replaces its pods."))
        else:
            owner = OwnerReference(api_version=resource.api_version, kind=ref.kind, name=ref.name, controller=True)
            name = self._simulation.server.generate_name(ref.name, ReplicaSet, ref.namespace)
            return [ReplicaSet(metadata=replace(meta, name=name, owner_references=(owner,)), spec=resource.spec)]
        return []


def _is_deployed(meta: Meta) -> bool:
    """`helm template` also prints the hooks that run only for a test, a rollback or a deletion."""
    hooks = meta.annotations.helm_hook
    return hooks is None or not _DEPLOY_HOOKS.isdisjoint(map(str.strip, hooks.split(",")))


def _apply_order(obj: Object) -> tuple[bool, bool, bool]:
    return isinstance(obj, Workload | Pod), isinstance(obj, PersistentVolumeClaim), not isinstance(obj, Namespace)


def _looks_unchanged(old: RollsOut, new: RollsOut) -> bool:
    stamp = new.spec.template.metadata.annotations.restarted_at or old.spec.template.metadata.annotations.restarted_at
    return revision_of(old.spec.template) == revision_of(restarted(new, stamp).spec.template)
