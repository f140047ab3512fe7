"""From a chosen node to a bind: reserves the room, waits for volumes, and gives the room back on failure."""

from dataclasses import dataclass
from functools import partial

from scheduler_core.cluster.volume_holds import VolumeChoice
from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api, Event, Reply, Result, StatusUpdate
from scheduler_core.engine.queue.scheduling_queue import QueuedPod
from scheduler_core.engine.reporting.reports import Decision, Outcome, PodState
from scheduler_core.engine.status.limiter import StatusLimiter
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.plugins.volume_topology import reachable_from


@dataclass(slots=True, eq=False)
class _VolumeWait:
    entry: QueuedPod
    decision: Decision
    choices: list[VolumeChoice]
    deadline: float
    claimed: bool = False


class Binder:
    def __init__(self, context: Context, api: Api, limiter: StatusLimiter) -> None:
        self._context, self._api, self._limiter = context, api, limiter
        self._volume_waits: dict[str, _VolumeWait] = {}

    def place(self, entry: QueuedPod, decision: Decision, choices: list[VolumeChoice], volume_timeout: float) -> None:
        context, pod, node = self._context, entry.pod, decision.node
        context.changed(context.cluster.reserve(pod, node))
        self._limiter.withdraw(pod.uid)
        if not choices:
            self._bind(entry, decision)
            return
        context.cluster.volume_holds.hold(pod.uid, node, choices)
        wait = self._volume_waits[pod.uid] = _VolumeWait(entry, decision, choices, decision.at + volume_timeout)
        claims = ", ".join(choice.claim.name for choice in choices)
        context.show(entry, PodState.WAITING_FOR_VOLUMES, "Waiting for volumes", f"Waiting on {node} for {claims}.")
        self._api.claim_volumes(choices, node, partial(self._claimed, wait))

    def check_volumes(self, may_bind: bool) -> None:
        for uid, wait in list(self._volume_waits.items()):
            if not self._context.queue.holds(wait.entry):
                del self._volume_waits[uid]
            elif wait.claimed:
                self._check(wait, may_bind)

    def abandon_volume_waits(self) -> None:
        while self._volume_waits:
            self._context.cluster.unreserve(self._volume_waits.popitem()[0])

    def fail(self, entry: QueuedPod, decision: Decision, cause: str, error: str) -> None:
        """Also for a cycle that raised an error."""
        context, pod = self._context, entry.pod
        decision.outcome, decision.cause, decision.message = Outcome.ERROR, cause, f"{cause}: {error}"
        context.record(entry, decision, PodState.ERROR)
        if self._give_up(entry) and (profile := context.policy.profiles.get(pod.spec.scheduler_name)):
            update = StatusUpdate("SchedulerError", decision.message, context.cluster.nominated.get(pod.uid, ""))
            self._limiter.offer(pod, update, profile)

    def _give_up(self, entry: QueuedPod) -> bool:
        """Returns whether the pod still waits."""
        context = self._context
        context.changed(context.cluster.unreserve(entry.pod.uid))
        context.journal.pod_changed(entry.pod.uid)
        if waiting := context.queue.holds(entry):
            context.retry(entry)
        return waiting

    def _bind(self, entry: QueuedPod, decision: Decision) -> None:
        self._context.show(entry, PodState.BINDING)
        self._api.bind(entry.pod, decision.node, partial(self._bound, entry, decision))

    def _bound(self, entry: QueuedPod, decision: Decision, reply: Reply) -> None:
        pod = entry.pod
        if reply.result is Result.DONE:
            self._context.journal.decided(decision)
            note = f"Successfully assigned {pod.key} to {decision.node}"
            self._api.emit(Event(pod, "Scheduled", note, decision.profile))
            return
        self._context.tick()
        if reply.result is Result.FAILED and self._context.leading:
            self.fail(entry, decision, "Binding rejected", reply.error)
        elif self._give_up(entry):
            self._context.show(entry, PodState.QUEUED)

    def _claimed(self, wait: _VolumeWait, reply: Reply) -> None:
        if self._volume_waits.get(wait.entry.pod.uid) is wait:
            self._context.tick()
            wait.claimed = True
            if reply.result is not Result.DONE:
                self._volumes_failed(wait, reply.error or "a claim or volume has changed")

    def _check(self, wait: _VolumeWait, may_bind: bool) -> None:
        store = self._context.cluster.store
        claims = (store[PersistentVolumeClaim][choice.claim.key] for choice in wait.choices)
        if problem := next(filter(None, (self._problem(choice, wait.decision.node) for choice in wait.choices)), ""):
            self._volumes_failed(wait, problem)
        elif not all(claim.bound and claim.spec.volume_name in store[PersistentVolume] for claim in claims):
            if self._context.cluster.now >= wait.deadline:
                self._volumes_failed(wait, "its claims were not bound in time")
        elif may_bind:
            del self._volume_waits[wait.entry.pod.uid]
            self._bind(wait.entry, wait.decision)

    def _problem(self, choice: VolumeChoice, node: str) -> str:
        cluster, (chosen, volume) = self._context.cluster, choice
        claim, volumes = cluster.store[PersistentVolumeClaim].get(chosen.key), cluster.store[PersistentVolume]
        if cluster.nodes.get(node) is None:
            return f"node {node} was deleted"
        if claim is None or claim.uid != chosen.uid:
            return f"claim {chosen.name} was deleted"
        if claim.bound:
            bound = volumes.get(claim.spec.volume_name)
            if bound and not reachable_from(cluster, bound)[cluster.nodes.row_of[node]]:
                return f"volume {bound.name} cannot be reached from {node}"
        elif volume is not None:
            current = volumes.get(volume.name)
            if current is None or (current.spec.claim_ref and not current.is_promised_to(claim)):
                return f"volume {volume.name} is no longer available"
        elif claim is not chosen and claim.metadata.annotations.selected_node != node:
            # The version after the chosen one is the one that Berth marked. A provisioner that gives up unmarks it.
            return f"provisioning failed for claim {claim.name}"
        return ""

    def _volumes_failed(self, wait: _VolumeWait, error: str) -> None:
        del self._volume_waits[wait.entry.pod.uid]
        self.fail(wait.entry, wait.decision, "Volume binding failed", error)
