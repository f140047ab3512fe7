"""Writes the edits that a plugin wants made to the objects that define gangs, one at a time for each object."""

import heapq
import logging
from collections.abc import Callable, Hashable
from functools import partial
from itertools import count
from math import inf

from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api, Reply, Result, Write
from scheduler_core.engine.scheduling.gangs.guard import guarded
from scheduler_core.engine.status.limiter import limiter_state
from scheduler_core.framework.gangs import GangKey
from scheduler_core.objects.base import Object
from scheduler_core.policy.profile import Profile

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 300
WRITES_IN_A_STEP = 50

GroupEdit = Callable[[], Object | None]  # Asked when its turn comes, so that it starts from the latest version.


class GroupWriter:
    def __init__(self, context: Context, api: Api) -> None:
        self._context, self._api = context, api
        self._wanted: dict[Hashable, tuple[GroupEdit, float]] = {}  # With the pause that is to follow the write.
        self._busy: set[Hashable] = set()  # Those with a write open, or a turn in `_due`.
        self._due: list[tuple[float, int, Hashable, int]] = []  # The last number counts failures in a row.
        self._order = count()
        self._admitted_under: object = None  # The policy under which every object was last looked at.

    @property
    def next_due(self) -> float:
        return self._due[0][0] if self._due else inf

    def report(self, key: GangKey, profile: Profile, why_waiting: str) -> None:
        """The status rate limit spaces the reasons for a wait. That the gang is placed is written at once."""
        if profile.grouping and self._context.keeps_evidence:  # Nobody reads a simulation's PodGroups.
            cluster = self._context.cluster
            limit = limiter_state(profile, cluster)
            edit: GroupEdit = partial(
                guarded, profile.grouping, profile.grouping.with_outcome, key, why_waiting, cluster
            )
            if not why_waiting:
                self._wanted.pop((key, True), None)
            if edit() is not None or (key, bool(why_waiting)) in self._busy:
                self._want((key, bool(why_waiting)), edit, limit.min_interval_sec if limit.engaged else 0)

    def notice(self, obj: Object) -> None:
        for profile in self._context.policy.profiles.values() if self._context.leading else ():
            is_own = profile.name in self._context.policy.own_schedulers
            if is_own and profile.grouping and guarded(profile.grouping, profile.grouping.admitted, obj, profile.name):
                self._want((type(obj), obj.key), partial(self._admitted, profile.name, type(obj), obj.key), 0)

    def run_timers(self) -> None:
        context = self._context
        if self._admitted_under is not context.policy:
            self._admitted_under = context.policy
            groupings = filter(None, (profile.grouping for profile in context.policy.profiles.values()))
            for kind in {kind for grouping in groupings for kind in grouping.reads}:
                for obj in context.cluster.store[kind].values():
                    self.notice(obj)
        for _ in range(WRITES_IN_A_STEP):
            if self.next_due > context.cluster.now:
                return
            self._write(*heapq.heappop(self._due)[2:])

    def stop(self) -> None:
        self._wanted.clear()
        self._admitted_under = None

    def _admitted(self, scheduler_name: str, kind: type[Object], key: str) -> Object | None:
        profile, obj = self._context.policy.profiles.get(scheduler_name), self._context.cluster.store[kind].get(key)
        grouping = profile.grouping if profile else None
        return guarded(grouping, grouping.admitted, obj, scheduler_name) if obj and grouping else None

    def _want(self, subject: Hashable, edit: GroupEdit, pause: float) -> None:
        self._wanted[subject] = edit, pause
        if subject not in self._busy:
            self._busy.add(subject)
            heapq.heappush(self._due, (self._context.cluster.now, next(self._order), subject, 0))

    def _write(self, subject: Hashable, failures: int) -> None:
        wanted = self._wanted.get(subject)
        if wanted is None or (edited := wanted[0]()) is None:
            self._wanted.pop(subject, None)
            self._busy.discard(subject)
            return
        write = Write(self._context.cluster.store[type(edited)][edited.key], edited)
        self._api.update((write,), partial(self._wrote, subject, wanted, edited, failures))

    def _wrote(
        self, subject: Hashable, wanted: tuple[GroupEdit, float], edited: Object, failures: int, reply: Reply
    ) -> None:
        pause = max(wanted[1], FIRST_PAUSE_SECONDS)
        if reply.result is Result.DONE:
            failures = 0
            if self._wanted.get(subject) is wanted:
                del self._wanted[subject]
        else:
            pause, failures = min(FIRST_PAUSE_SECONDS << min(failures, 10), LONGEST_PAUSE_SECONDS), failures + 1
            if failures == 3:  # One failure is usually only a conflict with the object's controller.
                log.warning("Could not write the status of %s %s: %s", edited.group_kind(), edited.key, reply.error)
        heapq.heappush(self._due, (self._context.tick() + pause, next(self._order), subject, failures))
