"""The answer. Its fields are those of `berth simulate --output json`."""

from enum import StrEnum

import msgspec

from scheduler_core.advice.spread import SpreadChange
from scheduler_core.objects.workloads import WorkloadRef


class Origin(StrEnum):
    """Why a pod needed a node."""

    PENDING = "pending"  # It was refused before the change.
    NEW = "new"
    DISPLACED = "displaced"
    PREEMPTED = "preempted"


class Trouble(StrEnum):
    """What a change can add to a cluster. These are the words of `--fail-on`."""

    BLOCKED = "blocked"
    NOT_CREATED = "not-created"
    STALLED = "stalled"
    PENDING = "pending"
    LOST = "lost"
    PREEMPTED = "preempted"
    SKIPPED = "skipped"
    INCOMPLETE = "incomplete"


class PodOutcome(msgspec.Struct, kw_only=True):
    """A pod that is made anew keeps its name here, whatever its controller would call it."""

    namespace: str
    name: str
    workload: str
    origin: Origin
    from_node: str = ""
    node: str = ""
    cause: str = ""
    message: str = ""


class PreemptedPod(msgspec.Struct):
    namespace: str
    name: str
    workload: str
    node: str
    by: str  # The preemptor, as NAMESPACE/NAME.


class Problem(msgspec.Struct):
    """An object with which the change does not go through, or of which Berth cannot tell."""

    namespace: str
    name: str
    kind: str
    message: str
    pods: int = 1  # How many it concerns.
    existing: bool = False  # The cluster has this problem already, and the change does not add to it.

    @classmethod
    def about(cls, ref: WorkloadRef, message: str, pods: int = 0) -> "Problem":
        return cls(ref.namespace, ref.name, ref.kind, message, pods)

    @property
    def ref(self) -> WorkloadRef:
        return WorkloadRef(self.kind, self.namespace, self.name)

    @property
    def title(self) -> str:
        return str(self.ref) if self.namespace else f"{self.kind} {self.name}"


class WorkloadOutcome(msgspec.Struct):
    """How many pods a workload, or a pod without a controller, ends with."""

    namespace: str
    name: str
    kind: str
    running: int
    pending: int
    missing: int  # Those of its current template that are never made.


class MissingKind(msgspec.Struct):
    """A kind that the input may lack, and on which the verdict depends."""

    kind: str  # As `kubectl get` takes it.
    message: str


class RoomForMore(msgspec.Struct):
    of: str
    more: int
    at_least: bool  # The count stopped at its limit.
    nodes: int
    cause: str  # Why the next would be refused.
    message: str


class NodeDrain(msgspec.Struct):
    node: str
    evicted: int
    waiting: int  # The pods that the upgrade has left without a node when this drain ends or stalls.


class Upgrade(msgspec.Struct, kw_only=True):
    selector: str
    surge: int
    nodes: int  # How many the selector matches.
    replaced: list[str] = []  # In order.
    stalls_on: str = ""  # The node whose drain never ends. `Forecast.blocked` says why.
    least_surge: int | None = None  # With which no drain stalls. None if more nodes do not help.
    pods_waiting: int = 0  # How often an evicted pod has to wait for a node that is still to come.
    drains: list[NodeDrain] = []  # In order, up to the one that stalls.

    @property
    def not_reached(self) -> int:
        return self.nodes - len(self.replaced) - bool(self.stalls_on)


class PodMove(msgspec.Struct, kw_only=True):
    namespace: str
    name: str
    workload: str
    from_node: str
    node: str
    message: str  # What the move is for.


class Forecast(msgspec.Struct, kw_only=True):
    placed: list[PodOutcome]
    pending: list[PodOutcome]
    lost: list[PodOutcome]  # No controller would make these again.
    preempted: list[PreemptedPod]
    spread: list[SpreadChange]
    room: RoomForMore | None
    notes: list[str]
    workloads: list[WorkloadOutcome] = []  # Those that the change touches.
    not_created: list[Problem] = []
    stalled: list[Problem] = []
    blocked: list[Problem] = []
    skipped: list[Problem] = []
    incomplete: list[MissingKind] = []
    adds: list[Trouble] = []
    verdict: str = ""
    upgrade: Upgrade | None = None
    moves: list[PodMove] | None = None  # None unless a rebalancing was asked for.

    @property
    def stranded(self) -> list[PodOutcome]:
        """Pods that the change itself leaves without a node."""
        return [pod for pod in self.pending if pod.origin is not Origin.PENDING]

    @property
    def backlog(self) -> list[PodOutcome]:
        """Pods that were pending before the change, and still are."""
        return [pod for pod in self.pending if pod.origin is Origin.PENDING]
