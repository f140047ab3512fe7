"""The mode of a scheduler that only watches: it explains every scheduler's pending pods, and reserves nothing."""

from functools import partial
from math import inf

from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.slices import Sliced
from scheduler_core.engine.context import Context
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.queue.wake_condition import WakeCondition
from scheduler_core.engine.reporting.gathering import gather, no_evidence
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.engine.scheduling.cycle import judge, prepare
from scheduler_core.engine.scheduling.gangs.hold import TrialHold
from scheduler_core.engine.scheduling.gangs.judging import try_gang
from scheduler_core.engine.scheduling.gangs.schedule_gang import Outlook, refusal_of_gang
from scheduler_core.engine.scheduling.plan import Refusal, Unit
from scheduler_core.engine.scheduling.retry import wake_condition
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.base import Object
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.pod import Pod

# A pod that fits is worth remark only once its scheduler has had time to place it.
GRACE_SECONDS = 10

WOULD_FIT = "Would fit, and still waits"
UNSERVED = "No scheduler seems to serve its schedulerName"

ANY_CHANGE = WakeCondition(frozenset((*ChangeKind, *KINDS)))


class Observer:
    ready = True
    next_due = inf

    def __init__(self, context: Context) -> None:
        self._context = context
        self._schedulers_at_work: set[str] = set()

    def takes(self, pod: Pod) -> bool:
        return True

    def ready_for(self, namespace: str) -> bool:
        return True

    def attempt(self, unit: Unit) -> Sliced[None]:
        if unit.gang:
            yield from self._explain_gang(unit, unit.gang)
        else:
            yield from prepare(unit.members[0].pod, unit.profile, self._context.cluster)
            self._explain(unit.members[0])

    def _explain_gang(self, unit: Unit, gang: Gang) -> Sliced[None]:
        context, cluster = self._context, self._context.cluster
        pods, began = [entry.pod for entry in unit.members], cluster.changes.version
        verdict = yield from try_gang(gang, pods, context.policy, cluster, gather, TrialHold(context))
        with context.queue.waking_no_one():
            for pod in pods:
                cluster.unreserve(pod.uid)
            cluster.trust_nominations_in_status()
        missed = cluster.changes.may_have_freed_room(began, {pod.uid for pod in pods})
        plan = refusal_of_gang(unit, verdict, Outlook(retry_at=cluster.now if missed else inf), cluster)
        assert plan.wait is not None
        # Its scheduler may still be making or binding the members.
        due = max(min(entry.pod.created, entry.first_seen) for entry in unit.members) + GRACE_SECONDS
        if cluster.now < due and (verdict.fits or verdict.trial is None):
            until = plan.wait.until._replace(at=due)
        else:
            until = ANY_CHANGE if verdict.fits else plan.wait.until
            context.report_gang(plan.refusals, partial(self._report_member, verdict.fits))
        # Without a demand, a gang that fits is not tried again before its backoff ends.
        wait = plan.wait._replace(until=until, demand=None if verdict.fits else plan.wait.demand)
        context.gangs.park(unit, gang, wait, context.policy)

    def _report_member(self, fits: bool, refusal: Refusal) -> None:
        outcome = Outcome.WOULD_FIT if fits else Outcome.UNSCHEDULABLE
        decision = self._context.decision(refusal.entry, outcome, refusal.evidence)
        decision.cause, decision.message = WOULD_FIT if fits else refusal.cause, refusal.message
        self._context.record(refusal.entry, decision, PodState.WOULD_FIT if fits else PodState.UNSCHEDULABLE)

    def _explain(self, entry: QueuedPod) -> None:
        context, pod = self._context, entry.pod
        verdict = self._judge(pod)
        due = min(pod.created, entry.first_seen) + GRACE_SECONDS
        if verdict.fits and context.cluster.now < due:
            self._look_again(entry, due)
            context.show(entry, PodState.QUEUED)
            return
        outcome = Outcome.WOULD_FIT if verdict.fits else Outcome.UNSCHEDULABLE
        decision = context.decision(entry, outcome, gather(verdict))
        decision.node, decision.cause, decision.message = verdict.chosen or "", verdict.cause, verdict.message
        unserved = pod.spec.scheduler_name not in self._schedulers_at_work
        if verdict.fits:
            decision.cause = UNSERVED if unserved else WOULD_FIT
        if verdict.fits:
            decision.message = " ".join([decision.message, *context.policy.extenders_not_asked([pod])])
        if unserved and context.cluster.now >= due:
            decision.message += f" No scheduler named {pod.spec.scheduler_name} has placed or refused any pod."
        context.record(entry, decision, PodState.WOULD_FIT if verdict.fits else PodState.UNSCHEDULABLE)
        if unserved and context.cluster.now < due:
            self._look_again(entry, due)
        else:
            context.retry(entry, ANY_CHANGE if verdict.fits else wake_condition(verdict))

    def _look_again(self, entry: QueuedPod, at: float) -> None:
        entry.backoff_until = at
        self._context.queue.back_off(entry)

    def fail(self, entry: QueuedPod, error: Exception) -> None:
        decision = self._context.decision(entry, Outcome.ERROR, no_evidence(self._context.cluster))
        decision.cause, decision.message = "Scheduler error", f"Scheduler error: {error!r}"
        self._context.record(entry, decision, PodState.ERROR)
        self._context.retry(entry)

    def notice(self, obj: Object) -> None:
        if not isinstance(obj, Pod):
            return
        condition, name = obj.scheduled_condition, obj.spec.scheduler_name
        if (obj.spec.node_name or (condition and condition.reason != "SchedulingGated")) and (
            name not in self._schedulers_at_work
        ):
            self._schedulers_at_work.add(name)
            self._context.queue.wake_all()
        if obj.spec.node_name and (entry := self._context.queue.waiting.get(obj.uid)):
            self._reconstruct(entry, obj.spec.node_name)

    def _reconstruct(self, entry: QueuedPod, node: str) -> None:
        """Ranks the node that another scheduler chose, in the cluster as it was just before."""
        context, profile = self._context, self._context.policy.profile_for(entry.pod)
        if next(prepare(entry.pod, profile, context.cluster), None) is not None:
            return  # The cache is about to move on, so there is no time for long work.
        verdict, row = self._judge(entry.pod), context.cluster.nodes.row_of.get(node)
        message = f"{entry.pod.spec.scheduler_name} chose {node}, which "
        if row is not None and verdict.feasible[row]:
            verdict.chosen_row = row
            better = int((verdict.totals > verdict.totals[verdict.rows.searchsorted(row)]).sum())
            message += f"ranks {better + 1} of {len(verdict.rows)} in Berth's reconstruction."
        else:
            message += "does not fit in Berth's reconstruction."
        decision = context.decision(entry, Outcome.RECONSTRUCTED, gather(verdict))
        decision.node, decision.message = node, message
        context.journal.decided(decision)

    def _judge(self, pod: Pod) -> Verdict:
        return judge(pod, self._context.policy.profile_for(pod), self._context.cluster)

    def release(self, uid: str, deleted: bool) -> None: ...

    def pause(self, binding: bool, preemption: bool) -> None: ...

    def run_timers(self) -> None: ...

    def send_gang_binds(self) -> bool:
        return False

    def stop(self) -> None: ...
