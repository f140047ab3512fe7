"""Why pods have no node at the end of a simulation, which keeps no decisions."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from scheduler_core.cluster.signature import pod_signature
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.gangs.judging import judge_gang
from scheduler_core.objects.pod import Pod
from scheduler_core.simulation.kubelets import REJECTED
from scheduler_core.simulation.simulation import Simulation


class WhyPending(NamedTuple):
    """What a decision about the pod would hold."""

    cause: str
    message: str


def why_pending(simulation: Simulation, pods: Iterable[Pod]) -> Iterator[WhyPending]:
    known: dict[Hashable, WhyPending] = {}
    for pod in (simulation.world.current(pod) or pod for pod in pods):
        if pod.status.reason == REJECTED:
            yield WhyPending("Rejected by its kubelet", pod.status.message)
            continue
        gang = simulation.scheduler.policy.gang_of(pod, simulation.cluster)
        in_waiting_gang = gang and gang.missing and pod.uid in gang.members.waiting
        if (key := gang.key if gang and in_waiting_gang else pod_signature(pod, simulation.cluster)) not in known:
            simulation.pace("Explaining", 1)
            known[key] = _judge(simulation, pod)
        yield known[key]


def _judge(simulation: Simulation, pod: Pod) -> WhyPending:
    if gates := pod.spec.scheduling_gates:
        return WhyPending("Scheduling gates", f"Waiting for its gates: {', '.join(gate.name for gate in gates)}.")
    if (profile := simulation.scheduler.policy.profiles.get(pod.spec.scheduler_name)) is None:
        return WhyPending("No profile", f"The policy has no profile named {pod.spec.scheduler_name}.")
    for plugin in profile.pre_enqueues:
        if gate := plugin.pre_enqueue(pod, simulation.cluster):
            return WhyPending(gate.cause, gate.message)
    if (gang := judge_gang(pod, simulation.scheduler.policy, simulation.cluster)) and not gang.fits:
        return WhyPending(gang.cause, gang.message)
    verdict = judge(pod, profile, simulation.cluster)
    if verdict.fits:
        return WhyPending("Not bound", f"It fits on {verdict.chosen}, but could not be bound there.")
    details = f" {in_full}." if (in_full := verdict.pod_fault_in_full) else ""
    return WhyPending(verdict.cause, verdict.message + details)
