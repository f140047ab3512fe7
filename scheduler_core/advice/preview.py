"""What a policy would do, beside what the active one does."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial

import msgspec
import numpy as np

from scheduler_core.advice.diagnosis.simulated import WhyPending, why_pending
from scheduler_core.advice.spread import SpreadChange, Spreads, spread_changes, spreads_of
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import CPU, MEMORY
from scheduler_core.objects.workloads import is_daemon, workload_of
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.pace import Pace, unhurried
from scheduler_core.simulation.simulation import Simulation, serving

MOST_PLACED_AFRESH = 10_000


class Difference(msgspec.Struct):
    """A pod that one policy places and the other does not."""

    namespace: str
    name: str
    workload: str
    node: str  # Under the policy that places it.
    cause: str  # Why the other policy refuses it.
    message: str


class Packing(msgspec.Struct):
    unplaced: int
    nodes_used: int  # By pods other than daemons.
    cpu: float  # The share of those nodes that is requested.
    memory: float


class Preview(msgspec.Struct):
    pending: int
    newly_placed: list[Difference]
    newly_refused: list[Difference]
    running: int  # The pods of either policy's profiles.
    placed_afresh: int  # The running pods that were taken off their nodes and placed again.
    moved: int  # Pods placed afresh for which the two policies choose different nodes.
    displaced: list[Difference]  # Pods placed afresh that only the active policy finds a node for.
    active: Packing
    candidate: Packing
    spread: list[SpreadChange]  # Before is the active policy's, and after the candidate's.
    evicted: list[Difference] = []  # Running pods that only the candidate evicts. The cause names who takes the room.
    notes: list[str] = []


class _PolicyRun(msgspec.Struct):
    outcomes: dict[str, str | WhyPending]  # By UID, a node or why there is none.
    packing: Packing
    spreads: Spreads
    evicted: dict[str, Difference]


def preview(objects: list[Object], active: Policy, candidate: Policy, now: float, pace: Pace = unhurried) -> Preview:
    pods = [obj for obj in objects if type(obj) is Pod]
    ours = active.profiles.keys() | candidate.profiles.keys()
    others = {pod.spec.scheduler_name for pod in pods} - ours
    policies = serving(active, others), serving(candidate, others)
    pending = [pod for pod in pods if pod.pending]
    running = [pod for pod in pods if _runs(pod) and pod.spec.scheduler_name in ours]
    afresh = [Pod(metadata=pod.metadata, spec=pod.placed_on("").spec) for pod in _whole_workloads(running)]
    left_out = {pod.uid for pod in (*pending, *afresh)}
    emptied = [obj for obj in objects if type(obj) is not Pod or obj.uid not in left_out] + afresh

    def run(step: int, cluster: list[Object], subjects: list[Pod]) -> _PolicyRun:
        stage = f"{('Pending', 'Running')[step // 2]} pods, under the {('active', 'new')[step % 2]} policy"

        def progress(part: str, done: float) -> None:
            pace(stage, (step + (done if part == stage else 0)) / 4)

        simulation = Simulation(cluster if subjects else [], policies[step % 2], now, progress, scheduler_only=True)
        simulation.scheduler.pause(binding=False, preemption=subjects is afresh)
        evicted: dict[str, Difference] = {}
        simulation.scheduler_api.on_preempted = partial(_note_eviction, evicted)
        simulation.settle(stage)
        return _result(simulation, subjects, evicted, progress)

    old, new = run(0, objects, pending), run(1, objects, pending)
    old_afresh, new_afresh = run(2, emptied, afresh), run(3, emptied, afresh)
    return Preview(
        pending=len(pending),
        newly_placed=_placed_only_by(new, old, pending),
        newly_refused=_placed_only_by(old, new, pending),
        running=len(running),
        placed_afresh=len(afresh),
        moved=sum(_node(old_afresh, pod) != _node(new_afresh, pod) for pod in afresh),
        displaced=_placed_only_by(old_afresh, new_afresh, afresh),
        active=old_afresh.packing,
        candidate=new_afresh.packing,
        spread=spread_changes(old_afresh.spreads, new_afresh.spreads),
        evicted=[victim for uid, victim in new.evicted.items() if uid not in old.evicted],
        notes=candidate.extenders_not_asked([*pending, *afresh]),
    )


def _note_eviction(evicted: dict[str, Difference], victim: Pod, preemptor: Pod) -> None:
    taker = str(workload_of(preemptor) or preemptor.key)
    workload, message = str(workload_of(victim) or ""), f"It is evicted for {preemptor.key}."
    evicted[victim.uid] = Difference(victim.namespace, victim.name, workload, victim.spec.node_name, taker, message)


def _runs(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and not (pod.finished or pod.deleting or is_daemon(pod))


def _whole_workloads(pods: list[Pod]) -> list[Pod]:
    """As many pods as the limit allows. A workload is taken whole, since a part would tell nothing of its spread."""
    workloads = defaultdict(list)
    for pod in pods:
        workloads[workload_of(pod) or pod.key].append(pod)
    chosen: list[Pod] = []
    for members in workloads.values():
        if len(chosen) + len(members) <= MOST_PLACED_AFRESH:
            chosen += members
    return chosen


def _result(
    simulation: Simulation, subjects: Collection[Pod], evicted: dict[str, Difference], pace: Pace
) -> _PolicyRun:
    cluster = simulation.cluster
    outcomes: dict[str, str | WhyPending] = {pod.uid: simulation.node_of(pod) for pod in subjects}
    unplaced = [pod for pod in subjects if not outcomes[pod.uid]]
    outcomes |= zip((pod.uid for pod in unplaced), why_pending(simulation, unplaced), strict=True)
    busy = [row for row, pods in cluster.placed.by_row.items() if not all(map(is_daemon, pods.values()))]
    used = cluster.nodes.at_rows(busy) & cluster.nodes.present
    cpu, memory = (
        float(cluster.usage.requested(one).sum(where=used, dtype=float))
        / max(float(cluster.usage.allocatable(one).sum(where=used, dtype=float)), 1)
        for one in (CPU, MEMORY)
    )
    return _PolicyRun(
        outcomes, Packing(len(unplaced), int(np.count_nonzero(used)), cpu, memory), spreads_of(cluster, pace), evicted
    )


def _node(run: _PolicyRun, pod: Pod) -> str:
    outcome = run.outcomes[pod.uid]
    return outcome if isinstance(outcome, str) else ""


def _placed_only_by(one: _PolicyRun, other: _PolicyRun, pods: list[Pod]) -> list[Difference]:
    return [
        Difference(pod.namespace, pod.name, str(workload_of(pod) or ""), _node(one, pod), *refusal)
        for pod in pods
        if _node(one, pod) and isinstance(refusal := other.outcomes[pod.uid], WhyPending)
    ]
