"""Workloads, at the same paths as their pages."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router
from ninja.errors import HttpError
from pydantic import Field

from dashboard.access.scopes import scoped
from dashboard.advice.api import FixOut, ProgressOut, progress_of
from dashboard.advice.questions import add_refusals, with_advice
from dashboard.api.records import paged
from dashboard.api.schemas import CountedItems, Out
from dashboard.queries.filters import Text, WorkloadFilter
from dashboard.queries.workloads import list_workloads, workload_detail
from scheduler_core.advice.diagnosis.workload_events import EventKind
from scheduler_core.advice.diagnosis.workloads import as_record
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.objects.workloads import WorkloadRef

router = Router()

FOR_PEOPLE = "For people: its wording may change"


class RolloutOut(Out):
    strategy: str
    updated: int = Field(description="Pods of the newest template")
    updated_ready: int
    outdated: int
    max_surge: int
    max_unavailable: int
    held_by: str = Field(description="paused, partition or OnDelete, if a user has stopped it")


class MembersOut(Out):
    state: PodState
    cause: str
    ready: bool
    outdated: bool
    pods: int
    examples: list[str]


class WorkloadOut(Out):
    namespace: str
    kind: str
    name: str
    owner: str
    wanted: int
    pods: int = Field(description="Neither terminating nor finished")
    ready: int
    short: int = Field(description="The ready pods that it lacks. During a rollout, outdated pods do not count")
    not_created: int
    refusal: str = Field(description="Why the API server refuses its pods")
    rollout: RolloutOut | None
    groups: list[MembersOut]
    summary: str = Field(description=FOR_PEOPLE)
    causes: list[str] = Field(description=f"The gravest first. {FOR_PEOPLE}")
    notes: list[str]


class WorkloadEventOut(Out):
    at: datetime
    kind: EventKind
    text: str = Field(description=FOR_PEOPLE)


class DomainOut(Out):
    label: str
    value: str
    required: bool
    room_for: int = Field(description="How many of `members` its free room holds")
    members: int = Field(description="The waiting members that ask for this topology")


class WorkloadDetailOut(WorkloadOut, ProgressOut):
    fixes: list[FixOut] = Field([], description="The least disruptive first")
    timeline: list[WorkloadEventOut] = Field(description="Newest first")
    domains: list[DomainOut] = Field(description="For a waiting gang, those with the most room. Ask again if empty")


@router.get("/workloads/", response=CountedItems[WorkloadOut])
@scoped
def workloads(request: HttpRequest, asked: Query[WorkloadFilter]) -> dict[str, Any]:
    """Those that are short of pods come first."""
    add_refusals(page := list_workloads(asked))
    return paged(request, page) | {"items": [as_record(record.status) for record in page]}


@router.get("/workloads/{namespace}/{kind}/{name}/", response=WorkloadDetailOut)
@scoped
def workload(request: HttpRequest, namespace: Text, kind: Text, name: Text) -> dict[str, Any]:
    """Why the workload is short of pods, and what would fix that."""
    if (details := workload_detail(WorkloadRef(kind, namespace, name))) is None:
        raise HttpError(404, "Berth has no record of that workload.")
    status, asked = with_advice(details.status, details.changed_at)
    advice = asked.answer.advice if asked and asked.answer else None
    record = as_record(status, advice.notes if advice else []) | {"fixes": advice.fixes if advice else []}
    record |= {"timeline": details.events, "domains": details.domains}
    return record | (progress_of(asked) if asked else {})
