"""The six states of a node."""

from enum import StrEnum
from typing import NamedTuple

from scheduler_core.objects.node import Node
from scheduler_core.objects.taints import NOT_READY, UNREACHABLE, Taint


class NodeState(StrEnum):
    READY = "Ready"
    CORDONED = "Cordoned"
    NOT_READY = "NotReady"
    UNINITIALIZED = "Uninitialized"
    OUT_OF_SYNC = "OutOfSync"
    GONE = "Gone"


class Health(NamedTuple):
    state: NodeState
    why: str
    since: float


def readiness_taint(node: Node) -> Taint | None:
    """The taint that the node controller will put on an unready node, if it has not yet."""
    ready = node.ready_condition
    if ready is None or not node.status.allocatable or ready.status == "False":
        return NOT_READY
    return None if ready.status == "True" else UNREACHABLE


def diagnose(node: Node | None, shortage: str) -> tuple[NodeState, str]:
    """The gravest state that applies, and why. `shortage` describes what the node's pods overdraw, if anything."""
    if node is None:
        return NodeState.GONE, "The Node is deleted, or has not been seen yet"
    ready = node.ready_condition
    if ready is None or not node.status.allocatable:
        return NodeState.UNINITIALIZED, f"It reports no {'allocatable resources' if ready else 'Ready condition'} yet"
    if ready.status != "True":
        return NodeState.NOT_READY, ": ".join(filter(None, (f"Ready is {ready.status}", ready.message or ready.reason)))
    if shortage:
        return NodeState.OUT_OF_SYNC, shortage
    if node.spec.unschedulable:
        return NodeState.CORDONED, "It is marked unschedulable"
    return NodeState.READY, ""
