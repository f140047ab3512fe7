"""What is wrong with a simulated cluster that has come to rest, apart from its pending pods."""

from collections.abc import Collection, Iterator

from scheduler_core.advice.diagnosis.simulated import why_pending
from scheduler_core.advice.what_if.changes import Changes
from scheduler_core.advice.what_if.forecast import PodOutcome, Problem
from scheduler_core.advice.what_if.tracking import PodTracker
from scheduler_core.advice.words import counted
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import Deployment, RollsOut, StatefulSet, WorkloadRef, is_daemon
from scheduler_core.simulation.controllers.base import WorkloadState
from scheduler_core.simulation.kubelets import is_unreachable
from scheduler_core.simulation.simulation import Simulation


def not_created(simulation: Simulation) -> list[Problem]:
    problems = []
    for ref in simulation.controllers.refused():
        state = simulation.controllers.state_of(ref)
        short = f"{state.missing:,} of its {counted(state.wanted, 'pod')}" if state.missing else "its next pod"
        problems.append(Problem.about(ref, f"The API server refuses {short}: {state.refusal}.", state.missing))
    return problems


def stalled(simulation: Simulation, rolled: Collection[WorkloadRef] = ()) -> list[Problem]:
    """Workloads that keep old pods, that were `rolled` and are not whole again, or that wait to make their next pod."""
    problems = []
    for workload in simulation.workloads():
        ref = WorkloadRef.of(workload)
        if not isinstance(workload, RollsOut) or (ref.kind == "Deployment" and ref in simulation.controllers.inferred):
            continue
        state = simulation.controllers.state_of(ref)
        if state.outdated or (ref in rolled and not state.whole):
            ready = sum(pod.ready for pod in state.pods)
            lead = (
                f"{counted(state.outdated, 'old pod')} would stay"
                if state.outdated
                else f"{ready:,} of {state.wanted:,} would be ready"
            )
        elif isinstance(workload, StatefulSet) and state.missing and not state.refusal and not _stuck(simulation, ref):
            lead = f"{counted(state.missing, 'pod')} would never be made, since each waits for the one before"
        else:
            continue
        message = f"{lead}. {_why_stalled(simulation, workload, state)}"
        problems.append(Problem.about(ref, message, max(state.outdated, state.missing)))
    return problems


def _why_stalled(simulation: Simulation, workload: RollsOut, state: WorkloadState) -> str:
    if isinstance(workload, Deployment) and workload.spec.paused:
        return "The Deployment is paused."
    if state.refusal:
        return f"The API server refuses the next pod: {state.refusal}."
    if waiting := [pod for pod in state.pods if not simulation.node_of(pod)]:
        return f"The next pod finds no node: {next(why_pending(simulation, waiting[-1:])).message}"
    if unready := [pod for pod in state.pods if not pod.ready]:
        return f"The pod {unready[0].name}, on {unready[0].spec.node_name}, is not ready."
    return "It waits for a pod that stays Terminating on an unreachable node."


def _stuck(simulation: Simulation, ref: WorkloadRef) -> bool:
    return any(pod.deleting for pod in simulation.world.owned_by(ref, Pod))


def mark_existing(after: list[Problem], before: list[Problem], rolled: Collection[WorkloadRef]) -> list[Problem]:
    """A problem was there before unless it has grown, or its workload has a new template."""
    sizes = {problem.ref: problem.pods for problem in before}
    for problem in after:
        problem.existing = problem.ref not in rolled and problem.pods <= sizes.get(problem.ref, -1)
    return after


def blocked(simulation: Simulation, changes: Changes, tracker: PodTracker) -> list[Problem]:
    held = changes.blocked_pods
    reasons = {pod.uid: (pod, why) for pod, why in (*_on_lost_nodes(simulation, changes, tracker), *held)}
    return [
        Problem(pod.namespace, tracked.name if (tracked := tracker.needing_nodes.get(uid)) else pod.name, "Pod", why)
        for uid, (pod, why) in reasons.items()
    ]


def _on_lost_nodes(simulation: Simulation, changes: Changes, tracker: PodTracker) -> Iterator[tuple[Pod, str]]:
    unreplaced = {tracked.pod.uid: tracked.workload for tracked in tracker.unreplaced}
    # These workloads have no other reason to leave a pod unreplaced than that it still exists.
    states = {ref: simulation.controllers.state_of(ref) for ref in set(unreplaced.values()) if ref}
    waiting = {ref for ref, state in states.items() if state.missing and not state.refusal}
    for node in changes.lost_nodes:
        for pod in simulation.world.pods_on(node.name):
            if is_daemon(pod) or pod.finished:
                continue
            if not pod.deleting:
                fate = (
                    "lands on it and never starts"
                    if pod.uid in tracker.needing_nodes
                    else "is never evicted or replaced"
                )
                yield pod, f"It tolerates the unreachable node {node.name}, so it {fate}."
            elif unreplaced.get(pod.uid) in waiting:
                forced = "it, or its Node, is deleted by force"
                yield pod, f"It stays Terminating on {node.name}, and is not replaced until {forced}."
    for pod in filter(None, map(simulation.world.current, changes.drained_pods)):
        if pod.deleting and is_unreachable(simulation.world.get(Node, pod.spec.node_name)):
            yield pod, f"It stays Terminating, since the kubelet of {pod.spec.node_name} does not answer."


def lost(simulation: Simulation, tracker: PodTracker) -> list[PodOutcome]:
    """Pods that end for good: those without a controller, and all of a Job that fails."""
    outcomes = [one.outcome(message="It has no controller.") for one in tracker.unreplaced if one.workload is None]
    failures: dict[WorkloadRef, str] = {}
    for tracked in (*tracker.unreplaced, *tracker.removed):
        if (owner := tracked.pod.controller) and owner.kind == "Job":
            job = WorkloadRef("Job", tracked.pod.namespace, owner.name)
            if job not in failures:
                failures[job] = simulation.controllers.state_of(job).failure
            if failures[job]:
                outcomes.append(tracked.outcome(message=f"The Job {job.key} fails: {failures[job]}."))
    return outcomes
