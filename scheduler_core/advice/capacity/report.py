"""The answer. Its fields are those of `berth capacity --output json`. Amounts are thousandths of a core, or units."""

import msgspec

from scheduler_core.advice.what_if.forecast import MissingKind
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
