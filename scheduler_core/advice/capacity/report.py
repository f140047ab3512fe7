"""The answer. Its fields are those of `berth capacity --output json`. Amounts are thousandths of a core, or units."""

import msgspec

from scheduler_core.advice.what_if.forecast import MissingKind
from scheduler_core.advice.words import counted
from scheduler_core.objects.quantity import Amounts


class ResourceUse(msgspec.Struct):
    allocatable: int
    requested: int
    free: int  # A node whose pods request more than it has counts as having none.
    stranded: int  # The part of `free` that is on nodes where the pool's typical pod does not fit.
    most_on_a_node: int  # The most that is free on one node that takes pods.


class LargestPod(msgspec.Struct):
    node: str
    requests: Amounts


class NeededNode(msgspec.Struct):
    name: str
    message: str


class DrainedPod(msgspec.Struct):
    namespace: str
    name: str
    from_node: str
    node: str  # Where the scheduler would put its replacement.


class Pool(msgspec.Struct, kw_only=True):
    label: str  # Empty, like `name`, for the nodes that have no label to tell their pool.
    name: str
    nodes: int
    unschedulable: int  # Of the nodes, those that are cordoned, not ready or being removed.
    resources: dict[str, ResourceUse]
    largest_pod: LargestPod | None
    could_go: list[str] = []
    needed: list[NeededNode] = []
    untried: int = 0  # The nodes that are in neither list, since the search stopped at its limit.

    @property
    def title(self) -> str:
        return f"{self.label}={self.name}" if self.name else self.label or "Nodes in no pool"


class Capacity(msgspec.Struct, kw_only=True):
    pools: list[Pool]
    could_go: list[str]  # Of all pools, in the order in which to drain them.
    notes: list[str]
    incomplete: list[MissingKind]
    moves: list[DrainedPod] = []  # They empty the nodes that could go, in the same order.

    @property
    def untried(self) -> int:
        return sum(pool.untried for pool in self.pools)

    @property
    def headline(self) -> str:
        nodes, going = counted(sum(pool.nodes for pool in self.pools), "node"), len(self.could_go)
        caveat = ", as far as the input shows" if self.incomplete else ""
        if not going:
            return f"Of {nodes}, none {'that was tried ' if self.untried else ''}could go{caveat}."
        at_least = "at least " if self.untried else ""
        return f"Of {nodes}, {at_least}{going:,} could go with every pod finding another{caveat}."
