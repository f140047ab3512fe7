"""Reads a decision's evidence: which nodes failed which rules, and how the others ranked."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.engine.reporting.evidence import Evidence, NodeReason, RankedNode, Roster, unpack_nodes
from scheduler_core.engine.reporting.gathering import add_numbers, gather, misses_of
from scheduler_core.engine.scheduling.verdict import Verdict


class NodeVerdict(NamedTuple):
    name: str
    failed: list[NodeReason]  # With details only for the nearest misses.


class NodeGroup(NamedTuple):
    """Nodes that fail exactly the same rules, nearest first."""

    failed: list[NodeReason]  # The details are the first node's.
    nodes: list[str]


class Margin(NamedTuple):
    plugin: str
    points: int


class Comparison(NamedTuple):
    """Why `winner` was taken and not `other`."""

    winner: RankedNode
    other: RankedNode
    rank: int
    gains: list[Margin]
    losses: list[Margin]

    @property
    def lead(self) -> int:
        return self.winner.total - self.other.total


@dataclass
class Explanation:
    evidence: Evidence
    roster: Roster

    @classmethod
    def of(cls, verdict: Verdict, thorough: bool = False) -> "Explanation":
        """From the evidence that a decision would keep. With `thorough`, that has the details of every node."""
        nodes = verdict.cluster.nodes
        evidence = gather(verdict, nodes.count) if thorough else gather(verdict)
        if thorough and verdict.failed:
            evidence.misses = evidence.misses or misses_of(verdict, nodes.count)
            add_numbers(verdict, evidence.refusals, nodes.present)
        return cls(evidence, nodes.roster)

    @cached_property
    def present(self) -> Mask:
        return np.array([bool(name) for name in self.roster], bool)

    @cached_property
    def meant_for(self) -> Mask:
        """The nodes that the pod selects and could use, whether or not they admit it."""
        narrowed = self.evidence.narrowed
        return unpack_nodes(narrowed.meant_for, self.roster) if narrowed and narrowed.steps else self.present

    @cached_property
    def plugins(self) -> list[str]:
        """The plugins that refused some node."""
        return list(dict.fromkeys(refusal.plugin for refusal in self.evidence.refusals))

    @cached_property
    def ranking(self) -> list[RankedNode]:
        return self.evidence.ranking.nodes(self.roster) if self.evidence.ranking else []

    @cached_property
    def node_groups(self) -> list[NodeGroup]:
        """Every node once: those that fit, then the nearest misses, then by how many rules they fail."""
        first = [node.node for node in self.ranking] + list(self._misses)
        nearness = {name: place for place, name in enumerate(first)}
        alike: dict[bytes, list[str]] = {}
        for name, row in sorted(self.rows.items(), key=lambda item: (nearness.get(item[0], len(first)), item[0])):
            alike.setdefault(self._refused[row].tobytes(), []).append(name)
        node_groups = [NodeGroup(self._failed(names[0]), names) for names in alike.values()]
        return sorted(
            node_groups,
            key=lambda group: (nearness.get(group.nodes[0], len(first)), len(group.failed), -len(group.nodes)),
        )

    @property
    def runner_up(self) -> Comparison | None:
        return self.compare(self.ranking[1].node) if len(self.ranking) > 1 else None

    def verdict(self, node: str) -> NodeVerdict | None:
        """None for a node that the cluster did not have at the time."""
        return NodeVerdict(node, self._failed(node)) if node in self.rows else None

    def compare(self, node: str) -> Comparison | None:
        """None unless the node is among the best, whose scores are kept."""
        for rank, other in enumerate(self.ranking, 1):
            if other.node == node:
                winner = self.ranking[0]
                pairs = zip(winner.scores, other.scores, strict=True)
                margins = [(ours.plugin, ours.weighted - theirs.weighted) for ours, theirs in pairs]
                margins.sort(key=lambda margin: -abs(margin[1]))
                gains = [Margin(plugin, points) for plugin, points in margins if points > 0]
                losses = [Margin(plugin, -points) for plugin, points in margins if points < 0]
                return Comparison(winner, other, rank, gains, losses)
        return None

    def _failed(self, node: str) -> list[NodeReason]:
        if node in self._misses:
            return self._misses[node]
        refusals = zip(self.evidence.refusals, self._refused[self.rows[node]], strict=True)
        return [NodeReason(refusal.plugin, refusal.reason) for refusal, refused in refusals if refused]

    @cached_property
    def rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.roster) if name}

    @cached_property
    def _misses(self) -> dict[str, list[NodeReason]]:
        return {miss.node: miss.failed for miss in self.evidence.misses}

    @cached_property
    def _refused(self) -> Mask:
        """A table with a row for each node and a column for each reason, true where the reason applies."""
        table = np.zeros((len(self.roster), len(self.evidence.refusals)), bool)
        for column, refusal in enumerate(self.evidence.refusals):
            table[:, column] = refusal.nodes(self.roster)
        return table
