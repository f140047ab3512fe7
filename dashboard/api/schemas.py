"""What the API answers. Scripts depend on these names: add fields, and never rename or remove one."""

from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import Outcome, PodState

AMOUNTS = "Thousandths of a core for cpu, and bytes or units for all else"


class Out(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class DecisionOut(Out):
    id: int
    at: datetime
    last_at: datetime
    attempts: int = Field(description="Attempts that ended alike share one decision, which shows the last")
    namespace: str
    name: str
    pod_uid: str
    outcome: Outcome
    node: str
    cause: str
    message: str
    profile: str
    revision: int | None
    seconds: float = Field(description="What the attempt took")
    waited: float = Field(description="Seconds since the scheduler first saw the pod")


class PodOut(Out):
    uid: str
    namespace: str
    name: str
    state: PodState
    node: str
    ready: bool
    cause: str
    message: str
    status_message: str = Field(description="What its PodScheduled condition says in the cluster")
    only_berth_refuses: bool
    owner: str
    scheduler_name: str
    priority: int
    created: datetime
    labels: dict[str, str]
    requests: dict[str, int] = Field(description=AMOUNTS)
    service_names: list[str]
    gang: str
    queue: str = Field(description="Only while it waits for Berth")


class PodNameOut(Out):
    namespace: str
    name: str


class CauseOut(Out):
    state: PodState
    cause: str
    pods: int
    oldest: datetime


class PodGroupOut(CauseOut):
    namespace: str
    owner: str


class FailureOut(Out):
    plugin: str
    reason: str
    detail: str


class FoldOut(Out):
    nodes: list[str] = Field(description="Those that fail exactly these rules, nearest first")
    failed: list[FailureOut] = Field(description="Details are the first node's")


class MissOut(Out):
    node: str
    failed: list[FailureOut]


class ScoreOut(Out):
    plugin: str
    weight: int
    raw: int
    weighted: int


class RankedOut(Out):
    node: str
    total: int
    scores: list[ScoreOut]


class VictimOut(Out):
    namespace: str
    name: str
    uid: str
    priority: int
    broken_budgets: list[str]


class PreemptionOut(Out):
    node: str
    victims: list[VictimOut]
    candidates: int
    why: str


class ExplanationOut(Out):
    nodes: int
    feasible: int
    folds: list[FoldOut]
    misses: list[MissOut]
    ranking: list[RankedOut]
    preemption: PreemptionOut | None


class LedgerOut(Out):
    uid: str
    namespace: str
    name: str
    written: int
    unchanged: int
    held_back: int
    written_text: str
    written_at: datetime | None
    held_text: str
    write_error: str = Field(description="Why the latest write failed, if it did")
    due_at: datetime | None


class PodStoryOut(Out):
    summary: str = Field(description="For people: its wording may change")
    detail: str
    why_not: str | None = Field(description="About the node that was asked for")
    rechecked: bool = Field(description="Whether the summary and explanation are of now, and not of the decision")
    pod: PodOut | None = Field(description="Null once the pod is gone")
    decision: DecisionOut | None
    explanation: ExplanationOut | None
    unseen_kinds: list[str] = Field(description="Kinds that Berth may not list. The verdict was reached without them")
    timeline: list[DecisionOut]
    status_updates: LedgerOut | None


class NodeOut(Out):
    name: str
    state: NodeState
    why: str
    since: datetime = Field(validation_alias="entered")
    idle_until: datetime | None = Field(description="When it is forgotten, if Gone, or else becomes dormant")
    dormant: bool
    zone: str
    requested: dict[str, int] = Field(description=AMOUNTS)
    allocatable: dict[str, int]
    taints: list[str]
    labels: dict[str, str]


class TransitionOut(Out):
    at: datetime
    state: NodeState
    why: str
    same_state: bool = Field(description="Only the reason changed")


class NodeStoryOut(Out):
    node: NodeOut | None = Field(description="Null once the node is forgotten")
    history: list[TransitionOut]


class ServiceOut(Out):
    namespace: str
    name: str
    selector: dict[str, str]
    pods: int
    ready: int
    ready_by_zone: dict[str, int]
    skew: int = Field(description="Ready pods in the fullest zone, less those in the emptiest")
    largest_share: float = Field(description="The share of the ready pods that the fullest zone holds")


class ShareOut(Out):
    name: str
    pods: int
    ready: int
    ready_by_zone: dict[str, int]


class PlacementOut(Out):
    decision: DecisionOut
    scores: dict[str, int]
    runner_up: str
    runner_up_scores: dict[str, int]


class ServiceStoryOut(Out):
    service: ServiceOut
    zones: list[ShareOut]
    nodes: list[ShareOut]
    revisions: list[ShareOut]
    unplaced: int
    placements: list[PlacementOut]


T = TypeVar("T", bound=Out)


class Items(Out, Generic[T]):
    items: list[T]
    next: str | None  # The address of the following page.


class CountedItems(Items[T], Generic[T]):
    count: int
