"""The role of a scheduler that binds."""

from math import inf

from scheduler_core.cluster.changes import Change
from scheduler_core.engine.binding.binder import Binder
from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api, StatusUpdate
from scheduler_core.engine.queue.scheduling_queue import QueuedPod
from scheduler_core.engine.reporting.evidence import Evidence
from scheduler_core.engine.reporting.gathering import gather, no_evidence
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.preemption.evictor import Evictor
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.engine.status.limiter import StatusLimiter
from scheduler_core.objects.base import Object
from scheduler_core.objects.groups import PodDisruptionBudget
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.plugins.volume_binding import VolumeBinding
from scheduler_core.policy.profile import Profile

VOLUME_CHECK_SECONDS = 1


class Placer:
    def __init__(self, context: Context, api: Api) -> None:
        self._context, self._api = context, api
        self._limiter = StatusLimiter(api, context.cluster, context.journal)
        self._binder = Binder(context, api, self._limiter)
        self._evictor = Evictor(context, api, self._fail)
        self._paused = False
        self._volume_check_at = -inf

    def takes(self, pod: Pod) -> bool:
        return pod.spec.scheduler_name in self._context.policy.profiles

    @property
    def ready(self) -> bool:
        return not self._paused and self._api.can_bind

    @property
    def next_due(self) -> float:
        return min(self._limiter.next_due, self._volume_check_at)

    def attempt(self, entry: QueuedPod) -> None:
        profile = self._context.policy.profile_for(entry.pod)
        verdict = judge(entry.pod, profile, self._context.cluster)
        if verdict.chosen_row is None:
            self._refuse(entry, verdict, profile)
            return
        volumes = profile.at("preBind", VolumeBinding) if entry.pod.spec.volumes else None
        choices = volumes.choose(entry.pod, verdict.cluster, verdict.chosen_row) if volumes else []
        decision = self._context.decision(entry, Outcome.BOUND, self._evidence(verdict))
        decision.node = verdict.cluster.nodes.names[verdict.chosen_row]
        self._binder.place(entry, decision, choices, volumes.args.bind_timeout_seconds if volumes else 0)

    def _refuse(self, entry: QueuedPod, verdict: Verdict, profile: Profile) -> None:
        context, pod = self._context, entry.pod
        # Preemption moves pods about for its trials, so the verdict is read first.
        evidence, message, cause, retry_on = self._evidence(verdict), verdict.message, verdict.cause, verdict.retry_on
        remark, evidence.preemption = self._evictor.make_room(verdict, profile)
        nominated = context.cluster.nominated.get(pod.uid, "")
        decision = context.decision(entry, Outcome.PREEMPTING if nominated else Outcome.UNSCHEDULABLE, evidence)
        decision.node, decision.cause, decision.message = nominated, cause, f"{message} {remark}".rstrip()
        context.record(entry, decision, PodState.WAITING_FOR_VICTIMS if nominated else PodState.UNSCHEDULABLE)
        self._limiter.offer(pod, StatusUpdate("Unschedulable", decision.message, nominated), profile, entry.routine)
        # A nominated pod must also learn that its node has become unusable, or it would hold the room in vain.
        context.retry(entry, ~Change.POD_ADDED if nominated else retry_on)

    def _evidence(self, verdict: Verdict) -> Evidence:
        return gather(verdict) if self._context.keeps_evidence else no_evidence(verdict.cluster)

    def fail(self, entry: QueuedPod, error: Exception) -> None:
        self._fail(entry, "Scheduler error", repr(error))

    def _fail(self, entry: QueuedPod, cause: str, error: str) -> None:
        decision = self._context.decision(entry, Outcome.ERROR, no_evidence(self._context.cluster))
        self._binder.fail(entry, decision, cause, error)

    def notice(self, obj: Object) -> None:
        if isinstance(obj, PodDisruptionBudget):
            self._evictor.budgets.update(obj)
        elif isinstance(obj, PersistentVolumeClaim | PersistentVolume):
            self._volume_check_at = -inf

    def release(self, uid: str, deleted: bool) -> None:
        self._limiter.close(uid)
        cluster = self._context.cluster
        if deleted:
            self._evictor.forget(uid)
        elif uid in cluster.nominated:  # Its profile is gone, and no one else will end its nomination.
            self._context.changed(cluster.nominate(cluster.pods[uid], ""))

    def pause(self, binding: bool, preemption: bool) -> None:
        self._paused, self._evictor.paused = binding, preemption

    def run_timers(self) -> None:
        self._limiter.release_due()
        if (now := self._context.cluster.now) >= self._volume_check_at:
            self._volume_check_at = now + VOLUME_CHECK_SECONDS
            self._binder.check_volumes(may_bind=not self._paused)

    def stop(self) -> None:
        self._limiter.close_all()
        self._binder.abandon_volume_waits()
