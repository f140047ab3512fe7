"""The mode of a scheduler that binds: it makes each unit's plan, and carries the plan out."""

from contextlib import closing
from math import inf
from typing import TYPE_CHECKING

from scheduler_core.cluster.slices import Sliced, Wait
from scheduler_core.engine.binding.binder import Binder
from scheduler_core.engine.binding.evictor import Evictor
from scheduler_core.engine.binding.gang_binds import GangBinds
from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api, ExtenderError, StatusUpdate
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.reporting.gathering import no_evidence
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.engine.scheduling.cycle import prepare, run_filters
from scheduler_core.engine.scheduling.gangs.schedule_gang import schedule_gang
from scheduler_core.engine.scheduling.plan import Assignment, Plan, Refusal, Unit
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.search import PodsByPriority
from scheduler_core.engine.scheduling.schedule_pod import schedule_pod
from scheduler_core.engine.status.groups import GroupWriter
from scheduler_core.engine.status.limiter import StatusLimiter
from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.base import Object
from scheduler_core.objects.groups import PodDisruptionBudget
from scheduler_core.objects.pod import Pod

if TYPE_CHECKING:
    from scheduler_core.engine.extenders.scheduling import ExtenderScheduling


class Placer:
    def __init__(self, context: Context, api: Api) -> None:
        self._context, self._api = context, api
        self._limiter = StatusLimiter(api, context.cluster, context.journal)
        self._gang_binds = GangBinds(context, api, self._bind, self.fail)
        self._binder = Binder(context, api, self._limiter, self._gang_binds.keep_room_after_failure)
        self._groups = GroupWriter(context, api)
        self._history = EvictionHistory(context.cluster, context.on_trial)
        self._evictor = Evictor(context, api, self._history, self._fail)
        self._extenders: ExtenderScheduling | None = None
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
        if self._gang_binds.can_send:
            return -inf
        extenders = self._extenders.next_due if self._extenders else inf
        return min(self._limiter.next_due, self._binder.next_due, self._groups.next_due, extenders)

    def attempt(self, unit: Unit) -> Sliced[None]:
        return self._attempt_with_kept_room(unit) if self._context.gangs.keep_any_room else self._attempt(unit)

    def _attempt_with_kept_room(self, unit: Unit) -> Sliced[None]:
        """Other attempts run between this one's steps, so each step first gives the kept room to whom it is due."""
        context, gangs, pod = self._context, self._context.gangs, unit.members[0].pod
        borrows = bool(gangs.keepers_behind(unit, context.policy))
        if borrows and not unit.gang:
            yield from prepare(pod, unit.profile, context.cluster)
            gangs.recall_kept_room()
            borrows = not run_filters(pod, unit.profile, context.cluster)[1].any()
        with closing(self._attempt(unit)) as attempt, gangs.ending_loan(unit):
            while True:
                if borrows:
                    gangs.lend_kept_room(unit, context.policy)
                else:
                    gangs.recall_kept_room()
                if (work := next(attempt, None)) is None:
                    return
                if isinstance(work, Wait):
                    gangs.recall_kept_room()
                yield work

    def _attempt(self, unit: Unit) -> Sliced[None]:
        if self._history.evicted and self._is_losing_members(unit):
            for entry in unit.members:
                self._context.retry(entry)
            return
        if unit.gang:
            # A long attempt may begin well after its turn came, and the minimum may have changed meanwhile.
            gang = self._context.policy.gang_of(unit.members[0].pod, self._context.cluster)
            if gang is None or not gang.missing:
                return self._carry_out_for_gang(Plan(again=unit.members), unit, unit.gang)
            unit = unit._replace(gang=gang)
        try:
            plan = (yield from self._schedule_with_extenders(unit)) if self._context.policy.extenders else None
        except ExtenderError as error:
            for entry in unit.members:
                self._fail(entry, "Extender failed", str(error))
            return
        if unit.gang:
            plan = plan or (yield from schedule_gang(unit, unit.gang, self._context, self._history))
            self._carry_out_for_gang(plan, unit, unit.gang)
            return
        plan = plan or (yield from schedule_pod(unit.members[0], unit.profile, self._context, self._history))
        for assignment in plan.assignments:
            self._bind(assignment)
        for refusal in plan.refusals:
            self._make_room(refusal)
            if refusal.is_news:
                self._report(refusal)
            self._context.retry(refusal.entry, refusal.until, refusal.backoff)

    def _schedule_with_extenders(self, unit: Unit) -> Sliced[Plan | None]:
        if self._extenders is None and (extender_api := self._context.extender_api):
            from scheduler_core.engine.extenders.scheduling import ExtenderScheduling

            self._extenders = ExtenderScheduling(self._context, extender_api(), self._history)
        return (yield from self._extenders.schedule(unit)) if self._extenders else None

    def _is_losing_members(self, unit: Unit) -> bool:
        """Until the watch shows them leaving, a gang's evicted members would count towards its minimum."""
        gang = self._context.policy.gang_of(unit.members[0].pod, self._context.cluster)
        return gang is not None and not gang.members.placed.keys().isdisjoint(self._history.evicted)

    def _carry_out_for_gang(self, plan: Plan, unit: Unit, gang: Gang) -> None:
        context = self._context
        if plan.wait:
            for refusal in plan.refusals:
                self._make_room(refusal)
            context.report_gang(plan.refusals, self._report)
            context.gangs.park(unit, gang, plan.wait, context.policy)
            self._groups.report(gang.key, unit.profile, plan.refusals[0].message)
            return
        context.gangs.placed(gang.key)
        for entry in plan.again:
            if entry.pod.uid in context.cluster.nominated:
                context.cluster.nominate(entry.pod, "")
            context.queue.activate(entry, round_number=0)
        if plan.assignments:
            self._gang_binds.add(plan.assignments)
            self._groups.report(gang.key, unit.profile, "")

    def _bind(self, assignment: Assignment) -> None:
        context, (entry, row, evidence) = self._context, assignment
        decision = context.decision(entry, Outcome.BOUND, evidence)
        decision.node = context.cluster.nodes.names[row]
        self._binder.place(entry, row, decision, context.policy.profile_for(entry.pod))

    def _make_room(self, refusal: Refusal) -> None:
        cluster, pod = self._context.cluster, refusal.entry.pod
        (cluster.only_keeping_room.add if refusal.kept_on else cluster.only_keeping_room.discard)(pod.uid)
        cluster.nominate(pod, refusal.nominated or refusal.kept_on)
        self._binder.write(refusal.writes)
        if refusal.victims:
            self._evictor.evict(refusal.victims, pod, refusal.nominated, refusal.right)

    def _report(self, refusal: Refusal) -> None:
        context, entry, nominated = self._context, refusal.entry, refusal.nominated
        decision = context.decision(entry, Outcome.PREEMPTING if nominated else Outcome.UNSCHEDULABLE, refusal.evidence)
        decision.node, decision.cause, decision.message = nominated, refusal.cause, refusal.message
        context.record(entry, decision, PodState.WAITING_FOR_VICTIMS if nominated else PodState.UNSCHEDULABLE)
        # An autoscaler adds a node for an Unschedulable pod, and no node would help a pod that a limit holds.
        held = refusal.until.is_held_by_a_limit
        update = StatusUpdate("QueueAtLimit" if held else "Unschedulable", refusal.message, nominated)
        self._limiter.offer(entry.pod, update, context.policy.profile_for(entry.pod), entry.routine)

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
            self._groups.notice(obj)

    def release(self, uid: str, deleted: bool) -> None:
        self._limiter.close(uid)
        self._binder.release(uid)
        cluster = self._context.cluster
        cluster.only_keeping_room.discard(uid)
        if deleted:
            self._evictor.forget(uid)
        elif uid in cluster.nominated:  # Its profile is gone, and no one else will end its nomination.
            cluster.nominate(cluster.pods[uid], "")

    def pause(self, binding: bool, preemption: bool) -> None:
        self._binder.paused, self._history.paused = binding, preemption

    def run_timers(self) -> None:
        self._limiter.release_due()
        self._binder.run_timers()
        self._gang_binds.run_timers()
        self._groups.run_timers()
        if self._extenders:
            self._extenders.run_timers()
        self._history.known_victims.expire()

    def send_gang_binds(self) -> bool:
        self._gang_binds.send()
        return self._gang_binds.has_unsent

    def stop(self) -> None:
        self._context.cluster.only_keeping_room.clear()
        self._limiter.close_all()
        self._gang_binds.stop()
        self._groups.stop()
        self._binder.stop()
        self._evictor.stop()
