"""Edits: the single changes to a pod or a node. A plan is a tuple of them, and becomes a fix once it works."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.devices import ResourceClaim, ResourceClaimTemplate
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec

FULL_WEIGHT = 100  # The weight of the preference that takes a required rule's place.


class Cost(IntEnum):
    """What each kind of edit costs the user. Fixes are ranked by the sum."""

    RESTART = 1  # For each running pod that is replaced or moved.
    NEW_NODE_DETAIL = 5
    TYPO = 10
    ROLLOUT_STRATEGY = 11
    UNCORDON = 12
    MOVE = 13
    DOWNTIME = 19  # A rollout that stops every old pod before a new one is ready.
    LOWER_REQUEST = 20  # Plus the percentage that is cut, which counts twice if it is more than half.
    RAISE_REQUEST = 25
    RAISE_QUOTA = 30
    TOLERATE = 40
    RAISE_SKEW = 45
    ADD_LABEL = 50
    SOFTEN = 60
    OTHER_VALUE = 65
    CHANGE_LABEL = 75
    DROP_SELECTOR = 80
    UNTAINT = 85
    ADD_NODE = 105
    OUTAGE = 250  # A workload that serves now stops altogether, for the sake of the pods that it lacks.
    # These can stop a workload from doing its job, so they rank after any sum of the others.
    FEWER_DEVICES = 500
    OTHER_ARCHITECTURE = 1000
    HOST_PORT = 2000


class Degrees(NamedTuple):
    """Stronger versions of an edit, for when it makes room for one pod and the workload has more."""

    levels: Callable[[], Sequence[int]]  # From the mildest to the strongest.
    edit_at: Callable[[int], "Edit | None"]


@dataclass(frozen=True, kw_only=True)
class Edit:
    slot: Hashable  # Identifies the setting that it changes. A plan has at most one for each object.
    cost: int
    summary: str
    gives_up: str = ""
    degrees: Degrees | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class PodEdit(Edit):
    apply: Callable[[PodSpec], PodSpec] = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class ClaimEdit(PodEdit):
    """Has one of the pod's `resourceClaims` name a changed copy, since no claim's or template's spec can change."""

    alias: str
    source: ResourceClaim | ResourceClaimTemplate = field(compare=False)
    copy: ResourceClaim | ResourceClaimTemplate = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class ReplicaEdit(Edit):
    """Says that a running replica keeps the pod out until a rollout has brought one of the pod's edits to it too."""

    uid: str
    follows: Hashable  # The slot of that edit.


@dataclass(frozen=True, kw_only=True)
class NodeEdit(Edit):
    node: str
    apply: Callable[[Node], Node] = field(compare=False)
    kubectl: tuple[str, ...] = ()  # The verb and its operands.
    detail: str = ""  # How it reads on a node that is yet to be added: "with 8 cpu".


@dataclass(frozen=True, kw_only=True)
class NewNode(Edit):
    node: str
    model: str  # The node to copy. It is empty for a plain worker.
    count: int = 1


Edits = tuple[Edit, ...]
Choice = list[Edits]  # Any one of these may clear an obstacle. It is empty if nothing may be advised.


@dataclass(frozen=True)
class RefusingNode:
    """One node that refuses a pod, and what a plugin needs to know to propose edits."""

    pod: Pod
    cluster: Cluster
    row: int
    is_new: bool  # Whether the node is yet to be added, so that its size and labels can still be chosen.
    replicas: Sequence[Pod] = ()  # The running pods of the same workload.
    replicas_make_way: bool = False  # Whether they can be replaced before this pod has a node.
    workload_size: int = 1
    can_change: Callable[[str], bool] = lambda container: True  # Not so for a container that a webhook adds.

    @property
    def node(self) -> Node:
        return self.cluster.nodes[self.row]


def also_in(replica: Pod, edit: PodEdit) -> ReplicaEdit:
    return ReplicaEdit(slot=(replica.uid, edit.slot), cost=0, summary="", uid=replica.uid, follows=edit.slot)


def cost_of(plan: Edits) -> int:
    new = {edit.node for edit in plan if isinstance(edit, NewNode)}
    return sum(Cost.NEW_NODE_DETAIL if isinstance(edit, NodeEdit) and edit.node in new else edit.cost for edit in plan)


def extended(plan: Edits, more: Edits) -> Edits:
    """An edit in `more` takes the place of one that changes the same setting of the same object."""
    edits = {(edit.slot, edit.node if isinstance(edit, NodeEdit) else ""): edit for edit in (*plan, *more)}
    return tuple(edits.values())


def idea_of(plan: Edits) -> frozenset[Hashable]:
    """The settings that a plan changes. Plans that differ only in the node, or in a new node's details, are equal."""
    details = (NodeEdit, ReplicaEdit) if any(isinstance(edit, NewNode) for edit in plan) else ReplicaEdit
    return frozenset(edit.slot for edit in plan if not isinstance(edit, details))
