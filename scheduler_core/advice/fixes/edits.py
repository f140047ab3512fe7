"""Edits: the single changes to a pod or a node. A plan is a tuple of them, and becomes a fix once it works."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum

from scheduler_core.objects.node import Node
from scheduler_core.objects.pod_parts import PodSpec


class Cost(IntEnum):
    """How disruptive each kind of edit is. Fixes are ranked by the sum."""

    ROLLOUT = 1
    NEW_NODE_DETAIL = 5
    TYPO = 10
    UNCORDON = 20
    LOWER_REQUEST = 20  # Plus the percentage that is cut.
    TOLERATE = 40
    RAISE_SKEW = 45
    ADD_LABEL = 50
    SOFTEN = 60
    OTHER_VALUE = 65
    CHANGE_LABEL = 75
    DROP_SELECTOR = 80
    UNTAINT = 85
    ADD_NODE = 105
    # These can stop a workload from doing its job, so they rank after any sum of the others.
    OTHER_ARCHITECTURE = 1000
    HOST_PORT = 2000


@dataclass(frozen=True, kw_only=True)
class Edit:
    slot: Hashable  # Identifies the setting that it changes. A plan has at most one edit for each.
    cost: int
    summary: str
    gives_up: str = ""


@dataclass(frozen=True, kw_only=True)
class PodEdit(Edit):
    apply: Callable[[PodSpec], PodSpec] = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class ReplicaEdit(Edit):
    """An edit that a rollout must also bring to a running replica, whose anti-affinity keeps the pod away."""

    uid: str
    apply: Callable[[PodSpec], PodSpec] = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class NodeEdit(Edit):
    node: str
    apply: Callable[[Node], Node] = field(compare=False)
    kubectl: tuple[str, ...] = ()  # The verb and its operands.
    detail: str = ""  # How it reads on a node that is yet to be added: "with 8 cpu".


@dataclass(frozen=True, kw_only=True)
class NewNode(Edit):
    node: str
    model: str


Edits = tuple[Edit, ...]


def cost_of(plan: Edits) -> int:
    new = {edit.node for edit in plan if isinstance(edit, NewNode)}
    return sum(Cost.NEW_NODE_DETAIL if isinstance(edit, NodeEdit) and edit.node in new else edit.cost for edit in plan)


def extended(plan: Edits, more: Edits) -> Edits:
    return tuple({edit.slot: edit for edit in (*plan, *more)}.values())


def idea_of(plan: Edits) -> frozenset[Hashable]:
    """The settings that a plan changes. Plans that differ only in the node, or in a new node's details, are equal."""
    details = (NodeEdit, ReplicaEdit) if any(isinstance(edit, NewNode) for edit in plan) else ReplicaEdit
    return frozenset(edit.slot for edit in plan if not isinstance(edit, details))
