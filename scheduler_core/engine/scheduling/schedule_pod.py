"""Makes the plan for one pod: the best node, or else the reasons, and the victims whose eviction would make room."""

from scheduler_core.cluster.changes import ChangeOnNode
from scheduler_core.cluster.slices import Sliced
from scheduler_core.engine.context import Context
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.reporting.gathering import no_evidence
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.engine.scheduling.cycle import judge, prepare
from scheduler_core.engine.scheduling.gangs.wording import kept_room_remark
from scheduler_core.engine.scheduling.plan import Assignment, Plan, Refusal
from scheduler_core.engine.scheduling.preemption.handle import PreemptionHandle
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.search import record_of
from scheduler_core.engine.scheduling.retry import wake_condition
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.preemption import PostFilterResult
from scheduler_core.policy.profile import Profile

KEPT = "The free room is kept for a gang"
NOT_NEEDED = "preemption: not needed once the other nominated pods are bound."
BACKOFF_FOR_EACH_NOMINEE = 0.002  # Seconds. Each bind wakes all that wait, and together they must not fill the loop.


def schedule_pod(entry: QueuedPod, profile: Profile, context: Context, history: EvictionHistory) -> Sliced[Plan]:
    yield from prepare(entry.pod, profile, context.cluster)
    verdict = judge(entry.pod, profile, context.cluster)
    if verdict.chosen_row is None:
        if until := history.waits_for_nominees_until(verdict, profile):
            row = context.cluster.nominator.by_uid[entry.pod.uid].row
            return Plan(refusals=[_wait_for_nominees(entry, verdict, row, until, context)])
        handle = PreemptionHandle(verdict, context.policy, history)
        result = yield from handle.run_post_filters()
        verdict = handle.verdict  # Judged anew if the cluster changed during the search.
        if verdict.chosen_row is None:
            free_row = handle.free_row_once_nominees_are_bound() if result.search and result.search.best else None
            if free_row is not None and (until := history.start_waiting_for_nominees(entry.pod)):
                return Plan(refusals=[_wait_for_nominees(entry, verdict, free_row, until, context)])
            return Plan(refusals=[_refusal(entry, handle, result, context, history)])
    return Plan([Assignment(entry, verdict.chosen_row, context.evidence(verdict))])


def _wait_for_nominees(entry: QueuedPod, verdict: Verdict, row: int, until: float, context: Context) -> Refusal:
    """More victims would be needless, since only the order in which preemptors are bound keeps the pod out."""
    nominator, wake = context.cluster.nominator, wake_condition(verdict)
    return Refusal(
        entry,
        verdict.cause,
        f"{verdict.message} {NOT_NEEDED}",
        context.evidence(verdict),
        wake._replace(at=min(wake.at, until), triggers=wake.triggers | {ChangeOnNode(row)}),
        nominated=context.cluster.nodes.names[row],
        backoff=BACKOFF_FOR_EACH_NOMINEE * len(nominator.by_uid),
        is_news=not entry.message.endswith(NOT_NEEDED),
    )


def _refusal(
    entry: QueuedPod, handle: PreemptionHandle, result: PostFilterResult, context: Context, history: EvictionHistory
) -> Refusal:
    verdict, search, nodes = handle.verdict, result.search, context.cluster.nodes
    kept = kept_room_remark(verdict, context.policy.profile_for(entry.pod))
    message, cause = " ".join(filter(None, (verdict.message, kept, result.remark))), KEPT if kept else verdict.cause
    row = handle.row_of_awaited_victims
    is_waiting = row is not None and entry.state is PodState.WAITING_FOR_VICTIMS and history.is_evicting_on(row)
    is_news = bool((search and search.best) or result.writes) or not is_waiting
    evidence = context.evidence(verdict) if is_news else no_evidence(context.cluster)
    refusal = Refusal(entry, cause, message, evidence, wake_condition(verdict), is_news=is_news)
    if result.writes:
        return refusal._replace(writes=result.writes)
    refusal.evidence.preemption_withheld = result.withheld
    if search and search.best:
        row, refusal = search.best.row, refusal._replace(victims=tuple(search.best.victims), right=result.right)
        refusal.evidence.preemption = record_of(search, context.cluster)
    if row is not None:
        # A nominated pod must learn that its node has become unusable, or it would hold the room in vain.
        until = refusal.until._replace(triggers=refusal.until.triggers | {ChangeOnNode(row)})
        return refusal._replace(until=until, nominated=nodes.names[row])
    if hold := handle.hold:
        return refusal._replace(cause=hold.cause, until=refusal.until._replace(at=min(refusal.until.at, hold.until)))
    if search:
        until = wake_condition(verdict, result.rule)
        until = until._replace(triggers=until.triggers.union(search.retry_on), at=min(until.at, search.retry_at))
        return refusal._replace(until=until)
    return refusal
