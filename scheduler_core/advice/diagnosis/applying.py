"""What applying its manifest would do to a workload that is running."""

from collections.abc import Collection, Iterator, Sequence

from scheduler_core.advice.diagnosis.refusal import Answer
from scheduler_core.advice.diagnosis.simulated import why_pending
from scheduler_core.advice.diagnosis.titles import plain
from scheduler_core.advice.words import counted
from scheduler_core.objects.base import Object
from scheduler_core.objects.workloads import Workload, WorkloadRef
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.simulation import Simulation


def answers_to_applying(
    manifests: Sequence[Workload], objects: Collection[Object], policy: Policy, listed: Collection[str], now: float
) -> Iterator[tuple[WorkloadRef, Answer]]:
    """`objects` is the cluster with the manifests in it. An answer has obstacles unless the workload ends whole."""
    applied = set(map(WorkloadRef.of, manifests))
    before = [obj for obj in objects if not (isinstance(obj, Workload) and WorkloadRef.of(obj) in applied)]
    simulation, refusals = Simulation(before, policy, now, listed=listed), {}
    for manifest in manifests:
        try:
            simulation.apply(manifest)
        except Forbidden as refusal:
            refusals[WorkloadRef.of(manifest)] = str(refusal)
    simulation.settle()
    for ref in map(WorkloadRef.of, manifests):
        if ref in refusals:
            yield ref, Answer(f"The manifest of {ref} cannot be applied.", obstacles=(refusals[ref],))
        else:
            yield ref, _outcome(ref, simulation)


def _outcome(ref: WorkloadRef, simulation: Simulation) -> Answer:
    state, opening = simulation.controllers.state_of(ref), f"With its manifest applied, {ref}"
    obstacles = [f"The API server refuses its new pods: {state.refusal}"] if state.refusal else []
    waiting = [pod for pod in state.pods if not simulation.node_of(pod)]
    if waiting:
        cause = plain(next(why_pending(simulation, waiting[-1:])).cause)
        obstacles.append(f"{counted(len(waiting), 'pod')} cannot be placed: {cause}")
    if not obstacles:
        kept = f" {counted(state.outdated, 'pod')} would keep the old template." if state.outdated else ""
        return Answer(f"{opening} has a node for {len(state.pods):,} of {counted(state.wanted, 'pod')}.{kept}")
    if state.outdated:
        summary = f"{opening} stalls in its rollout, with {counted(state.outdated, 'outdated pod')} left."
    else:
        summary = f"{opening} has a node for {len(state.pods) - len(waiting):,} of {counted(state.wanted, 'pod')}."
    return Answer(summary, obstacles=tuple(obstacles))
