"""The gangs that wait, and when each is worth another attempt.

An attempt costs as much as the gang is large. So one member, the head, listens for changes on behalf of all, and until
the gang's backoff ends it is tried again only if it has become complete, or the free room could hold it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import NamedTuple

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.queue.queued_pod import Place, QueuedPod
from scheduler_core.engine.queue.scheduling_queue import SchedulingQueue
from scheduler_core.engine.queue.wake_condition import WakeCondition
from scheduler_core.engine.scheduling.gangs.demand import Demand
from scheduler_core.engine.scheduling.gangs.guard import gang_or_none, guarded
from scheduler_core.engine.scheduling.gangs.trial import FEW_MEMBERS
from scheduler_core.engine.scheduling.plan import NODES, GangWait, Rank, Unit
from scheduler_core.framework.gangs import Gang, GangKey
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy
from scheduler_core.policy.profile import Profile

SOON_SECONDS = 1  # Until a member or a change that came during its gang's attempt is looked at.


@dataclass(slots=True, eq=False)
class _Waiting:
    gang: Gang
    size: int  # How many members waited at its last attempt.
    head: QueuedPod
    wait: GangWait
    attempts: int
    retry_at: float

    @property
    def demand(self) -> Demand | None:
        return self.wait.demand


class _Loan(NamedTuple):
    borrower: Unit
    keepers: dict[str, _Waiting]  # By scope.
    nodes: dict[str, str]  # By UID, where their members were nominated.


def rank_of(members: list[QueuedPod], policy: Policy, cluster: Cluster) -> Rank:
    since, arrival = min((entry.since, entry.arrival) for entry in members)
    is_below = policy.queue_sort.is_below_guarantee(members[0].pod, cluster)
    return Rank(not is_below, -max(entry.pod.priority for entry in members), since, arrival)


class WaitingGangs:
    def __init__(self, cluster: Cluster, queue: SchedulingQueue) -> None:
        self._cluster, self._queue = cluster, queue
        self._waiting: dict[GangKey, _Waiting] = {}
        self._being_tried: dict[GangKey, Unit] = {}
        self._half_bound: dict[GangKey, QueuedPod] = {}  # A member of each that is to go before all other units.
        self._recovering: QueuedPod | None = None
        self._keepers: dict[str, _Waiting] = {}  # By scope, the one gang for which room is kept against starvation.
        self._loan: _Loan | None = None

    def clear(self) -> None:
        for table in (self._waiting, self._being_tried, self._half_bound, self._keepers):
            table.clear()
        self._recovering = None
        self._queue.keep_room_against_later_pods((), 0)

    def start_afresh(self, pending: list[str], policy: Policy) -> list[str]:
        """Every pending pod is to be tried anew. Returns their UIDs, with those of partly placed gangs first."""
        self.clear()
        groupings = filter(None, (profile.grouping for profile in policy.profiles.values()))
        gangs = (
            members
            for grouping in groupings
            for members in guarded(grouping, grouping.members_of_gangs, self._cluster) or ()
        )
        first = {uid for members in gangs if members.placed for uid in members.waiting}
        return sorted(pending, key=lambda uid: uid not in first) if first else pending

    def note(self, entry: QueuedPod, policy: Policy) -> None:
        """A pod has joined the queue."""
        if (gang := gang_or_none(entry.pod, policy, self._cluster)) and gang.half_bound:
            self._half_bound[gang.key] = entry

    @property
    def is_recovering(self) -> bool:
        """Whether a half-bound gang's first attempt is under way, during which no other pod may take its room."""
        if self._recovering and not self._recovering.in_attempt:
            self._recovering = None
        return self._recovering is not None

    def let_others_pass(self) -> None:
        """The half-bound gang's attempt goes on, but may take too long for all other pods to wait."""
        self._recovering = None

    def pop_half_bound(self) -> QueuedPod | None:
        while self._half_bound:
            entry = self._half_bound.pop(next(iter(self._half_bound)))
            if self._queue.holds(entry) and entry.place is Place.ACTIVE:
                self._queue.take(entry)
                self._recovering = entry
                return entry
        return None

    def unit_of(self, entry: QueuedPod, profile: Profile, admit: Callable[[Pod], QueuedPod | None]) -> Unit | None:
        """For a pod whose turn has come. None if it is put back. `admit` gives a pod's entry unless it is gated."""
        grouping = profile.grouping
        if grouping is None or (key := grouping.gang_key(entry.pod)) is None:
            return Unit([entry], profile)
        if self._is_being_tried(key):
            entry.backoff_until = self._cluster.now + SOON_SECONDS
            self._queue.back_off(entry)
            self._queue.attempt_ended(entry)
            return None
        gang = grouping.gang_of(entry.pod, self._cluster)
        if gang is None or not gang.missing:
            self._disband(key)
            return Unit([entry], profile)
        if (waiting := self._waiting.get(key)) and not self._is_due(waiting, gang, entry):
            until = waiting.wait.until if entry is waiting.head else WakeCondition()
            self._queue.park(entry, until._replace(at=waiting.retry_at))
            self._queue.attempt_ended(entry)
            return None
        members = [entry]
        for pod in list(gang.members.waiting.values()):
            if pod.uid != entry.pod.uid and (member := admit(pod)):
                self._queue.take(member)
                member.routine = entry.routine
                members.append(member)
        unit = self._being_tried[key] = Unit(members, profile, gang)
        return unit

    def placed(self, key: GangKey) -> None:
        self._being_tried.pop(key, None)
        self._forget(key)

    def park(self, unit: Unit, gang: Gang, wait: GangWait, policy: Policy) -> None:
        now, last = self._cluster.now, self._waiting.get(gang.key)
        # Its backoff starts anew once it is complete.
        attempts = last.attempts + 1 if last and (last.demand is None) == (wait.demand is None) else 1
        retry_at = min(now + policy.backoff(attempts), wait.overdue_at if wait.overdue_at > now else inf)
        head = min(unit.members, key=lambda entry: (-entry.pod.priority, entry.arrival))
        self._being_tried.pop(gang.key, None)
        waiting = self._waiting[gang.key] = _Waiting(gang, len(gang.members.waiting), head, wait, attempts, retry_at)
        if wait.keeps_room and wait.rank and not gang.half_bound:
            self._keepers[wait.scope] = waiting
            if wait.scope == NODES:
                self._queue.keep_room_against_later_pods(gang.members.waiting, wait.rank.since)
        if last:
            self._pass_on_the_kept_room(last)
        for entry in unit.members:
            # Room that was made or kept for the gang is taken up without a backoff.
            entry.backoff_until = now if entry.pod.uid in self._cluster.nominated else retry_at
            if entry is not head:
                self._queue.park(entry, WakeCondition())
        at = now + SOON_SECONDS if wait.until.at <= now else max(wait.until.at, retry_at)
        self._queue.park(head, wait.until._replace(at=at))

    def left(self, pod: Pod, policy: Policy) -> None:
        """A pod waits no longer, or no longer as it was. Its gang's message and nominations are out of date."""
        if not (self._waiting or self._being_tried) or (key := self._key_of(pod, policy)) is None:
            return
        if self._is_being_tried(key) or (waiting := self._waiting.get(key)) is None:
            return
        others = (self._queue.waiting.get(uid) for uid in waiting.gang.members.waiting)
        candidates = (entry for entry in chain([waiting.head], others) if entry and self._can_be_head(entry, pod))
        if head := next(candidates, None):
            waiting.head = head
            self._wake(waiting, waiting.retry_at)
        else:
            self._forget(key)

    def member_changed(self, pod: Pod, policy: Policy) -> None:
        """A pod that does not wait here has changed or gone. Its gang may now need fewer members, or more."""
        if self._waiting and (key := self._key_of(pod, policy)) and (waiting := self._waiting.get(key)):
            gang = gang_or_none(waiting.head.pod, policy, self._cluster)
            if gang is None or gang.missing != waiting.gang.missing:
                self._wake(waiting, min(waiting.retry_at, self._cluster.now + SOON_SECONDS))

    @property
    def keep_any_room(self) -> bool:
        return bool(self._keepers)

    def keeps_room(self, key: GangKey) -> bool:
        return key in self._waiting and self._waiting[key].wait.keeps_room

    def room_kept_by_a_later_gang(self, key: GangKey, scope: str, rank: Rank | None) -> frozenset[str] | None:
        """The UIDs of the pods whose room this gang may take over. None if room is kept for an earlier gang.

        A half-bound gang has no rank, and goes before all.
        """
        keeper = self._keepers.get(scope)
        if keeper is None or keeper.gang.key == key:
            return frozenset()
        is_first = rank is None or keeper.wait.rank is None or rank < keeper.wait.rank
        return frozenset(keeper.gang.members.waiting) if is_first else None

    def give_up_kept_room(self, taker: GangKey, scope: str) -> None:
        """Another gang goes first. The one that loses its room is tried again next."""
        if (keeper := self._keepers.get(scope)) and keeper.gang.key != taker:
            self._drop_keeper(scope)
            keeper.wait = keeper.wait._replace(keeps_room=False)
            self._withdraw_nominations(keeper)
            self._try_next(keeper)

    def keepers_behind(self, unit: Unit, policy: Policy) -> list[str]:
        """The scopes whose room is not kept against this unit, since it is older or its queue is owed the room."""
        rank, scopes = rank_of(unit.members, policy, self._cluster), []
        for scope in (NODES, *policy.queue_sort.queues_of(unit.members[0].pod, self._cluster)[-1:]):
            keeper = self._keepers.get(scope)
            theirs = keeper.wait.rank if keeper and not (unit.gang and unit.gang.key == keeper.gang.key) else None
            # No nomination counts against a pod of higher priority anyway.
            if theirs and rank[:3] < theirs[:3] and rank.negated_priority >= theirs.negated_priority:
                scopes.append(scope)
        return scopes

    def lend_kept_room(self, unit: Unit, policy: Policy) -> None:
        """Withdraws the nominations of the gangs behind the unit, until the room is recalled."""
        if self._loan and self._loan.borrower is unit:
            return
        self.recall_kept_room()
        nominated = self._cluster.nominated
        keepers = {scope: self._keepers[scope] for scope in self.keepers_behind(unit, policy)}
        nodes = {
            uid: nominated[uid]
            for keeper in keepers.values()
            for uid in keeper.gang.members.waiting
            if uid in nominated
        }
        self._loan = _Loan(unit, keepers, nodes)
        with self._queue.waking_no_one():
            for keeper in keepers.values():
                self._withdraw_nominations(keeper)

    def recall_kept_room(self) -> list[_Waiting]:
        """Returns the gangs that have their room back."""
        loan, self._loan = self._loan, None
        if loan is None:
            return []
        keepers = [keeper for scope, keeper in loan.keepers.items() if self._keepers.get(scope) is keeper]
        for keeper in keepers:
            for uid, pod in list(keeper.gang.members.waiting.items()):
                if uid in loan.nodes:
                    self._cluster.nominate(pod, loan.nodes[uid])
        return keepers

    @contextmanager
    def ending_loan(self, unit: Unit) -> Iterator[None]:
        """Around the unit's attempt. If the unit has taken any room, the gangs that lent theirs look anew."""
        try:
            yield
        finally:
            cluster = self._cluster
            lenders = self.recall_kept_room() if self._loan and self._loan.borrower is unit else []
            if any(entry.pod.uid in cluster.reserved or entry.pod.uid in cluster.nominated for entry in unit.members):
                for keeper in lenders:
                    self._try_next(keeper)

    def _is_due(self, waiting: _Waiting, gang: Gang, entry: QueuedPod) -> bool:
        if self._cluster.now >= waiting.retry_at or gang.missing != waiting.gang.missing:
            return True
        if waiting.demand is None:
            return waiting.size < gang.missing <= len(gang.members.waiting)
        if not entry.attempts:  # A gang that was complete without this newcomer.
            return False
        if waiting.wait.until.is_held_by_a_limit:  # Only enough of the limit wakes it before its backoff ends.
            return entry is waiting.head
        # A gang for which room is kept moves its claim to each node that comes free.
        return (waiting.wait.keeps_room and gang.missing <= 4 * FEW_MEMBERS) or waiting.demand.could_fit(self._cluster)

    @staticmethod
    def _key_of(pod: Pod, policy: Policy) -> GangKey | None:
        grouping = policy.profile_for(pod).grouping
        return guarded(grouping, grouping.gang_key, pod) if grouping else None

    def _is_being_tried(self, key: GangKey) -> bool:
        if (unit := self._being_tried.get(key)) and not any(member.in_attempt for member in unit.members):
            del self._being_tried[key]
        return key in self._being_tried

    def _can_be_head(self, entry: QueuedPod, leaver: Pod) -> bool:
        return entry.pod.uid != leaver.uid and self._queue.holds(entry) and entry.place is not Place.GATED

    def _wake(self, waiting: _Waiting, at: float) -> None:
        if waiting.head.place is Place.PARKED and self._queue.holds(waiting.head):
            waiting.retry_at = waiting.head.backoff_until = at
            self._queue.back_off(waiting.head)

    def _disband(self, key: GangKey) -> None:
        """Its members are single pods now, as when its minimum was lowered."""
        if waiting := self._waiting.get(key):
            if waiting.wait.keeps_room:
                self._withdraw_nominations(waiting)
            for uid in waiting.gang.members.waiting:
                if (entry := self._queue.waiting.get(uid)) and entry.place is Place.PARKED:
                    self._queue.activate(entry, round_number=0)
            self._forget(key)

    def _forget(self, key: GangKey) -> None:
        if waiting := self._waiting.pop(key, None):
            self._pass_on_the_kept_room(waiting)

    def _pass_on_the_kept_room(self, former: _Waiting) -> None:
        if self._keepers.get(scope := former.wait.scope) is not former:
            return
        self._drop_keeper(scope)
        for waiting in self._waiting.values():
            if waiting.wait.awaits_its_turn and waiting.wait.scope == scope:
                self._wake(waiting, self._cluster.now)

    def _drop_keeper(self, scope: str) -> None:
        del self._keepers[scope]
        if scope == NODES:
            self._queue.keep_room_against_later_pods((), 0)

    def _try_next(self, waiting: _Waiting) -> None:
        waiting.retry_at = self._cluster.now
        if waiting.head.place is not Place.TAKEN and self._queue.holds(waiting.head):
            self._queue.activate(waiting.head, round_number=0)

    def _withdraw_nominations(self, waiting: _Waiting) -> None:
        for uid, pod in list(waiting.gang.members.waiting.items()):
            if uid in self._cluster.nominated:
                self._cluster.nominate(pod, "")
