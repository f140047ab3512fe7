"""Finds a node for each member of a gang's minimum, given that certain pods could leave. It changes nothing.

Preemption asks this about the pods that it may evict, and a starving gang about those that will end by themselves.
Each member in turn takes the node that adds the least to the cost, beside the victims and members chosen before it.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import CYCLE_WORK, Sliced
from scheduler_core.engine.scheduling.cycle import judge, prepare, run_filters
from scheduler_core.engine.scheduling.failed_filters import refused_by_spanning_rules
from scheduler_core.engine.scheduling.gangs.demand import Among, Demand, LikeMembers, Shortfall, fitted
from scheduler_core.engine.scheduling.gangs.domains import choices
from scheduler_core.engine.scheduling.gangs.supposition import NO_ROW, Member, Supposition, fits
from scheduler_core.engine.scheduling.gangs.trial import MOST_CHOICES
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.review import Reviewer
from scheduler_core.engine.scheduling.preemption.search import VictimSearch, nodes_with_victims
from scheduler_core.framework.preemption import Candidate, importance
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.pod import Pod

FEWEST_CANDIDATES = 100
FEWEST_DOMAINS = 4  # A small gang compares more, until it has seen as many nodes as a single preemptor does.

RoomCost = tuple[float, ...]


class Room(NamedTuple):
    rows: dict[str, int]  # By the member's UID.
    victims: Candidate  # All of them, with the first member's row.


def find_room(
    demand: Demand,
    cluster: Cluster,
    reviewer: Reviewer,
    history: EvictionHistory,
    yielding: Set[str] = frozenset(),
    to_evict: bool = True,
) -> Sliced[Room | None]:
    """`yielding` has the UIDs of other pods whose nominations would be withdrawn for this gang.

    `to_evict` is false where the pods are only waited for, so that neither their priorities nor their budgets matter.
    """
    emptied = nodes_with_victims(reviewer.rule, cluster)
    if not demand.could_fit(cluster, emptied=emptied):
        return None
    found: list[_Search] = []
    enough = max(FEWEST_DOMAINS, to_evict * FEWEST_CANDIDATES // max(demand.gang.missing, 1))
    spares_budgets = not to_evict
    new_search = partial(_Search, demand, cluster, reviewer, history, yielding | {pod.uid for pod in demand.pods})
    for among in islice(choices(demand, cluster, emptied), MOST_CHOICES):
        yield CYCLE_WORK + 10 * len(demand.groups)
        if demand.could_fit(cluster, among, fitted(emptied, cluster)) and (
            yield from (search := new_search()).run(among)
        ):
            found.append(search)
            # The last gang that was evicted whole may have room enough to spare the victims chosen before it.
            spare_others = 0 < len(search.last_widened) < len(search.chosen.victims)
            if spare_others and (yield from (again := new_search(search.last_widened)).run(among)):
                found.append(again)
            spares_budgets = spares_budgets or not all(each.room().victims.broken_budgets for each in found[-2:])
            if len(found) >= enough and spares_budgets:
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
        self._evictions_on: Counter[int] = Counter()  # How many members have added victims on each node.
        self.chosen = Supposition(cluster, yielding, any(_spans_nodes(group, cluster) for group in demand.groups))
        self.chosen.add_victims(victims)
        self.last_widened: list[Pod] = []  # The latest victims that took pods on other nodes along.

    def room(self) -> Room:
        members = self.chosen.members
        rows = {member.pod.uid: member.row for member in members}
        return Room(rows, self._reviewer.candidate(members[0].row, self.chosen.victims))

    def run(self, among: Among) -> Sliced[bool]:
        shortfall = Shortfall(self._demand.gang)
        left = {group: group.pods[::-1] for group in self._demand.groups}
        missing_before = 0
        while shortfall.missing not in (0, missing_before):  # A member may have affinity for a later one.
            missing_before = shortfall.missing
            for group, pods in left.items():
                if pods and shortfall.wants(group.role):
                    yield from self._choose_nodes(group, pods, among, shortfall)
            if not self.chosen.spans_nodes or len(left) == 1:
                break
        if not shortfall.missing:
            yield from self._drop_needless_victims()
        return not shortfall.missing

    def holds(self) -> Sliced[bool]:
        """Tries the whole outcome on the cache, so that nobody is evicted for a gang that then does not fit."""
        chosen = self.chosen
        if chosen.is_small:
            yield CYCLE_WORK
            if not chosen.members_fit():
                return False
        elif chosen.spans_nodes:
            earlier = chosen.without_members()
            for member in chosen.members:
                yield earlier.work_for(member.row)
                with earlier.seen_from(member.row):
                    if not fits(member, self._cluster):
                        return False
                earlier.add_member(member)
        else:
            for row, members in chosen.members_on.items():
                yield CYCLE_WORK * len(members)
                if not chosen.members_fit(row):
                    return False
        chosen.victims = [pod for pod in chosen.victims if pod.uid in self._cluster.placed.by_uid]
        reviewed = self._reviewer.review(chosen.victims) if chosen.victims else []
        return reviewed is not None and len(reviewed) == len(chosen.victims)

    def _choose_nodes(self, group: LikeMembers, pods: list[Pod], among: Among, shortfall: Shortfall) -> Sliced[None]:
        """Takes from `pods` each member for which it finds a node."""
        cluster, chosen = self._cluster, self.chosen
        nodes = _Nodes(fitted(group.usable, cluster) & fitted(among.get(group, group.usable), cluster))
        nominated = filter(None, map(cluster.nominator.by_uid.get, self._yielding))
        nodes.add_free({*chosen.victims_on, *chosen.members_on, *(each.row for each in nominated)})
        nodes.add_with_room(group, cluster)
        while pods and shortfall.wants(group.role):
            if (candidate := (yield from self._cheapest(pods[-1], group, nodes, shortfall.missing))) is None:
                return
            chosen.add_member(Member(pods.pop(), group, candidate.row))
            self._evictions_on[candidate.row] += bool(candidate.victims)
            shortfall.count(group.role)
            emptier = chosen.add_victims(candidate.victims)
            self.last_widened = candidate.victims if len(emptier) > 1 else self.last_widened
            nodes.add_free(emptier | {candidate.row})

    def _cheapest(self, pod: Pod, group: LikeMembers, nodes: "_Nodes", missing: int) -> Sliced[Candidate | None]:
        """A node's cost may have risen since it was last looked at, so the cheapest is looked at again."""
        yield from prepare(pod, group.profile, self._cluster)
        if self.chosen.spans_nodes:
            yield self.chosen.work_for(NO_ROW) + nodes.work_to_refuse
            nodes.refuse(self._refused_for_other_nodes_pods(pod, group))
        may_find_more = True
        while True:
            best = nodes.cheapest()
            if may_find_more and (best is None or (best[0] and not nodes.searched)):
                may_find_more = yield from self._find_more(pod, group, nodes, max(2 * missing, FEWEST_CANDIDATES))
            elif best is None:
                if not (may_find_more := nodes.admit_the_refused()):
                    return None
            else:
                expected, row = nodes.pop()
                if (candidate := (yield from self._candidate(pod, group, row))) is None:
                    nodes.keep_if_refused(row, expected)
                elif candidate.cost > expected:
                    nodes.add(row, candidate.cost)
                else:
                    return candidate

    def _refused_for_other_nodes_pods(self, pod: Pod, group: LikeMembers) -> Mask:
        """The nodes that a spread or an affinity rules out for this member, though perhaps not for the next."""
        cluster = self._cluster
        with self.chosen.seen_from(NO_ROW):
            return refused_by_spanning_rules(run_filters(pod, group.profile, cluster, NodeInfos(cluster))[0], cluster)

    def _find_more(self, pod: Pod, group: LikeMembers, nodes: "_Nodes", enough: int) -> Sliced[bool]:
        """Adds more nodes, at what they would cost the first member. Returns whether there were any."""
        cluster, profile, reviewer = self._cluster, group.profile, self._reviewer
        if self.chosen.spans_nodes:  # What those rules say of the first member does not hold for later ones.
            profile = replace(profile, filters=[plugin for plugin in profile.filters if not plugin.spans_nodes])
            reviewer = reviewer.under(profile)
        yield from prepare(pod, profile, cluster)
        search = VictimSearch(judge(pod, profile, cluster), profile, reviewer, self._history)
        found = yield from search.among(fitted(nodes.unsearched, cluster)).candidates(enough)
        for candidate in found:
            nodes.add(candidate.row, candidate.cost)
        nodes.searched = True
        nodes.add_with_room(group, cluster)  # Pods may have ended during the search.
        return bool(found)

    def _candidate(self, pod: Pod, group: LikeMembers, row: int) -> Sliced[Candidate | None]:
        """The further victims that the member needs on one node."""
        cluster, chosen = self._cluster, self.chosen
        yield (work := chosen.work_for(row))
        with chosen.seen_from(row):
            infos = NodeInfos(cluster, pod)
            if run_filters(pod, group.profile, cluster, infos, cluster.nodes.at_rows([row]))[1][row]:
                return Candidate(row, [], {})
        within = partial(chosen.seen_from, row)
        found, _ = yield from self._reviewer.dry_run(pod, infos.measures, [row], chosen.victims, within)
        yield 4 * work + len(chosen.victims)
        return found[0] if found else None

    def _drop_needless_victims(self) -> Sliced[None]:
        """A large victim that was chosen for a later member may have room for an earlier one as well."""
        chosen = self.chosen
        for row in [row for row, count in self._evictions_on.items() if count > 1]:
            for victim in sorted(chosen.victims_on[row], key=importance):
                yield CYCLE_WORK * len(chosen.members_on[row]) + len(chosen.victims)
                chosen.victims_on[row].remove(victim)
                rest = [pod for pod in chosen.victims if pod is not victim]
                if chosen.members_fit(row) and len(self._reviewer.review(rest) or ()) == len(rest):
                    chosen.victims = rest
                else:
                    chosen.victims_on[row].append(victim)


