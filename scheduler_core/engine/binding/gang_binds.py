"""Hands a placed gang's members to the binder as fast as binds are allowed, and keeps the room of one that fails."""

from collections import deque
from collections.abc import Callable

from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.scheduling.gangs.guard import gang_or_none
from scheduler_core.engine.scheduling.gangs.wording import broken_remark
from scheduler_core.engine.scheduling.plan import Assignment

BINDS_IN_A_STEP = 100
OTHERS_TURN_SECONDS = 0.1


class GangBinds:
    def __init__(
        self,
        context: Context,
        api: Api,
        bind: Callable[[Assignment], None],
        fail: Callable[[QueuedPod, Exception], None],
    ) -> None:
        self._context, self._api, self._bind, self._fail = context, api, bind, fail
        self._unsent: dict[str, deque[Assignment]] = {}  # By namespace. All are reserved.
        self._others_turn_at = 0.0

    def add(self, assignments: list[Assignment]) -> None:
        self._unsent.setdefault(assignments[0].entry.pod.namespace, deque()).extend(assignments)
        self.send()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    @property
    def can_send(self) -> bool:
        return bool(self._unsent) and self._api.can_bind and any(map(self._api.can_bind_in, self._unsent))

    def run_timers(self) -> None:
        """No pod is tried while all binds are in use, so a large gang leaves a free one to the queue now and then."""
        now = self._context.cluster.now
        if self.can_send and now >= self._others_turn_at and self._context.queue.has_ready_pods:
            self._others_turn_at = now + OTHERS_TURN_SECONDS
        else:
            self.send()

    def send(self) -> None:
        for _ in range(BINDS_IN_A_STEP):
            if not self.can_send:
                return
            namespace = next(filter(self._api.can_bind_in, self._unsent))
            assignment = self._unsent[namespace].popleft()
            if not self._unsent[namespace]:
                del self._unsent[namespace]
            if self._context.queue.holds(assignment.entry):
                try:
                    self._bind(assignment)
                except Exception as error:  # It runs plugins, and the other members must still be bound.
                    self._fail(assignment.entry, error)

    def stop(self) -> None:
        """The next leader finds the gang half bound, and finishes it first."""
        while self._unsent:
            for assignment in self._unsent.popitem()[1]:
                self._context.cluster.unreserve(assignment.entry.pod.uid)

    def keep_room_after_failure(self, entry: QueuedPod, node: str) -> str:
        """A member's bind failed. Returns what to add to its message."""
        context, cluster, uid = self._context, self._context.cluster, entry.pod.uid
        if uid not in cluster.reserved or gang_or_none(entry.pod, context.policy, cluster) is None:
            return ""
        cluster.unreserve(uid)
        gang = gang_or_none(entry.pod, context.policy, cluster)
        if gang is None or not gang.missing:
            return ""
        if gang.half_bound:
            cluster.nominate(cluster.pods[uid], node if cluster.nodes.get(node) else "")
            # Binds that are still open may fail too, and then nothing is broken.
            return "" if any(map(cluster.reserved.__contains__, gang.members.placed)) else f". {broken_remark(gang)}"
        for pod in list(gang.members.waiting.values()):  # No bind went through, and a waiting gang holds nothing.
            cluster.nominate(pod, "")
        return ""
