"""Moves that restore each workload's spread and let waiting pods in.

A pod's node is cordoned while it moves, and the scheduler chooses where it goes. The moves are planned in a
transaction, and then made in the simulation, so that the forecast shows what comes of them.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from scheduler_core.advice.moving import Move, Mover
from scheduler_core.advice.what_if.changes import Changes
from scheduler_core.advice.what_if.forecast import PodMove
from scheduler_core.advice.what_if.tracking import PodTracker
from scheduler_core.advice.words import some
from scheduler_core.cluster.arrays import Column, Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.groups import live_pods
from scheduler_core.cluster.selector_index import SelectorIndex, selector_labels
from scheduler_core.cluster.signature import pod_signature
from scheduler_core.cluster.spread import SOFT, CompiledConstraint
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Topic
from scheduler_core.objects.affinity import SpreadConstraint
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector, compile_selector
from scheduler_core.objects.workloads import controller_of, is_daemon, workload_of
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.pace import Pace
from scheduler_core.simulation.simulation import Simulation


@dataclass(eq=False)
class SpreadGoal:
    """One spread that a workload asks for. Its domains are those that hold one of its pods, or could take one."""

    sample: Pod
    peers: Selector
    key: str
    max_skew: int
    eligible: Mask  # The nodes whose pods count.
    domains: Mask  # By the code of the label's value.

    def by_domain(self, cluster: Cluster) -> Column:
        return cluster.nodes.label(self.key).sum_by_value(cluster.placed.pod_counts.count(self.peers) * self.eligible)

    def excess(self, cluster: Cluster) -> int:
        """How far the skew is above what the workload allows."""
        counts = self.by_domain(cluster)[self.domains]
        return max(int(counts.max() - counts.min()) - self.max_skew, 0)

    def unevenness(self, cluster: Cluster) -> int:
        """Unlike the skew, it falls with each useful move even where several domains are fullest or emptiest."""
        return int(np.square(self.by_domain(cluster)).sum())

    def __str__(self) -> str:
        return f"{workload_of(self.sample)} over {self.key}"


class MovePlanner:
    def __init__(self, cluster: Cluster, policy: Policy, pace: Pace) -> None:
        self._cluster, self._policy, self._pace = cluster, policy, pace
        self._mover = Mover(cluster, policy, pace)
        self._goals = list(self._find_goals())
        self._goals_by_peers: SelectorIndex[SpreadGoal] = SelectorIndex()
        for goal in self._goals:
            self._goals_by_peers.add(goal, goal.peers)
        self._waiting: list[Pod] = []
        self.still_uneven: list[SpreadGoal] = []

    def plan(self) -> list[tuple[Move, str]]:
        """Each move with its purpose. The cluster is left as it was."""
        with self._cluster.transaction():
            self._waiting = self._mover.place_waiting()
            spreading = []
            for done, goal in enumerate(self._goals):
                while goal.excess(self._cluster) and (move := self._spread_once(goal, done / len(self._goals))):
                    spreading.append((move, f"Spreads {goal}."))
                    self._waiting = self._mover.place_waiting(self._waiting)
            making_room = list(self._let_waiting_pods_in())
            needed = [each for each in reversed(spreading) if not self._put_back_if_needless(each[0])]
            self.still_uneven = [goal for goal in self._goals if goal.excess(self._cluster)]
        return [*reversed(needed), *making_room]

    def _find_goals(self) -> Iterator[SpreadGoal]:
        cluster, seen = self._cluster, set()
        samples = {controller_of(pod): pod for pod, _ in cluster.placed.by_uid.values() if not is_daemon(pod)}
        for done, owner in enumerate(sorted(filter(None, samples))):
            self._pace("Counting each workload's pods", done / len(samples))
            pod = samples[owner]
            open_nodes: Mask | None = None
            for constraint in self._constraints_of(pod):
                peers, key = live_pods(pod.namespace, constraint.selector), constraint.rule.topology_key
                if (peers, key) in seen or not constraint.selector.requirements:
                    continue
                seen.add((peers, key))
                if open_nodes is None:
                    open_nodes = self._nodes_open_to(pod.placed_on(""))
                topology = cluster.nodes.label(key)
                eligible = constraint.eligible(pod, cluster.nodes, topology.given & cluster.nodes.present)
                usable = eligible & (open_nodes | (cluster.placed.pod_counts.count(peers) > 0))
                if usable.any():
                    domains = topology.sum_by_value(usable.astype(np.int64)) > 0
                    yield SpreadGoal(pod, peers, key, constraint.rule.max_skew, eligible, domains)

    def _constraints_of(self, pod: Pod) -> Iterator[CompiledConstraint]:
        """Anti-affinity to its own kind counts as a maxSkew of 1, and goes before the profile's default constraints."""
        apart = pod.spec.affinity.pod_anti_affinity
        for term in (*apart.required, *(each.pod_affinity_term for each in apart.preferred)) if apart else ():
            if (selector := compile_selector(term.label_selector)).matches(pod.labels):
                rule = SpreadConstraint(max_skew=1, topology_key=term.topology_key, when_unsatisfiable=SOFT)
                yield CompiledConstraint(rule, selector)
        for plugin in self._policy.profile_for(pod).plugins.values():
            if isinstance(plugin, Filter):
                yield from plugin.spread_of(pod, self._cluster)

    def _nodes_open_to(self, pod: Pod) -> Mask:
        nodes = self._cluster.nodes.present
        for failure in self._failures_beside_spread(pod, nodes):
            nodes = nodes & ~failure.nodes
        return nodes

    def _failures_beside_spread(self, pod: Pod, among: Mask) -> list[FailedFilter]:
        failed, _ = run_filters(pod, self._policy.profile_for(pod), self._cluster, among=among)
        # A claim ties one pod to its zone, and says nothing of the workload's other pods.
        return [
            failure
            for failure in failed
            if not failure.plugin.spread_of(pod, self._cluster) and failure.plugin.topic is not Topic.IN_REACH
        ]

    def _spread_once(self, goal: SpreadGoal, done: float) -> Move | None:
        cluster = self._cluster
        counts, codes = goal.by_domain(cluster), cluster.nodes.label(goal.key).codes
        before, emptiest = goal.unevenness(cluster), counts[goal.domains].min()
        on_node = cluster.placed.pod_counts.count(goal.peers)
        crowded = [
            (pod, row)
            for pod, row in cluster.placed.pod_counts.select(goal.peers)
            if goal.eligible[row] and counts[codes[row]] > emptiest + 1
        ]
        tried: set[Hashable] = set()
        for pod, row in sorted(crowded, key=lambda one: (-counts[codes[one[1]]], -on_node[one[1]], one[0].key)):
            if pod.uid in cluster.reserved or not self._mover.may_move(pod):  # No pod moves twice.
                continue
            if (alike := (pod_signature(pod, cluster), codes[row])) in tried:
                continue
            tried.add(alike)
            self._pace("Restoring spreads", done)
            with cluster.transaction() as transaction:
                excesses = self._excesses_for(pod)
                move = self._mover.move(pod, ~cluster.nodes.at_rows([row]))
                if move and goal.unevenness(cluster) < before and self._none_grew(excesses):
                    transaction.keep()
                    return move
        return None

    def _let_waiting_pods_in(self) -> Iterator[tuple[Move, str]]:
        cluster, hopeless = self._cluster, set()
        for pod in self._waiting:
            if pod.uid in cluster.reserved or (signature := pod_signature(pod, cluster)) in hopeless:
                continue
            if self._mover.place(pod):  # The moves for an earlier pod made room for this one too.
                continue
            if moves := self._mover.make_room(pod, self._keeps_spreads, staying=set(cluster.reserved)):
                yield from ((move, f"Makes room for {pod.key}.") for move in moves)
            else:
                hopeless.add(signature)

    def _keeps_spreads(self, move: Move) -> bool:
        """For a move that has just been made."""
        with self._cluster.transaction():
            self._put_back(move)
            before = self._excesses_for(move.pod)
        return self._none_grew(before)

    def _put_back_if_needless(self, move: Move) -> bool:
        """A move is needless if every spread is as good without it, and no other pod has taken its room."""
        cluster = self._cluster
        if cluster.claim_reservations.of(move.pod.uid):  # Another pod may have been given the devices that it had.
            return False
        excesses, origin = self._excesses_for(move.pod), cluster.nodes.named({move.from_node})
        with cluster.transaction() as transaction:
            cluster.remove(move.pod)
            taken = any(failure.plugin.counts_pods for failure in self._failures_beside_spread(move.pod, origin))
            self._put_back(move)
            if not taken and self._none_grew(excesses):
                transaction.keep()
        return transaction.kept

    def _put_back(self, move: Move) -> None:
        self._cluster.remove(move.pod)
        self._cluster.apply(move.pod)

    def _excesses_for(self, pod: Pod) -> dict[SpreadGoal, int]:
        return {goal: goal.excess(self._cluster) for goal in self._goals_by_peers.matching(selector_labels(pod))}

    def _none_grew(self, excesses: dict[SpreadGoal, int]) -> bool:
        return all(goal.excess(self._cluster) <= before for goal, before in excesses.items())


