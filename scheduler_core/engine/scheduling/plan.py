"""What is scheduled, and what comes of it. Nothing is written to the cluster until a unit's plan is whole."""

from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler_core.cluster.store import Write
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.queue.wake_condition import WakeCondition
from scheduler_core.engine.reporting.evidence import Evidence
from scheduler_core.engine.scheduling.gangs.demand import Demand
from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.profile import Profile

NODES = ""


class Unit(NamedTuple):
    """The pods that are placed together or not at all."""

    members: list[QueuedPod]
    profile: Profile
    gang: Gang | None = None  # Without one, there is a single member.


class Assignment(NamedTuple):
    """A pod that is to be reserved and bound."""

    entry: QueuedPod
    row: int
    evidence: Evidence


class Refusal(NamedTuple):
    """A pod that goes on waiting. What a single filter yields for some nodes is a Rejection."""

    entry: QueuedPod
    cause: str
    message: str
    evidence: Evidence
    until: WakeCondition
    nominated: str = ""  # The node on which room is being made for it.
    victims: tuple[Pod, ...] = ()  # To be evicted for it now.
    right: str = ""  # By which they are evicted.
    writes: tuple[Write, ...] = ()  # What a PostFilter plugin wants edited for it.
    # As `nominated`, but kept out of its status, where it would keep an autoscaler from adding nodes.
    kept_on: str = ""
    backoff: float = 0  # Seconds, in place of the policy's.
    is_news: bool = True  # Else the pod's status and its latest decision say all that there is to say.


class Rank(NamedTuple):
    """Where a unit stands against a gang for which room is kept. The lowest goes first."""

    is_beyond_guarantee: bool
    negated_priority: int
    since: float
    arrival: int


class GangWait(NamedTuple):
    """How a refused gang waits."""

    until: WakeCondition
    demand: Demand | None  # None while too few members exist.
    overdue_at: float  # From when room may be kept for it.
    rank: Rank | None  # Of the overdue gangs, room is kept for the lowest.
    keeps_room: bool
    awaits_its_turn: bool  # Whether room would be kept for it but for an earlier gang.
    scope: str = NODES  # What it keeps or would keep: room on nodes, or else limits under this top-level queue.


@dataclass(slots=True)
class Plan:
    assignments: list[Assignment] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    again: list[QueuedPod] = field(default_factory=list)  # Members of a gang that are to take a turn of their own.
    wait: GangWait | None = None
