"""Counts how many more pods of a workload fit."""

from itertools import count

from scheduler_core.advice.diagnosis.simulated import why_pending
from scheduler_core.advice.scope.scope import Scope
from scheduler_core.advice.what_if.forecast import RoomForMore
from scheduler_core.advice.what_if.naming import find_workload
from scheduler_core.advice.what_if.scenario import MOST_COUNTED
from scheduler_core.errors import BadInput
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import ReplicaSet, StatefulSet, Workload, WorkloadRef, controller_of, replicas_of
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.controllers.deployments import age_of
from scheduler_core.simulation.controllers.stateful_sets import ordinals_of
from scheduler_core.simulation.pace import Pace
from scheduler_core.simulation.simulation import Simulation
from scheduler_core.simulation.templates import copy_of, sample_of


def count_room(simulation: Simulation, wanted: str, scope: Scope, pace: Pace) -> tuple[RoomForMore, list[Pod]]:
    """Adds pods one at a time until admission or the scheduler refuses one. None of them may evict anyone.

    Also returns the first of them, if any was admitted.
    """
    ref = find_workload(simulation, wanted, scope, or_pod=True)
    model = _model(simulation, ref)
    simulation.controllers.running = False  # They would delete the pods that they did not ask for.
    simulation.scheduler.pause(binding=False, preemption=True)
    pods: list[Pod] = []
    nodes: list[str] = []
    why = "", ""
    for ordinal in count(ordinals_of(model).stop if isinstance(model, StatefulSet) else 0):
        if len(nodes) == MOST_COUNTED:
            break
        pace("Counting how many more fit", len(nodes) / MOST_COUNTED)
        try:
            pods.append(_add_pod(simulation, model, ordinal))
        except Forbidden as refusal:
            why = "Not created", f"{refusal}."
            break
        while simulation.take_turn():
            pass
        if not (node := simulation.node_of(pods[-1])):
            why = next(why_pending(simulation, pods[-1:]))
            break
        nodes.append(node)
    return RoomForMore(str(ref), len(nodes), len(nodes) == MOST_COUNTED, len(set(nodes)), *why), pods[:1]


def _model(simulation: Simulation, ref: WorkloadRef) -> Workload | Pod:
    """The template that the next pod would come from, or else a pod to copy."""
    pod = simulation.world.get(Pod, ref.key) if ref.kind == "Pod" else None
    owner = (controller_of(pod) if pod else None) or ref
    if owner.kind in ("DaemonSet", "Node"):
        raise BadInput(f"{ref} belongs to its node, so no more of it can fit elsewhere.")
    if pod and owner.kind != "StatefulSet":
        return pod
    workload = simulation.controllers.find_or_infer(owner)
    # A Deployment's pods spread with those of their own ReplicaSet.
    if replica_sets := sorted(filter(replicas_of, simulation.world.owned_by(owner, ReplicaSet)), key=age_of):
        return replica_sets[-1]
    return workload or pod or max(simulation.controllers.state_of(owner).pods, key=lambda one: (one.created, one.name))


def _add_pod(simulation: Simulation, model: Workload | Pod, ordinal: int) -> Pod:
    name = simulation.server.generate_name(model.name, Pod, model.namespace)
    needs: list[Object]
    pod, needs = (copy_of(model, name), []) if isinstance(model, Pod) else sample_of(model, name, ordinal)
    for obj in needs:
        if not simulation.world.get(type(obj), obj.key):
            simulation.server.create(obj)
    return simulation.pod_control.create(pod)
