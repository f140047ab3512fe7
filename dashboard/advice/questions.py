"""Asks a worker when a page needs an answer that is missing or old, and reads what there is meanwhile."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

import msgspec
from django.utils import timezone

from dashboard.queries.pod import PodDetail
from scheduler_core.advice.backlog import Backlog
from scheduler_core.advice.preview import Preview
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.models import Question
from scheduler_core.worker.questions.answers import PodAdvice
from scheduler_core.worker.questions.asking import ask

T = TypeVar("T")

FIXES_FRESH_FOR = timedelta(seconds=30)
BACKLOG_FRESH_FOR = timedelta(minutes=1)
PREVIEW_FRESH_FOR = timedelta(minutes=1)
REFUSED = (PodState.UNSCHEDULABLE, PodState.WAITING_FOR_VICTIMS)


@dataclass
class Asked(Generic[T]):
    question: Question
    answer: T | None


def read(question: Question, kind: type[T]) -> Asked[T]:
    return Asked(question, msgspec.json.decode(question.answer, type=kind) if question.answer else None)


def fixes_for(details: PodDetail) -> Asked[PodAdvice] | None:
    """None unless the pod is refused now."""
    if not (details.pod and details.current and details.pod.state in REFUSED):
        return None
    since = timezone.now() - FIXES_FRESH_FOR
    if details.decision:  # It is a new row only when the reasons have changed.
        since = max(since, details.decision.at)
    return read(ask(Question.Kind.FIXES, details.pod.uid, details.pod.uid, unless_since=since), PodAdvice)


def ranked_backlog() -> Asked[Backlog]:
    return read(ask(Question.Kind.BACKLOG, "", unless_since=timezone.now() - BACKLOG_FRESH_FOR), Backlog)


def preview_of(active: int, candidate: int) -> Asked[Preview]:
    since = timezone.now() - PREVIEW_FRESH_FOR
    return read(ask(Question.Kind.PREVIEW, pair(active, candidate), active, candidate, unless_since=since), Preview)


def pair(active: int, candidate: int) -> str:
    return f"{active}/{candidate}"
