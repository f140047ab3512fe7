"""The state of scheduling as a whole."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Router
from pydantic import Field

from dashboard.access.scopes import scoped
from dashboard.api.schemas import CauseOut, Out
from dashboard.queries.activity import HOUR_BY_THE_MINUTE, cluster_activity
from dashboard.queries.decisions import oldest_kept
from dashboard.queries.overview import Overview
from scheduler_core.models.scoping import current_scope

router = Router()

MOST_CAUSES = 50


class LimiterOut(Out):
    profile: str
    enabled: bool
    engaged: bool
    pods: int
    min_pod_num: int
    min_interval_sec: float


class WorkerOut(Out):
    name: str
    alive: bool
    leading: bool
    synced: bool
    observe: bool
    source: str
    seen_at: datetime
    heard_at: datetime | None = Field(description="When the API server last gave a sign of life")
    problem: str
    forbidden_kinds: list[str]
    kubernetes_version: str
    release_warning: str = Field(
        description="Empty unless the cluster is newer or older than the releases that Berth knows"
    )
    revision: int | None
    dropped_decisions: int
    limiters: list[LimiterOut]


class MinuteOut(Out):
    start: datetime
    attempts: int
    bound: int
    mean_wait_seconds: float | None
    written: int
    unchanged: int
    held_back: int


class OverviewOut(Out):
    obstacle: str = Field(description="Why nothing is being decided or recorded; empty when all is well")
    paused: str = Field(description="`binding`, `preemption` or empty")
    pending: int
    oldest_pending: datetime | None
    causes: list[CauseOut]
    nodes_by_state: dict[str, int]
    worker: WorkerOut | None = Field(description="The leader, or else the one last seen")
    oldest_decision: datetime | None
    minutes: list[MinuteOut] = Field(description="Of the whole cluster, so empty for a limited operator")


@router.get("/", response=OverviewOut)
@scoped
def overview(request: HttpRequest) -> dict[str, Any]:
    """Is scheduling healthy?"""
    state = Overview.read()
    return {
        "obstacle": state.situation.obstacle,
        "paused": state.situation.controls.pause,
        "pending": state.pending,
        "oldest_pending": state.oldest_pending,
        "causes": state.causes[:MOST_CAUSES],
        "nodes_by_state": state.nodes.by_state,
        "worker": state.situation.worker,
        "oldest_decision": oldest_kept(),
        "minutes": [] if current_scope().limited else cluster_activity(HOUR_BY_THE_MINUTE).slots,
    }
