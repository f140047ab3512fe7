"""The parts of which a fix is made."""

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
    HOST_PORT = 35
    TOLERATE = 40
    RAISE_SKEW = 45
    ADD_LABEL = 50
    SOFTEN = 60
    OTHER_VALUE = 65
    CHANGE_LABEL = 75
    DROP_SELECTOR = 80
    UNTAINT = 85
    ADD_NODE = 105


@dataclass(frozen=True, kw_only=True)
class Edit:
    slot: Hashable  # What it sets. A fix has at most one edit for each slot.
    cost: int
    summary: str
    gives_up: str = ""


@dataclass(frozen=True, kw_only=True)
class PodEdit(Edit):
    apply: Callable[[PodSpec], PodSpec] = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class ReplicaEdit(Edit):
    """The pod's own edit, as a rollout would bring it to a running replica whose old rule keeps the pod away."""

    uid: str
    apply: Callable[[PodSpec], PodSpec] = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class NodeEdit(Edit):
    node: str
    apply: Callable[[Node], Node] = field(compare=False)
    kubectl: tuple[str, ...] = ()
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
    """What is the same in all variations of a plan, whichever node they change and however they tailor a new one."""
    details = (NodeEdit, ReplicaEdit) if any(isinstance(edit, NewNode) for edit in plan) else ReplicaEdit
    return frozenset(edit.slot for edit in plan if not isinstance(edit, details))
