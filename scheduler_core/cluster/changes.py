"""What has changed in a cluster, and the triggers by which a refused pod names the changes that could help it."""

from collections.abc import Callable, Container, Hashable
from enum import StrEnum, auto
from typing import NamedTuple

from scheduler_core.cluster.health import readiness_taint
from scheduler_core.cluster.measures import Measure
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod

KEPT_CHANGES = 8192


class ChangeKind(StrEnum):
    """A node's heartbeat is none of these."""

    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_SPEC = auto()  # Taints and cordons.
    NODE_RESOURCES = auto()
    NODE_HEALTH = auto()
    NODE_FEATURES = auto()  # Those that its kubelet declares.
    POD_ADDED = auto()  # To a node. A pod that changes on its node counts as removed and added.
    POD_REMOVED = auto()  # From a node, or from the room that a nomination kept for it there.
    CLAIMS_RELEASED = auto()  # Those of a pod that had ended on a node for which other pods are nominated.
    LIMIT_RELEASED = auto()  # A pod is no longer nominated to ANY_NODE.
    OBJECT = auto()  # Any other object was added, changed or deleted.


POD_CHANGES = (ChangeKind.POD_ADDED, ChangeKind.POD_REMOVED)


class PodChange(NamedTuple):
    """A trigger: a pod that `measure` counts is added to a node, or removed from one."""

    kind: ChangeKind
    measure: Measure


class ObjectChange(NamedTuple):
    """A trigger: this one object is added, changed or deleted."""

    kind: type[Object]
    key: str


class ChangeOnNode(NamedTuple):
    """A trigger: this node changes, or the pods on it do."""

    row: int


class UseFell(NamedTuple):
    """A trigger: a queue's use has fallen so far that the unit is within that queue's limit, or its guarantee."""

    queue: str
    is_limit: bool
    size: Hashable  # Equal for units that need it to fall equally far.


class InTurn(NamedTuple):
    """A trigger: this change has freed something, which like pods are offered one at a time while enough is left."""

    change: ObjectChange
    is_enough: Callable[[], bool]  # Equal for pods that need the same.


# A ChangeKind stands for every change of that kind, and a class of objects for every change to such an object.
Trigger = ChangeKind | type[Object] | PodChange | ObjectChange | ChangeOnNode | UseFell | InTurn


class Change(NamedTuple):
    kind: ChangeKind
    row: int = -1  # The node, or the pod's node.
    pod: Pod | None = None
    of: ObjectChange | None = None

    def topics(self) -> tuple[Hashable, ...]:
        """The triggers that this change sets off, apart from any PodChange."""
        return (self.of, self.of.kind) if self.of else (self.kind, ChangeOnNode(self.row))

    def sets_off(self, trigger: Trigger) -> bool:
        if isinstance(trigger, PodChange):
            return trigger.kind is self.kind and self.pod is not None and trigger.measure.of(self.pod) != 0
        return (trigger.change if isinstance(trigger, InTurn) else trigger) in self.topics()


def node_changes(old: Node | None, new: Node | None) -> list[ChangeKind]:
    if old is None or new is None:
        return [ChangeKind.NODE_ADDED] if new else [ChangeKind.NODE_REMOVED] if old else []
    differences = (
        (ChangeKind.NODE_LABELS, old.labels != new.labels),
        (ChangeKind.NODE_SPEC, old.spec != new.spec),
        (ChangeKind.NODE_RESOURCES, old.status.allocatable != new.status.allocatable),
        (ChangeKind.NODE_HEALTH, readiness_taint(old) != readiness_taint(new)),
        (ChangeKind.NODE_FEATURES, old.status.declared_features != new.status.declared_features),
    )
    return [kind for kind, differs in differences if differs]


class ChangeLog:
    """The latest changes, by which work that was interrupted learns what happened meanwhile."""

    def __init__(self) -> None:
        self.version = 0  # How many changes there have been.
        self._latest: list[Change] = []

    def append(self, change: Change) -> None:
        self.version += 1
        self._latest.append(change)
        if len(self._latest) > 2 * KEPT_CHANGES:
            del self._latest[:KEPT_CHANGES]

    def since(self, version: int, limit: int = 2 * KEPT_CHANGES) -> list[Change] | None:
        """Oldest first. None if the log no longer goes back that far, so that anything may have changed."""
        start = len(self._latest) - (self.version - version)
        return self._latest[start : start + limit] if start >= 0 else None

    def may_have_freed_room(self, version: int, ignored: Container[str] = ()) -> bool:
        """Whether anything has happened since but the placing of pods, and changes to the pods with these UIDs."""
        changes = self.since(version)
        return changes is None or any(
            each.kind is not ChangeKind.POD_ADDED and not (each.pod and each.pod.uid in ignored) for each in changes
        )

    def rewind(self, version: int) -> None:
        """Drops the changes of a transaction that was undone, since they must wake no pod."""
        del self._latest[max(len(self._latest) - (self.version - version), 0) :]
        self.version = version
