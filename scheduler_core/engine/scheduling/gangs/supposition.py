"""The members and victims that a search for a gang's room has chosen so far, and the cluster as it would be with them.

No transaction may be open across a yield, so each look at a node builds that cluster anew. For a large gang that would
make a long step, so only the node's own pods are really moved, and the others are added to what filters count.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Column, grown
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Measure
from scheduler_core.cluster.slices import CYCLE_WORK
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.gangs.demand import LikeMembers
from scheduler_core.engine.scheduling.preemption.search import TRIAL_WORK
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.objects.pod import Pod

MOST_AT_ONCE = 64  # Members and victims in one transaction.
NO_ROW = -1


class Member(NamedTuple):
    pod: Pod
    group: LikeMembers
    row: int


class Supposition:
    def __init__(self, cluster: Cluster, yielding: Set[str], spans_nodes: bool) -> None:
        """`yielding` has the UIDs of the pods whose nominations would be withdrawn."""
        self._cluster, self._yielding, self.spans_nodes = cluster, yielding, spans_nodes
        self.members: list[Member] = []
        self.members_on: dict[int, list[Member]] = defaultdict(list)
        self.victims: list[Pod] = []
        self.victims_on: dict[int, list[Pod]] = defaultdict(list)
        self._first_of_group: dict[LikeMembers, Member] = {}
        self._moves: list[tuple[Pod, int, int]] = []  # With the row, and 1 for a member or -1 for a victim.
        self._sums: dict[Measure, tuple[Column, int]] = {}  # With how many of the moves each has counted.

    @property
    def is_small(self) -> bool:
        return len(self.members) + len(self.victims) <= MOST_AT_ONCE

    def add_member(self, member: Member) -> None:
        self.members.append(member)
        self.members_on[member.row].append(member)
        self._first_of_group.setdefault(member.group, member)
        self._moves.append((member.pod, member.row, 1))

    def add_victims(self, victims: Iterable[Pod]) -> set[int]:
        """Returns their rows."""
        rows = set()
        for victim in victims:
            if placement := self._cluster.placed.by_uid.get(victim.uid):
                self.victims.append(victim)
                self.victims_on[placement.row].append(victim)
                self._moves.append((victim, placement.row, -1))
                rows.add(placement.row)
        return rows

    def work_for(self, row: int) -> int:
        """What `seen_from` and one run of the filters cost."""
        moved = len(self.members) + len(self.victims) if self.is_small else len(self.members_on.get(row, ()))
        return CYCLE_WORK * (1 + self.spans_nodes) + TRIAL_WORK * moved

    @contextmanager
    def seen_from(self, row: int) -> Iterator[None]:
        """Within it, the filters judge this node as if all members were placed and all victims gone."""
        cluster, small = self._cluster, self.is_small
        members = self.members if small else list(self.members_on.get(row, ()))
        if self.spans_nodes and not small:
            # A member's anti-affinity binds other members only while a pod that carries it is really placed.
            members += (first for first in self._first_of_group.values() if first.row != row)
        with cluster.transaction():
            self._clear({row, *self.victims_on, *self.members_on} if small else [row])
            for pod, group, member_row in members:
                if cluster.nodes.present[member_row]:
                    reserve(pod, member_row, group.profile, cluster)
            cluster.supposed = partial(self._not_moved, row, members) if self.spans_nodes and not small else None
            try:
                yield
            finally:
                cluster.supposed = None

    def members_fit(self, row: int | None = None) -> bool:
        """Tries one node's members without its victims, or else all members without all victims."""
        cluster = self._cluster
        with cluster.transaction():
            self._clear({*self.members_on, *self.victims_on} if row is None else [row])
            for member in self.members if row is None else self.members_on[row]:
                if not fits(member, cluster):
                    return False
                reserve(member.pod, member.row, member.group.profile, cluster)
        return True

    def without_members(self) -> "Supposition":
        copy = Supposition(self._cluster, self._yielding, self.spans_nodes)
        copy.add_victims(self.victims)
        return copy

    def _not_moved(self, row: int, reserved: list[Member], measure: Measure) -> Column:
        """What the members and victims that `seen_from` left where they are would add to each node's count."""
        sums, counted = self._sums.get(measure) or (np.zeros(0, np.int64), 0)
        sums = grown(sums, len(self._cluster.nodes))
        for pod, each_row, sign in self._moves[counted:]:
            sums[each_row] += sign * measure.of(pod)
        self._sums[measure] = sums, len(self._moves)
        sums = sums.copy()
        for member in reserved:
            sums[member.row] -= measure.of(member.pod)
        if row != NO_ROW:
            sums[row] = 0
        return sums

    def _clear(self, rows: Iterable[int]) -> None:
        cluster = self._cluster
        for row in rows:
            for victim in self.victims_on.get(row, ()):
                cluster.remove(victim)
            for nominee in list(cluster.nominator.by_row.get(row, {}).values()):
                if nominee.uid in self._yielding:
                    cluster.nominate(nominee, "")


def fits(member: Member, cluster: Cluster) -> bool:
    pod, group, row = member
    return bool(run_filters(pod, group.profile, cluster, among=cluster.nodes.at_rows([row]))[1][row])
