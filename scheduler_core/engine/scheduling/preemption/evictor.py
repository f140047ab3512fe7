"""Carries out preemption: decides whether a refused pod may evict, nominates its node and evicts its victims."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scheduler_core.cluster.changes import Change
from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api, Event, Reply, Result
from scheduler_core.engine.queue.scheduling_queue import QueuedPod
from scheduler_core.engine.reporting.evidence import Preemption
from scheduler_core.engine.scheduling.preemption.budgets import Budgets
from scheduler_core.engine.scheduling.preemption.search import Plan, Search
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.objects.base import find_condition
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.stages import DefaultPreemption
from scheduler_core.policy.profile import Profile

# After its eviction was refused, as by a webhook, other victims are tried.
SPARED_SECONDS = 240


class Attempt(NamedTuple):
    remark: str = ""  # Follows the first sentence of the pod's message.
    record: Preemption | None = None


class Evictor:
    def __init__(self, context: Context, api: Api, fail: Callable[[QueuedPod, str, str], None]) -> None:
        self._context, self._api, self._fail = context, api, fail
        self.budgets = Budgets(context.cluster)
        self.paused = False
        self._evicted: set[str] = set()  # Until they are gone, whatever the watch shows of them.
        self._spared_until: dict[str, float] = {}

    def forget(self, uid: str) -> None:
        self._evicted.discard(uid)
        self._spared_until.pop(uid, None)

    def make_room(self, verdict: Verdict, profile: Profile) -> Attempt:
        """Afterwards the pod is nominated if, and only if, room is being made for it."""
        context, pod = self._context, verdict.pod
        if self._awaits_victims(verdict):
            return Attempt("preemption: not eligible due to a terminating pod on the nominated node.")
        context.changed(context.cluster.nominate(pod, ""))
        plugin = profile.at("postFilter", DefaultPreemption)
        if plugin is None or not context.cluster.nodes.count:
            return Attempt()
        if pod.spec.preemption_policy == "Never":
            return Attempt("preemption: not eligible due to preemptionPolicy=Never.")
        if self.paused:
            return Attempt("preemption: paused by an administrator.")
        spared = {uid for uid, until in self._spared_until.items() if until > context.cluster.now}
        search = Search(verdict, context.policy, plugin.args, self.budgets, spared)
        if (plan := search.best_plan()) is None:
            return Attempt(f"preemption: {search.why_not()}")
        self._carry_out(pod, plan)
        return Attempt(f"preemption: found a potential placement for pod on node {plan.record.node}.", plan.record)

    def _awaits_victims(self, verdict: Verdict) -> bool:
        cluster, pod = verdict.cluster, verdict.pod
        row = cluster.nodes.row_of.get(cluster.nominated.get(pod.uid, ""))
        if row is None or not cluster.nodes.present[row] or verdict.hopeless[row]:
            return False
        neighbours = cluster.placed.by_row[row].values()
        return any(other.priority < pod.priority and self._is_victim(other) for other in neighbours)

    def _is_victim(self, pod: Pod) -> bool:
        mark = find_condition(pod.status.conditions, "DisruptionTarget")
        return pod.uid in self._evicted or (
            pod.deleting and mark is not None and mark.reason == "PreemptionByScheduler"
        )

    def _carry_out(self, pod: Pod, plan: Plan) -> None:
        context, node = self._context, plan.record.node
        cluster = context.cluster
        for uid, nominated in list(cluster.nominated.items()):
            if nominated == node and uid in context.queue.waiting and cluster.pods[uid].priority < pod.priority:
                context.changed(cluster.nominate(cluster.pods[uid], ""))
        cluster.nominate(pod, node)
        leaving = [victim for victim in plan.victims if not (victim.deleting or victim.uid in self._evicted)]
        self._evicted.update(victim.uid for victim in plan.victims)
        self.budgets.charge(leaving)
        for victim in leaving:
            done = partial(self._evicted_one, victim, pod, node)
            self._api.evict(victim, pod, done, partial(self._is_nominated, pod, node))

    def _is_nominated(self, pod: Pod, node: str) -> bool:
        return self._context.cluster.nominated.get(pod.uid) == node

    def _evicted_one(self, victim: Pod, preemptor: Pod, node: str, reply: Reply) -> None:
        context = self._context
        if reply.result is Result.DONE:
            context.journal.totals.victims += 1
            note = f"Preempted by pod {preemptor.uid} on node {node}"
            self._api.emit(Event(victim, "Preempted", note, preemptor.spec.scheduler_name, related=preemptor))
            return
        self.forget(victim.uid)
        self.budgets.refund(victim)
        context.changed(Change.POD_REMOVED)  # Another pod may have counted on this victim too.
        if reply.result is Result.FAILED and context.leading and victim.uid in context.cluster.pods:
            self._spared_until[victim.uid] = context.tick() + SPARED_SECONDS
            if self._is_nominated(preemptor, node):
                context.cluster.nominate(preemptor, "")
                self._fail(context.queue.waiting[preemptor.uid], "Eviction failed", f"{victim.key}: {reply.error}")
