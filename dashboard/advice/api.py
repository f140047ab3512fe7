"""Fixes in /api/v1/. A worker makes them, so a first call finds none yet: ask again while `working` is true."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Router
from ninja.errors import HttpError
from pydantic import Field

from dashboard.advice.questions import Asked, fixes_for, ranked_backlog
from dashboard.api.schemas import Out
from dashboard.queries.filters import Text
from dashboard.queries.pod import pod_detail

router = Router()


class ChangeOut(Out):
    kind: str
    namespace: str
    name: str
    patch: dict[str, Any] = Field(description="A JSON merge patch, or the whole object where it is new")


class FixOut(Out):
    summary: str = Field(description="For people: its wording may change")
    nodes: list[str]
    changes: list[ChangeOut]
    gives_up: str
    command: str


class AutoscalerOut(Out):
    reason: str
    message: str
    at: datetime | None


class ProgressOut(Out):
    working: bool = Field(False, description="A newer answer is on its way")
    error: str = Field("", description="Why the last attempt gave no answer")
    answered_at: datetime | None = None


class FixesOut(ProgressOut):
    autoscaler: AutoscalerOut | None = None
    notes: list[str] = []
    fixes: list[FixOut] = Field([], description="The least disruptive first")


class ReliefOut(Out):
    fix: FixOut
    places: int


class BacklogOut(ProgressOut):
    refused: int | None = None
    changes: list[ReliefOut] = []


@router.get("/pods/{namespace}/{name}/fixes/", response=FixesOut)
def fixes(request: HttpRequest, namespace: Text, name: Text) -> dict[str, Any]:
    """Tested changes that would let a refused pod fit. Any other pod has none."""
    if (details := pod_detail(namespace, name)) is None:
        raise HttpError(404, "Berth has no record of that pod.")
    if (asked := fixes_for(details)) is None:
        return {}
    if (found := asked.answer) is None:
        return _progress(asked)
    return _progress(asked) | {"autoscaler": found.autoscaler, "notes": found.advice.notes, "fixes": found.advice.fixes}


@router.get("/backlog/", response=BacklogOut)
def backlog(request: HttpRequest) -> dict[str, Any]:
    """Changes to the cluster, by how many refused pods each would place."""
    asked = ranked_backlog()
    found = asked.answer
    return _progress(asked) | ({"refused": found.refused, "changes": found.changes} if found else {})


def _progress(asked: Asked[Any]) -> dict[str, Any]:
    question = asked.question
    return {"working": question.under_way, "error": question.problem, "answered_at": question.answered_at}