class _Nodes:
    """The nodes that members of one shape might take, with what each cost when it was last looked at."""

    def __init__(self, allowed: Mask) -> None:
        self._allowed, self._unsearched = allowed, allowed.copy()
        self._heap: list[tuple[RoomCost, int]] = []
        self._had_room: set[int] = set()
        self._refused = self._skipped = np.zeros_like(allowed)
        self._for_later: list[tuple[RoomCost, int]] = []  # Refused for this member, and back on the heap for the next.
        self.searched = False

    @property
    def unsearched(self) -> Mask:
        return self._unsearched & ~self._skipped

    @property
    def work_to_refuse(self) -> int:
        return 2 * len(self._for_later)

    def add(self, row: int, cost: RoomCost) -> None:
        if row < len(self._allowed) and self._allowed[row]:
            self._unsearched[row] = False
            heapq.heappush(self._heap, (cost, row))

    def add_free(self, rows: Iterable[int]) -> None:
        for row in rows:
            self.add(row, ())

    def add_with_room(self, group: LikeMembers, cluster: Cluster) -> None:
        rows = set((fitted(self._allowed, cluster) & (group.slots(cluster) > 0)).nonzero()[0].tolist())
        self.add_free(rows - self._had_room)
        self._had_room |= rows

    def cheapest(self) -> tuple[RoomCost, int] | None:
        while self._heap and self._skipped[self._heap[0][1]]:
            self._for_later.append(self.pop())
        return self._heap[0] if self._heap else None

    def pop(self) -> tuple[RoomCost, int]:
        return heapq.heappop(self._heap)

    def refuse(self, nodes: Mask) -> None:
        """These are skipped for the next member while there are others."""
        self._refused = self._skipped = nodes[: len(self._allowed)]
        self._put_back()

    def admit_the_refused(self) -> bool:
        """An eviction may satisfy the rule that refuses them. Returns False if none was being skipped."""
        if not self._skipped.any():
            return False
        self._skipped = np.zeros_like(self._allowed)
        self._put_back()
        return True

    def keep_if_refused(self, row: int, cost: RoomCost) -> None:
        if self._refused[row]:
            self._for_later.append((cost, row))

    def _put_back(self) -> None:
        while self._for_later:
            heapq.heappush(self._heap, self._for_later.pop())


def _spans_nodes(group: LikeMembers, cluster: Cluster) -> bool:
    """Whether the members have a hard rule for which the members on other nodes matter."""
    pod = group.pods[0]
    affinities = filter(None, (pod.spec.affinity.pod_affinity, pod.spec.affinity.pod_anti_affinity))
    terms = (term for affinity in affinities for term in affinity.required)
    spreads = (spread.rule for plugin in group.profile.filters for spread in plugin.spread_of(pod, cluster))
    is_spread = any(rule.when_unsatisfiable == "DoNotSchedule" for rule in spreads)
    return is_spread or any(term.topology_key != HOSTNAME for term in terms)
