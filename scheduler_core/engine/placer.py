"""The mode of a scheduler that binds: it makes each unit's plan, and carries the plan out."""

from scheduler_core.cluster.slices import Sliced
from scheduler_core.engine.binding.binder import Binder
from scheduler_core.engine.binding.evictor import Evictor
from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api, StatusUpdate
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.reporting.gathering import no_evidence
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.engine.scheduling.plan import Plan, Refusal, Unit
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.search import PodsByPriority
from scheduler_core.engine.scheduling.schedule_pod import schedule_pod
from scheduler_core.engine.status.limiter import StatusLimiter
from scheduler_core.objects.base import Object
from scheduler_core.objects.groups import PodDisruptionBudget
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.profile import Profile


class Placer:
    def __init__(self, context: Context, api: Api) -> None:
        self._context, self._api = context, api
        self._limiter = StatusLimiter(api, context.cluster, context.journal)
        self._binder = Binder(context, api, self._limiter)
        self._history = EvictionHistory(context.cluster)
        self._evictor = Evictor(context, api, self._history, self._fail)
        context.cluster.build_index(PodsByPriority)

    def takes(self, pod: Pod) -> bool:
        return pod.spec.scheduler_name in self._context.policy.profiles

    @property
    def ready(self) -> bool:
        return not self._binder.paused and self._api.can_bind

    def ready_for(self, namespace: str) -> bool:
        return self._api.can_bind_in(namespace)

    @property
    def next_due(self) -> float:
        return min(self._limiter.next_due, self._binder.next_due)

    def attempt(self, unit: Unit) -> Sliced[None]:
        (entry,) = unit.members
        plan = yield from schedule_pod(entry, unit.profile, self._context, self._history)
        self._carry_out(plan, unit.profile)

    def _carry_out(self, plan: Plan, profile: Profile) -> None:
        for entry, row, evidence in plan.assignments:
            decision = self._context.decision(entry, Outcome.BOUND, evidence)
            decision.node = self._context.cluster.nodes.names[row]
            self._binder.place(entry, row, decision, profile)
        for refusal in plan.refusals:
            self._refuse(refusal, profile)

    def _refuse(self, refusal: Refusal, profile: Profile) -> None:
        context, entry, nominated = self._context, refusal.entry, refusal.nominated
        context.cluster.nominate(entry.pod, nominated)
        if refusal.victims:
            self._evictor.evict(refusal.victims, entry.pod, nominated)
        decision = context.decision(entry, Outcome.PREEMPTING if nominated else Outcome.UNSCHEDULABLE, refusal.evidence)
        decision.node, decision.cause, decision.message = nominated, refusal.cause, refusal.message
        context.record(entry, decision, PodState.WAITING_FOR_VICTIMS if nominated else PodState.UNSCHEDULABLE)
        self._limiter.offer(
            entry.pod, StatusUpdate("Unschedulable", refusal.message, nominated), profile, entry.routine
        )
        context.retry(entry, refusal.until)

    def fail(self, entry: QueuedPod, error: Exception) -> None:
        self._fail(entry, "Scheduler error", repr(error))

    def _fail(self, entry: QueuedPod, cause: str, error: str) -> None:
        decision = self._context.decision(entry, Outcome.ERROR, no_evidence(self._context.cluster))
        self._binder.fail(entry, decision, cause, error)

    def notice(self, obj: Object) -> None:
        if isinstance(obj, Pod):
            self._evictor.notice(obj)
        elif isinstance(obj, PodDisruptionBudget):
            self._history.budgets.update(obj)
        else:
            self._binder.notice(obj)

    def release(self, uid: str, deleted: bool) -> None:
        self._limiter.close(uid)
        self._binder.release(uid)
        cluster = self._context.cluster
        if deleted:
            self._evictor.forget(uid)
        elif uid in cluster.nominated:  # Its profile is gone, and no one else will end its nomination.
            cluster.nominate(cluster.pods[uid], "")

    def pause(self, binding: bool, preemption: bool) -> None:
        self._binder.paused, self._history.paused = binding, preemption

    def run_timers(self) -> None:
        self._limiter.release_due()
        self._binder.run_timers()

    def stop(self) -> None:
        self._limiter.close_all()
        self._binder.stop()
        self._evictor.stop()