def rebalance(simulation: Simulation, changes: Changes, tracker: PodTracker) -> list[PodMove]:
    planner = MovePlanner(simulation.cluster, simulation.scheduler.policy, simulation.pace)
    planned, world = planner.plan(), simulation.world
    made: list[tuple[Move, str]] = []
    for name, moves in groupby(planned, key=lambda each: each[0].from_node):
        node = world.get(Node, name)
        assert node
        for move, purpose in moves:
            drain = changes.drain([node], only=[move.pod])
            simulation.settle("Moving pods", done=len(made) / len(planned))
            drain.stop()
            made.append((move, purpose))
        world.put(node)
        simulation.settle("Moving pods", done=len(made) / len(planned))
    if planner.still_uneven:
        changes.notes.append(f"No move that Berth may advise evens out {some(list(map(str, planner.still_uneven)))}.")
    nodes = {(one.pod.namespace, one.name): simulation.node_of(one.pod) for one in tracker.needing_nodes.values()}
    return [
        PodMove(
            namespace=move.pod.namespace,
            name=move.pod.name,
            workload=str(simulation.controllers.top_owner_of(move.pod)),
            from_node=move.from_node,
            node=nodes.get((move.pod.namespace, move.pod.name), ""),
            message=purpose,
        )
        for move, purpose in made
    ]
