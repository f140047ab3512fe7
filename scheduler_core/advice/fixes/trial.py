"""Plays a plan on the whole workload: what its command would do, and then admission, the controllers and the engine."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.advice.fixes.moves import kept_for
from scheduler_core.advice.fixes.owners import Owner, Owners
from scheduler_core.advice.fixes.plans import (
    MoveEdit,
    ObjectEdit,
    StrategyEdit,
    edited_nodes,
    edited_pod,
    edited_replicas,
    edited_spec,
    edits_of,
    new_daemons,
    new_device_objects,
)
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.errors import BadInput
from scheduler_core.framework.fixes.edits import Edits, NewNode, NodeEdit, PodEdit
from scheduler_core.objects.admission import LimitRange, ResourceQuota
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import ResourceClaim, ResourceClaimTemplate
from scheduler_core.objects.groups import Namespace
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodStatus
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from scheduler_core.objects.workloads import (
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    JobStatus,
    StatefulSet,
    Workload,
    pod_revision,
    replicas_of,
    size_of,
)
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.admission.admission import CONSULTED_KINDS
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.api_server import EVICTED
from scheduler_core.simulation.controllers.base import is_active
from scheduler_core.simulation.controllers.deployments import rollout_bounds
from scheduler_core.simulation.pace import Pace
from scheduler_core.simulation.simulation import Simulation, simulate_part
from scheduler_core.simulation.templates import ordinal_of

MOST_RIVALS = 100
_ALWAYS_INCLUDED: tuple[type[Object], ...] = (Namespace, StorageClass, *CONSULTED_KINDS)


class TrialOutcome(NamedTuple):
    short: int  # How many pods are pending, missing, outdated or lost in the end.
    refusal: str = ""  # Why the API server refuses a pod or the workload.
    stalled: Deployment | DaemonSet | None = None  # The workload, if its rollout stops with old pods left.
    placed: int = 0  # How many of the workload's pods have a node in the end, old ones included.
    nodes: tuple[str, ...] = ()  # Those that take its pods.
    restarted: tuple[str, ...] = ()  # The names of its running pods that are replaced.
    preempted: tuple[str, ...] = ()  # The keys of the pods that it evicts on the way.

    @property
    def whole(self) -> bool:
        return not (self.short or self.refusal)


class Trials:
    """For one pod and the workload that it belongs to. With `template`, the pod only stands for that workload.

    Only the workload's own objects are simulated, on the real cache, so a trial's cost follows the workload's size.
    Where the input lacks the workload and it cannot be worked out, its pending pods are replaced one for one.
    """

    def __init__(
        self,
        pod: Pod,
        template: bool,
        cluster: Cluster,
        policy: Policy,
        owners: Owners,
        pace: Pace,
        listed: Collection[str],
        refused: list[list[Pod]],
    ) -> None:
        self._pod, self._cluster, self._policy, self._owners, self._pace = pod, cluster, policy, owners, pace
        self.owner: Owner | None = owners.of(pod)
        self._template, self._refused, self._outcomes = template, refused, dict[Edits, TrialOutcome]()
        pods, workload = (self.owner.pods, self.owner.workload) if self.owner else ([], None)
        self._pods = [other for other in pods if other.uid != pod.uid] + ([] if template else [pod])
        self.size = max(len(self._pods), size_of(workload) if workload else 1)
        self.cycles = 0  # Of the scheduler, in all trials so far.
        # With these in sight, a refusal by one of them is worked out anew, and not taken from a controller's status.
        seen = (kind.__name__ for kind in (LimitRange, ResourceQuota) if owners.in_namespace(kind, pod.namespace))
        self._listed = {*listed, *seen}

    @property
    def is_rolling_out(self) -> bool:
        return len(set(map(pod_revision, [self._pod, *self._pods]))) > 1

    def run(self, plan: Edits, at_the_end: Callable[[Simulation, list[Pod]], None] | None = None) -> TrialOutcome:
        """`at_the_end` is given the pods that still wait, while the cluster is as the trial has left it."""
        if plan not in self._outcomes or at_the_end:
            try:
                self._outcomes[plan] = self._play(plan, at_the_end)
            except (Forbidden, BadInput) as refusal:
                self._outcomes[plan] = TrialOutcome(self.size, str(refusal))
        return self._outcomes[plan]

    def _play(self, plan: Edits, at_the_end: Callable[[Simulation, list[Pod]], None] | None) -> TrialOutcome:
        cluster, moves = self._cluster, edits_of(MoveEdit, plan)
        moved = [move.pod for edit in moves for move in edit.moves]
        own, gang = {pod.uid for pod in self._pods}, self._policy.gang_of(self._pod, cluster)
        # The pod waits for every member of its gang, also for those of other workloads.
        members = [pod for pod in gang.members.waiting.values() if pod.uid not in own] if gang and gang.missing else []
        objects = [*self._objects, *moved, *members]
        with cluster.transaction():
            if not self._template and cluster.pods.get(self._pod.uid) is not self._pod:
                cluster.apply(self._pod)
            with simulate_part(cluster, objects, self._policy, self._pace, self._listed) as simulation:
                victims: list[Pod] = []
                simulation.scheduler_api.on_preempted = lambda victim, preemptor: victims.append(victim)
                workload = self._find_workload(simulation) if self._is_in_the_template(plan) else None
                self._change_cluster(simulation, plan)
                if workload:
                    self._change_workload(simulation, workload, plan)
                else:
                    self._change_pods(simulation, plan)
                # Whoever adds machines adds them for other pods too, so only existing nodes are contested.
                is_contested = edits_of(NodeEdit, plan) and not edits_of(NewNode, plan)
                rivals = self._admit_rivals(simulation) if is_contested else set()
                for edit in moves:
                    _move(simulation, edit)
                simulation.settle("Trying fixes")
                self.cycles += simulation.cycles + 1
                ignored = rivals | {pod.uid for pod in self._bystanders}
                pods = [pod for pod in simulation.world.all(Pod) if is_active(pod) and pod.uid not in ignored]
                waiting = [pod for pod in pods if pod.pending and not pod.spec.scheduling_gates]
                if at_the_end:
                    at_the_end(simulation, waiting)
                return self._outcome(simulation, workload, plan, pods, len(waiting), victims)

    def _outcome(
        self,
        simulation: Simulation,
        workload: Workload | None,
        plan: Edits,
        pods: list[Pod],
        waiting: int,
        victims: list[Pod],
    ) -> TrialOutcome:
        owner, controllers = self.owner, simulation.controllers
        before = {pod.uid for pod in self._pods if not pod.pending}
        running = owner.running if owner else []
        outcome = TrialOutcome(waiting + sum(victim.controller is None for victim in victims))
        restarted = [pod for pod in running if not simulation.world.current(pod)]
        if owner and workload:
            state = controllers.state_of(owner.ref)
            pods, paused = state.pods, isinstance(workload, Deployment) and workload.spec.paused
            unfinished = 0 if paused and not edits_of(PodEdit, plan) else max(state.missing, state.outdated)
            stalled = workload if state.outdated and isinstance(workload, Deployment | DaemonSet) else None
            outcome = TrialOutcome(outcome.short + unfinished + bool(state.failure), state.refusal, stalled)
        elif owner and owner.ref.kind in ("DaemonSet", "Job") and edits_of(PodEdit, plan):
            restarted = running
        refused = sum(not (owner and ref == owner.ref) for ref in controllers.refused())  # Pods that were evicted.
        moved = {move.pod.uid for edit in edits_of(MoveEdit, plan) for move in edit.moves}
        return outcome._replace(
            short=outcome.short + refused,
            placed=sum(not pod.pending for pod in pods),
            nodes=tuple(sorted({pod.spec.node_name for pod in pods if pod.uid not in before} - {""})),
            restarted=tuple(pod.name for pod in restarted if pod.uid not in moved),
            preempted=tuple(victim.key for victim in victims),
        )

    @cached_property
    def _objects(self) -> list[Object]:
        cluster, owner, namespace = self._cluster, self.owner, self._pod.namespace
        objects: list[Object] = [*cluster.all_of(Node), *self._owners.in_namespace(ResourceQuota, namespace)]
        for kind in _ALWAYS_INCLUDED:
            objects += cluster.all_of(kind)
        if self._pod.claims:
            objects += [*cluster.all_of(PersistentVolume), *self._owners.in_namespace(PersistentVolumeClaim, namespace)]
        if self._pod.spec.resource_claims:  # An edit may name any of these in place of the pod's own.
            claims = self._owners.in_namespace(ResourceClaim, namespace)
            objects += [
                *self._owners.in_namespace(ResourceClaimTemplate, namespace),
                *(each for each in claims if not each.controller),
            ]
        if owner and owner.workload and not isinstance(owner.workload, CronJob):
            objects.append(owner.workload)
        if owner and owner.ref.kind == "Deployment":
            # A manifest has made no ReplicaSet yet, but its sample pod comes with one.
            is_manifest = self._template and not (owner.workload and owner.workload.metadata.uid)
            in_use = {pod.controller.name for pod in self._pods if pod.controller}
            objects += (one for one in self._owners.replica_sets(owner) if one.name in in_use or not is_manifest)
        return [*objects, *self._bystanders, *self._pods]

    @cached_property
    def _bystanders(self) -> list[Pod]:
        """The other running pods of the namespace, where a quota has no status to say what they use."""
        namespace, own = self._pod.namespace, {pod.uid for pod in self._pods}
        if all(quota.status.used for quota in self._owners.in_namespace(ResourceQuota, namespace)):
            return []
        placed = (pod for pod, _ in self._cluster.placed.by_uid.values())
        return [pod for pod in placed if pod.namespace == namespace and pod.uid not in own]

    def _is_in_the_template(self, plan: Edits) -> bool:
        """Not so for a setting that a webhook gives to each pod."""
        template = self.owner and self.owner.template
        return not (template and any(edit.apply(template) == template for edit in edits_of(PodEdit, plan)))

    def _find_workload(self, simulation: Simulation) -> Workload | None:
        owner, world = self.owner, simulation.world
        if not (owner and owner.is_built_in) or (self._template and not owner.template):
            return None
        workload = simulation.controllers.find_or_infer(owner.ref)
        if isinstance(workload, Deployment) and workload.spec.paused and not owner.workload:
            # It is half rolled out. With the default strategy, its pods number its replicas and their surge.
            rolling, total = replace(workload, spec=replace(workload.spec, paused=False)), replicas_of(workload)
            replicas = max(n for n in range(1, total + 1) if n == 1 or n + rollout_bounds(rolling, n)[0] <= total)
            world.put(workload := replace(rolling, spec=replace(rolling.spec, replicas=replicas)))
            simulation.controllers.adopt(workload)
        elif isinstance(workload, StatefulSet):
            for pod in owner.running:  # A pod that fails its probes is no matter for a scheduler.
                if not pod.ready and (current := world.current(pod)):
                    status = simulation.server.with_condition(current.status, "Ready", "True")
                    world.put(replace(current, status=status))
        return workload

    def _change_cluster(self, simulation: Simulation, plan: Edits) -> None:
        nodes = edited_nodes(self._cluster, plan)
        daemons = new_daemons(self._cluster, plan, nodes)
        devices = new_device_objects(self._cluster, plan, nodes)
        for obj in (*nodes, *devices, *(edit.edited for edit in edits_of(ObjectEdit, plan))):
            simulation.world.put(obj)
        for daemon in daemons:
            self._cluster.apply(daemon)

    def _admit_rivals(self, simulation: Simulation) -> set[str]:
        """Other refused pods to which the changed nodes are open too, and which may take the room first."""
        cluster, own, rivals = self._cluster, {pod.uid for pod in self._pods}, list[Pod]()
        for alike in self._refused:
            others = [pod for pod in alike if pod.uid not in own]
            if others and run_filters(others[0], self._policy.profile_for(others[0]), cluster)[1].any():
                rivals += others
        rivals = sorted(rivals, key=lambda pod: (-pod.priority, pod.created))[:MOST_RIVALS]
        for pod in rivals:
            simulation.include(pod)
        simulation.requeue()
        return {pod.uid for pod in rivals}

    def _change_workload(self, simulation: Simulation, workload: Workload, plan: Edits) -> None:
        """As `commands.py` does for each kind."""
        world, server, spec = simulation.world, simulation.server, workload.spec
        field = "strategy" if isinstance(workload, Deployment) else "update_strategy"
        for edit in edits_of(StrategyEdit, plan):
            spec = replace(spec, **{field: edit.strategy})
        if not edits_of(PodEdit, plan):
            if spec is not workload.spec:
                world.put(replace(workload, spec=spec))
            return
        template = replace(spec.template, spec=edited_spec(spec.template.spec, plan))
        edited = replace(workload, spec=replace(spec, template=template))
        stuck = [pod for pod in self._pods if pod.pending]
        if isinstance(edited, Job):
            server.delete(workload)
            server.create(replace(edited, status=JobStatus()))
            return
        if isinstance(edited, Deployment):
            edited.spec.paused, stuck = False, []
        else:
            stuck += edited_replicas(self._cluster, plan)
        if isinstance(edited, StatefulSet):
            strategy = edited.spec.update_strategy
            indexes = ((ordinal_of(pod) or 0) - edited.spec.ordinals.start for pod in stuck)
            rolling = replace(strategy.rolling_update, partition=min((strategy.rolling_update.partition, *indexes)))
            edited.spec.update_strategy = replace(strategy, rolling_update=rolling)
        world.put(server.admission.admit(edited, workload))
        for pod in stuck:
            server.delete(pod)

    def _change_pods(self, simulation: Simulation, plan: Edits) -> None:
        world = simulation.world
        for replica in edited_replicas(self._cluster, plan):
            world.put(replica)
        if self._template:
            simulation.server.create(edited_pod(self._pod, plan))
        for pod in (world.current(pod) or pod for pod in self._pods if pod.pending):
            edited = edited_pod(pod, plan)
            if replace(edited.spec, tolerations=()) != replace(pod.spec, tolerations=()):
                world.delete(pod)
                simulation.server.create(replace(edited, status=PodStatus()))
            elif edited is not pod:
                world.put(edited)


def _move(simulation: Simulation, edit: MoveEdit) -> None:
    """As the command of a move does. The search for moves has seen to budgets."""
    world, (taint, toleration) = simulation.world, kept_for(edit.waiting)
    if not ((node := world.get(Node, edit.node)) and (waiting := world.current(edit.waiting))):
        return
    world.put(replace(node, spec=replace(node.spec, taints=(*node.spec.taints, taint))))
    world.put(replace(waiting, spec=replace(waiting.spec, tolerations=(*waiting.spec.tolerations, toleration))))
    for move in edit.moves:
        simulation.server.delete(move.pod, EVICTED)
    simulation.settle("Trying fixes")
    world.put(node)
