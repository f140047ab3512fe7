"""Finds a node for each member of a gang's minimum, given that certain pods could leave. It changes nothing.

Preemption asks this about the pods that it may evict, and a starving gang about those that will end by themselves.
Each member in turn takes the node that adds the least to the cost, beside the victims and members chosen before it.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Set
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import Sliced
from scheduler_core.engine.scheduling.cycle import judge, prepare, run_filters
from scheduler_core.engine.scheduling.gangs.demand import CYCLE_WORK, Among, Demand, LikeMembers, Shortfall, fitted
from scheduler_core.engine.scheduling.gangs.domains import choices
from scheduler_core.engine.scheduling.gangs.trial import MOST_CHOICES
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.review import Reviewer
from scheduler_core.engine.scheduling.preemption.search import TRIAL_WORK, VictimSearch, nodes_with_victims
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.framework.preemption import Candidate, importance
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.profile import Profile

MOST_AT_ONCE = 64  # Members and victims in one transaction. With more, each node is judged beside only its own.
FEWEST_CANDIDATES = 100
DOMAINS_COMPARED = 4


class Room(NamedTuple):
    rows: dict[str, int]  # By the member's UID.
    victims: Candidate  # All of them, with the first member's row.


def find_room(
    demand: Demand, cluster: Cluster, reviewer: Reviewer, history: EvictionHistory, yielding: Set[str] = frozenset()
) -> Sliced[Room | None]:
    """`yielding` has the UIDs of other pods whose nominations would be withdrawn for this gang."""
    emptied = nodes_with_victims(reviewer.rule, cluster)
    if not demand.could_fit(cluster, emptied=emptied):
        return None
    found: list[_Search] = []
    new_search = partial(_Search, demand, cluster, reviewer, history, yielding | {pod.uid for pod in demand.pods})
    for among in islice(choices(demand, cluster, emptied), MOST_CHOICES):
        yield CYCLE_WORK + 10 * len(demand.groups)
        if demand.could_fit(cluster, among, fitted(emptied, cluster)) and (
            yield from (search := new_search()).run(among)
        ):
            found.append(search)
            # The last gang that was evicted whole may have room enough to spare the victims chosen before it.
            spare_others = 0 < len(search.last_widened) < len(search.victims)
            if spare_others and (yield from (again := new_search(search.last_widened)).run(among)):
                found.append(again)
            if len(found) >= DOMAINS_COMPARED:
                break
    for search in sorted(found, key=lambda search: search.room().victims.cost):
        if (yield from search.holds()):
            return search.room()
    return None


class _Search:
    def __init__(
        self,
        demand: Demand,
        cluster: Cluster,
        reviewer: Reviewer,
        history: EvictionHistory,
        yielding: Set[str],
        victims: Iterable[Pod] = (),
    ) -> None:
        self._demand, self._cluster, self._reviewer, self._history = demand, cluster, reviewer, history
        self._yielding = yielding
        self._members: list[tuple[Pod, Profile, int]] = []
        self._members_on: dict[int, list[tuple[Pod, Profile, int]]] = defaultdict(list)
        self._victims_on: dict[int, list[Pod]] = defaultdict(list)
        self._evictions_on: Counter[int] = Counter()  # How many members have added victims on each node.
        self.victims: list[Pod] = []
        self.last_widened: list[Pod] = []
        self._add_victims(victims)

    def room(self) -> Room:
        rows = {pod.uid: row for pod, _, row in self._members}
        return Room(rows, self._reviewer.candidate(self._members[0][2], self.victims))

    def run(self, among: Among) -> Sliced[bool]:
        shortfall = Shortfall(self._demand.gang)
        for group in self._demand.groups:
            if shortfall.wants(group.role):
                yield from self._seat(group, among, shortfall)
        if not shortfall.missing:
            yield from self._spare_the_needless()
        return not shortfall.missing

    def holds(self) -> Sliced[bool]:
        """Tries the whole outcome on the cache, so that nobody is evicted for a gang that then does not fit."""
        at_once = self._is_small or any(_spans_nodes(group.pods[0]) for group in self._demand.groups)
        for rows in [[*self._members_on, *self._victims_on]] if at_once else [[row] for row in self._members_on]:
            yield CYCLE_WORK * (1 if at_once else len(self._members_on[rows[0]]))
            if not self._members_fit(rows):
                return False
        self.victims = [pod for pod in self.victims if pod.uid in self._cluster.placed.by_uid]
        reviewed = self._reviewer.review(self.victims) if self.victims else []
        return reviewed is not None and len(reviewed) == len(self.victims)

    def _seat(self, group: LikeMembers, among: Among, shortfall: Shortfall) -> Sliced[None]:
        """The heap holds what each node cost when it was last looked at, so the cheapest is looked at again."""
        cluster, pods = self._cluster, group.pods[::-1]
        allowed = fitted(group.usable, cluster) & fitted(among.get(group, group.usable), cluster)
        free = set(self._rows_with_room(group, allowed))
        nominated = (cluster.nominator.by_uid.get(uid) for uid in self._yielding)
        free.update(self._victims_on, self._members_on, (each.row for each in nominated if each))
        heap: list[tuple[tuple[float, ...], int]] = [((), row) for row in sorted(free) if allowed[row]]
        unsearched, searched = allowed.copy(), False
        while pods and shortfall.wants(group.role):
            yield from prepare(pod := pods[-1], group.profile, cluster)
            if not heap or (heap[0][0] and not searched):
                search = VictimSearch(judge(pod, group.profile, cluster), group.profile, self._reviewer, self._history)
                enough = max(2 * shortfall.missing, FEWEST_CANDIDATES)
                for each in (yield from search.candidates(enough, fitted(unsearched, cluster))):
                    heapq.heappush(heap, (each.cost, each.row))
                    unsearched[each.row] = False
                searched = True
                for row in set(self._rows_with_room(group, allowed)) - free:  # Pods have ended during the search.
                    free.add(row)
                    heapq.heappush(heap, ((), row))
                if not heap:
                    return
            expected, row = heapq.heappop(heap)
            candidate = yield from self._candidate(pod, group.profile, row)
            if candidate and candidate.cost > expected:
                heapq.heappush(heap, (candidate.cost, row))
            elif candidate:
                self._members.append(member := (pods.pop(), group.profile, row))
                self._members_on[row].append(member)
                self._evictions_on[row] += bool(candidate.victims)
                shortfall.count(group.role)
                emptier = self._add_victims(candidate.victims)
                self.last_widened = candidate.victims if len(emptier) > 1 else self.last_widened
                for each_row in emptier | {row}:
                    if each_row < len(allowed) and allowed[each_row]:
                        heapq.heappush(heap, ((), each_row))

    def _rows_with_room(self, group: LikeMembers, allowed: Mask) -> list[int]:
        rows: list[int] = (fitted(allowed, self._cluster) & (group.slots(self._cluster) > 0)).nonzero()[0].tolist()
        return rows

    def _candidate(self, pod: Pod, profile: Profile, row: int) -> Sliced[Candidate | None]:
        """The further victims that the member needs on one node."""
        cluster = self._cluster
        supposed = len(self._members) + len(self.victims) if self._is_small else len(self._members_on.get(row, ()))
        yield (work := CYCLE_WORK + TRIAL_WORK * supposed)
        with self._supposing(row):
            infos = NodeInfos(cluster, pod)
            if run_filters(pod, profile, cluster, infos, cluster.nodes.at_rows([row]))[1][row]:
                return Candidate(row, [], {})
        within = partial(self._supposing, row)
        found, _ = yield from self._reviewer.dry_run(pod, infos.measures, [row], self.victims, within)
        yield 4 * work + len(self.victims)
        return found[0] if found else None

    def _add_victims(self, victims: Iterable[Pod]) -> set[int]:
        rows = set()
        for victim in victims:
            if placement := self._cluster.placed.by_uid.get(victim.uid):
                self.victims.append(victim)
                self._victims_on[placement.row].append(victim)
                rows.add(placement.row)
        return rows

    def _spare_the_needless(self) -> Sliced[None]:
        """A large victim that was chosen for a later member may have room for an earlier one as well."""
        for row in [row for row, count in self._evictions_on.items() if count > 1]:
            for victim in sorted(self._victims_on[row], key=importance):
                yield CYCLE_WORK * len(self._members_on[row]) + len(self.victims)
                self._victims_on[row].remove(victim)
                rest = [pod for pod in self.victims if pod is not victim]
                if self._members_fit([row]) and len(self._reviewer.review(rest) or ()) == len(rest):
                    self.victims = rest
                else:
                    self._victims_on[row].append(victim)

    @property
    def _is_small(self) -> bool:
        return len(self._members) + len(self.victims) <= MOST_AT_ONCE

    def _members_fit(self, rows: Collection[int]) -> bool:
        cluster = self._cluster
        with cluster.transaction():
            self._clear(rows)
            for pod, profile, row in self._members_on[next(iter(rows))] if len(rows) == 1 else self._members:
                if not run_filters(pod, profile, cluster, among=cluster.nodes.at_rows([row]))[1][row]:
                    return False
                reserve(pod, row, profile, cluster)
        return True

    @contextmanager
    def _supposing(self, row: int) -> Iterator[None]:
        """The cluster as it would be with the members and victims that are chosen so far."""
        small = self._is_small
        with self._cluster.transaction():
            self._clear({row, *self._victims_on, *self._members_on} if small else [row])
            for pod, profile, member_row in self._members if small else self._members_on.get(row, ()):
                if self._cluster.nodes.present[member_row]:
                    reserve(pod, member_row, profile, self._cluster)
            yield

    def _clear(self, rows: Iterable[int]) -> None:
        cluster = self._cluster
        for row in rows:
            for victim in self._victims_on.get(row, ()):
                cluster.remove(victim)
            for nominee in list(cluster.nominator.by_row.get(row, {}).values()):
                if nominee.uid in self._yielding:
                    cluster.nominate(nominee, "")


def _spans_nodes(pod: Pod) -> bool:
    """Whether the pod has a hard rule for which the members on other nodes matter."""
    affinities = filter(None, (pod.spec.affinity.pod_affinity, pod.spec.affinity.pod_anti_affinity))
    terms = (term for affinity in affinities for term in affinity.required)
    hard_spread = any(each.when_unsatisfiable == "DoNotSchedule" for each in pod.spec.topology_spread_constraints)
    return hard_spread or any(term.topology_key != HOSTNAME for term in terms)
