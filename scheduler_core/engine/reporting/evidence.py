"""What a decision keeps of its cycle, in a form that is cheap to make and outlives the nodes.

Nodes appear as rows of a *roster*: the cluster's node names by row, with "" for an unused row. Decisions share one
roster until a node comes or goes. These structs are stored, so their fields may be added to but never changed.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Mask

Roster = tuple[str, ...]

KEPT_MISSES = 20
KEPT_SCORES = 100


class NodeReason(msgspec.Struct, frozen=True, gc=False):
    plugin: str
    reason: str
    detail: str = ""


def unpack_nodes(packed: bytes, roster: Roster) -> Mask:
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=len(roster)).astype(bool)


class Shortage(msgspec.Struct, gc=False):
    """How far a set of nodes is from having enough of a resource."""

    resource: str
    needed: int
    nodes: int  # How many are in the set.
    most_free: int
    roomiest: str
    largest: int  # The most that is allocatable on one of them.


class StoredRejection(msgspec.Struct, gc=False, omit_defaults=True):
    """One reason, and every node to which it applies."""

    plugin: str
    reason: str
    count: int
    packed_nodes: bytes
    code: str = ""
    summary: str = ""
    shortages: tuple[Shortage, ...] = ()  # A decision keeps one, for those of its nodes that narrowing left.

    def nodes(self, roster: Roster) -> Mask:
        return unpack_nodes(self.packed_nodes, roster)


class Narrowed(msgspec.Struct, gc=False, omit_defaults=True):
    """Which nodes the pod is meant for, and what stops it there. The lists hold indexes into `Evidence.refusals`."""

    obstacles: list[int]
    steps: list[tuple[str, str]] = []  # A topic, and a resource or "". Without steps, both masks are of every node.
    meant_for: bytes = b""
    left: bytes = b""  # Those of `meant_for` that admit the pod.
    excluding: list[int] = []  # What keeps it off the rest of `meant_for`.


class Miss(msgspec.Struct, gc=False):
    node: str
    failed: list[NodeReason]


class PluginScore(NamedTuple):
    plugin: str
    weight: int
    raw: int
    weighted: int


class RankedNode(NamedTuple):
    node: str
    total: int
    scores: list[PluginScore]


class Ranking(msgspec.Struct):
    """The best nodes, the chosen one first."""

    weights: dict[str, int]
    table: bytes  # Little-endian int32: the rows, then each plugin's raw and normalised scores.

    def nodes(self, roster: Roster) -> list[RankedNode]:
        ranked = []
        for row, *values in np.frombuffer(self.table, "<i4").reshape(1 + 2 * len(self.weights), -1).T.tolist():
            scores = [
                PluginScore(plugin, weight, raw, normalised * weight)
                for (plugin, weight), raw, normalised in zip(
                    self.weights.items(), values[::2], values[1::2], strict=True
                )
            ]
            ranked.append(RankedNode(roster[row], sum(score.weighted for score in scores), scores))
        return ranked[:1] + sorted(ranked[1:], key=lambda node: (-node.total, node.node))


class Victim(msgspec.Struct):
    namespace: str
    name: str
    uid: str
    priority: int
    broken_budgets: list[str] = []


class Preemption(msgspec.Struct):
    node: str
    victims: list[Victim]
    candidates: int
    why: str  # What set this node above the other candidates.


class GangEvidence(msgspec.Struct, omit_defaults=True):
    """Every member's decision has this. Only a gang's first few members also keep the evidence about each node."""

    name: str
    minimum: int
    placed: int  # The members that counted before the attempt.
    fitting: int  # With those that fit beside them.
    summary: str  # Such as "3 of 4 members fit; the fourth needs 8 GPUs and the most free on a node is 6".
    blocked: str = ""  # The first member that did not fit. A refusal's evidence is about that member.
    keeps_room: bool = False
    free_command: str = ""  # Only for a broken gang.


class Evidence(msgspec.Struct, omit_defaults=True):
    nodes: int
    feasible: int
    refusals: list[StoredRejection] = []
    misses: list[Miss] = []  # Nearest first, and only where no node fits.
    ranking: Ranking | None = None
    preemption: Preemption | None = None
    preemption_withheld: str = ""  # Why nobody is evicted where kube-scheduler would evict.
    gang: GangEvidence | None = None
    pod_at_fault: bool = False  # No choice of node could help, as when a claim is missing.
    only_berth_refuses: bool = False  # An autoscaler thinks that the pod fits, and will add no node for it.
    narrowed: Narrowed | None = None  # Where no node fits. Version 0.1 stored none.
