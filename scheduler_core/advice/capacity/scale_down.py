"""Finds nodes that could all go: cordoned together and drained in turn, they leave no pod without a node."""

from collections.abc import Sequence
from math import inf

import numpy as np

from scheduler_core.advice.moving import Move, Mover
from scheduler_core.cluster.arrays import Mask, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.managed import is_control_plane
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import CPU, MEMORY
from scheduler_core.objects.storage import PersistentVolume
from scheduler_core.objects.workloads import is_daemon
from scheduler_core.simulation.pace import Pace

# A quick search tries so many moves, each of which takes a scheduling cycle. A large cluster has spent much of that
# time on loading its pods.
MOST_MOVES, FEWEST_MOVES, PODS_LOADED_IN_A_MOVE = 3_000, 1_000, 25
FULLEST = 0.9  # The first guess leaves a pool no fuller than this, since pods never pack perfectly.


class ScaleDown:
    """Tries the emptiest nodes first. The cluster is left as it was."""

    def __init__(self, mover: Mover, pools: Sequence[Rows], schedulable: Mask, pace: Pace, try_all: bool) -> None:
        self._mover, self._cluster, self._pace = mover, mover.cluster, pace
        self._pools, self._schedulable = pools, schedulable
        quick = max(MOST_MOVES - len(self._cluster.pods) // PODS_LOADED_IN_A_MOVE, FEWEST_MOVES)
        self._moves_left = inf if try_all else quick
        self._hosts_with_data = _hosts_with_data(self._cluster)
        self.could_go: list[int] = []  # Rows, in the order of their drains.
        self.needed: dict[int, str] = {}  # Why each row's node must stay.
        self.moves: dict[int, list[Move]] = {}  # Those of each row's latest drain that went through.

    def search(self) -> None:
        order = self._emptiest_first()
        guessed = self._guess(order)
        with self._cluster.transaction():
            found = self._drain_together(guessed)
            self._drain_more(found, [row for row in order if row not in guessed])
        # The scheduler's choices depend on which nodes are cordoned, so they hold only for a set that was tried whole.
        tried = list(guessed)
        while found != tried:
            with self._cluster.transaction():
                tried, found = found, self._drain_together(dict.fromkeys(found))
        self.could_go = found

    def _emptiest_first(self) -> list[int]:
        usage, rows = self._cluster.usage, self._cluster.nodes.present.nonzero()[0]
        shares = [usage.requested(name)[rows] / np.maximum(usage.allocatable(name)[rows], 1) for name in (CPU, MEMORY)]
        order: list[int] = rows[np.lexsort((np.maximum(*shares), self._schedulable[rows]))].tolist()
        return order

    def _guess(self, order: list[int]) -> dict[int, None]:
        """The nodes that the totals of their pools can spare. Cordoning them at once saves moving pods twice."""
        usage = self._cluster.usage
        spare_by_row: dict[int, dict[str, float]] = {}
        guessed: dict[int, None] = {}
        for rows in self._pools:
            usable = rows[self._schedulable[rows]]
            spare = {
                name: FULLEST * usage.allocatable(name)[usable].sum(dtype=float)
                - usage.requested(name)[rows].sum(dtype=float)
                for name in self._cluster.nodes[rows[0]].status.allocatable
            }
            spare_by_row |= dict.fromkeys(rows.tolist(), spare)
        moves = 0
        for row in order:
            if moves >= self._moves_left:
                break
            spare = spare_by_row[row]
            lost = {name: FULLEST * usage.allocatable(name).item(row) * self._schedulable[row] for name in spare}
            if all(lost[name] <= spare[name] for name in spare) and not self._is_pinned(row):
                spare.update({name: spare[name] - lost[name] for name in spare})
                guessed[row] = None
                moves += len(self._pods_to_move(row))
        return guessed

    def _drain_together(self, rows: dict[int, None]) -> list[int]:
        """Returns the nodes that were emptied. Each of the others is uncordoned as soon as its drain fails."""
        remaining, drained = ~self._cluster.nodes.at_rows(list(rows)), []
        for done, row in enumerate(rows):
            self._pace("Draining the emptiest nodes", done / len(rows))
            if self._drain(row, remaining):
                drained.append(row)
            else:
                remaining[row] = True
        return drained

    def _drain_more(self, drained: list[int], rows: list[int]) -> None:
        remaining = ~self._cluster.nodes.at_rows(drained)
        for done, row in enumerate(rows):
            if self._moves_left <= 0:
                return
            self._pace("Draining other nodes", done / len(rows))
            remaining[row] = False
            if not self._is_pinned(row) and self._drain(row, remaining):
                drained.append(row)
            else:
                remaining[row] = True

    def _drain(self, row: int, remaining: Mask) -> bool:
        moves = []
        with self._cluster.transaction() as transaction:
            for pod in self._pods_to_move(row):
                self._moves_left -= 1
                if not (move := self._mover.move(pod, remaining)):
                    others = np.count_nonzero(~remaining) > 1
                    self.needed[row] = f"{pod.key} would fit on no {'node that stays' if others else 'other node'}."
                    return False
                moves.append(move)
            transaction.keep()
        self.moves[row] = moves
        return True

    def _pods_to_move(self, row: int) -> list[Pod]:
        pods = self._cluster.placed.by_row[row].values()
        return sorted((pod for pod in pods if not (is_daemon(pod) or pod.deleting)), key=lambda pod: pod.key)

    def _is_pinned(self, row: int) -> bool:
        if why := self._why_pinned(row):
            self.needed[row] = why
        return bool(why)

    def _why_pinned(self, row: int) -> str:
        node = self._cluster.nodes[row]
        annotations = node.metadata.annotations
        if is_control_plane(node):
            return "It is part of the control plane."
        if "true" in (annotations.do_not_disrupt, annotations.scale_down_disabled):
            return "An annotation asks autoscalers to keep it."
        if volume := self._hosts_with_data.get(node.labels.get(HOSTNAME, node.name)):
            return f"It holds the local volume {volume}."
        reasons = ((pod, self._mover.why_pinned(pod)) for pod in self._pods_to_move(row))
        return next((f"{pod.key} {why}." for pod, why in reasons if why), "")


def _hosts_with_data(cluster: Cluster) -> dict[str, str]:
    """A claimed volume that only one host reaches. Its pod may not be running now, and would find its data gone."""
    return {
        requirement.values[0]: volume.name
        for volume in cluster.store[PersistentVolume].values()
        if volume.spec.claim_ref and (required := volume.required_nodes) and len(required.node_selector_terms) == 1
        for requirement in required.node_selector_terms[0].match_expressions
        if (requirement.key, requirement.operator, len(requirement.values)) == (HOSTNAME, "In", 1)
    }
