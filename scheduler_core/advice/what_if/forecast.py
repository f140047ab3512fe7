"""The answer. Its fields are those of `berth simulate --output json`."""

from enum import StrEnum

import msgspec

from scheduler_core.advice.spread import SpreadChange


class Origin(StrEnum):
    """Why a pod needed a node."""

    PENDING = "pending"  # It was refused before the change.
    NEW = "new"
    DISPLACED = "displaced"
    PREEMPTED = "preempted"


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


class Room(msgspec.Struct):
    of: str
    more: int
    at_least: bool  # The count stopped at its limit.
    nodes: int
    cause: str  # Why the next would be refused.
    message: str


class Forecast(msgspec.Struct, kw_only=True):
    placed: list[PodOutcome]
    pending: list[PodOutcome]
    lost: list[PodOutcome]  # No controller would make these again.
    preempted: list[PreemptedPod]
    spread: list[SpreadChange]
    room: Room | None
    notes: list[str]

    @property
    def stranded(self) -> list[PodOutcome]:
        """Pods that the change itself leaves without a node."""
        return [fate for fate in self.pending if fate.origin is not Origin.PENDING]

    @property
    def backlog(self) -> list[PodOutcome]:
        return [fate for fate in self.pending if fate.origin is Origin.PENDING]
