"""Evicts a plan's victims, and watches over the room that they free until their preemptor has it."""

from collections.abc import Callable
from functools import partial
from math import inf

from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api, Event, Reply, Result
from scheduler_core.engine.queue.queued_pod import Place, QueuedPod
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.objects.pod import Pod

# Another scheduler's bind may cross Berth's own, so the room is watched for this long after the preemptor is bound.
WATCHED_AFTER_BIND_SECONDS = 30
VICTIMS_FOLLOW_SECONDS = 0.25


class Evictor:
    def __init__(
        self, context: Context, api: Api, history: EvictionHistory, fail: Callable[[QueuedPod, str, str], None]
    ) -> None:
        self._context, self._api, self._history, self._fail = context, api, history, fail
        self._node_of_victim: dict[str, str] = {}  # By the victim's UID, the node where its leaving makes room.
        self._freed_on: dict[str, str] = {}  # By the preemptor's UID, the node.
        self._freed_for: dict[str, dict[str, float]] = {}  # By node and preemptor, until when the room is watched.

    def evict(self, victims: tuple[Pod, ...], preemptor: Pod, node: str, right: str) -> None:
        """The preemptor is nominated to the node already."""
        context, history, cluster = self._context, self._history, self._context.cluster
        for rival in list(cluster.nominator.by_row[cluster.nodes.row_of[node]].values()):
            if rival.priority < preemptor.priority and rival.uid in context.queue.waiting:
                cluster.nominate(rival, "")
        leaving = [pod for pod in victims if not (cluster.pods[pod.uid].deleting or pod.uid in history.evicted)]
        history.evicted.update(victim.uid for victim in victims)
        history.nominated_at[preemptor.uid] = cluster.now
        history.budgets.charge(leaving)
        self._node_of_victim.update((victim.uid, node) for victim in victims)
        self._stop_watching(preemptor.uid)
        self._freed_on[preemptor.uid] = node
        self._freed_for.setdefault(node, {})[preemptor.uid] = inf
        for victim in leaving:
            done = partial(self._evicted, victim, preemptor, node, right)
            self._api.evict(victim, preemptor, done, partial(self._is_wanted, preemptor, node))

    def notice(self, pod: Pod) -> None:
        """A pod is about to be applied. If someone else put it into freed room, the preemptor's workload is held."""
        cluster, node = self._context.cluster, pod.spec.node_name
        if pod.deleting and pod.uid in self._node_of_victim and not cluster.pods[pod.uid].deleting:
            self._let_victims_follow(self._node_of_victim[pod.uid])
        if node and pod.uid in self._freed_on:
            watched = self._freed_for[self._freed_on[pod.uid]]
            watched[pod.uid] = min(watched[pod.uid], cluster.now + WATCHED_AFTER_BIND_SECONDS)
        if node not in self._freed_for or pod.uid in cluster.placed.by_uid or pod.finished:
            return
        for uid, until in list(self._freed_for[node].items()):
            preemptor = cluster.pods[uid]
            awaited = preemptor.spec.node_name or cluster.reserved.get(uid) or cluster.nominated.get(uid)
            if awaited != node or until < cluster.now or preemptor.finished:
                self._stop_watching(uid)
            elif uid != pod.uid and self._takes_the_room(pod, preemptor, node):
                self._stop_watching(uid)
                self._history.start_hold(preemptor, node, pod)
                if self._is_nominated(preemptor, node):
                    cluster.nominate(preemptor, "")  # This also calls off the evictions that are not sent yet.

    def forget(self, uid: str) -> None:
        self._history.forget(uid)
        self._stop_watching(uid)
        if node := self._node_of_victim.pop(uid, ""):
            self._wake_nominees(node)

    def stop(self) -> None:
        """The next leader's binds would look like another scheduler's."""
        self._freed_on.clear()
        self._freed_for.clear()

    def _let_victims_follow(self, node: str) -> None:
        """A victim that begins to leave wakes its preemptor, whose other victims are mostly just behind it."""
        for entry in self._nominees_on(self._context.cluster.nodes.row_of.get(node, -1)):
            entry.backoff_until = max(entry.backoff_until, self._context.cluster.now + VICTIMS_FOLLOW_SECONDS)

    def _wake_nominees(self, node: str) -> None:
        """Once its last victim is gone, a preemptor does not sit out its backoff. A gang has wake-ups of its own."""
        context, cluster = self._context, self._context.cluster
        row = cluster.nodes.row_of.get(node, -1)
        for entry in self._nominees_on(row):
            if entry.place not in (Place.PARKED, Place.BACKOFF):
                continue
            if not (self._history.has_victims_on(row, entry.pod) or context.policy.gang_of(entry.pod, cluster)):
                context.queue.activate(entry, round_number=0)

    def _nominees_on(self, row: int) -> list[QueuedPod]:
        waiting = self._context.queue.waiting
        return [waiting[uid] for uid in self._context.cluster.nominator.by_row.get(row, ()) if uid in waiting]

    def _takes_the_room(self, newcomer: Pod, preemptor: Pod, node: str) -> bool:
        cluster, profile = self._context.cluster, self._context.policy.profile_for(preemptor)
        row, subject = cluster.nodes.row_of[node], preemptor.placed_on("")
        with cluster.transaction():
            for pod in (preemptor, *filter(self._history.is_victim, list(cluster.placed.by_row[row].values()))):
                cluster.remove(pod)
            fitted = run_filters(subject, profile, cluster)[1][row]
            cluster.apply(newcomer)
            return bool(fitted and not run_filters(subject, profile, cluster)[1][row])

    def _stop_watching(self, uid: str) -> None:
        if node := self._freed_on.pop(uid, ""):
            del self._freed_for[node][uid]
            if not self._freed_for[node]:
                del self._freed_for[node]

    def _is_wanted(self, preemptor: Pod, node: str) -> bool:
        """Asked just before an eviction is sent, which may be long after it was decided."""
        return not self._history.paused and self._is_nominated(preemptor, node)

    def _is_nominated(self, pod: Pod, node: str) -> bool:
        return self._context.cluster.nominated.get(pod.uid) == node

    def _evicted(self, victim: Pod, preemptor: Pod, node: str, right: str, reply: Reply) -> None:
        context, cluster = self._context, self._context.cluster
        if reply.result is Result.DONE:
            context.journal.totals.victims += 1
            context.journal.victims_by_queue.update(context.queue.sorter.queues_of(victim, cluster)[:1])
            note = f"Preempted by pod {preemptor.uid} on node {node}. {preemptor.key} takes its place, since {right}."
            self._api.emit(Event(victim, "Preempted", note, preemptor.spec.scheduler_name, related=preemptor))
            return
        self._history.forget(victim.uid)
        self._history.budgets.refund(victim)
        if (placement := cluster.placed.by_uid.get(victim.uid)) is None or not context.leading:
            return
        context.tick()
        if reply.result is Result.FAILED:
            self._history.spare(victim)
            if self._is_nominated(preemptor, node) and (entry := context.queue.waiting.get(preemptor.uid)):
                cluster.nominate(entry.pod, "")
                self._fail(entry, "Eviction failed", f"{victim.key}: {reply.error}")
        for entry in self._nominees_on(placement.row):  # Other pods may have counted on this victim too.
            if entry.triggers:
                context.queue.back_off(entry)
