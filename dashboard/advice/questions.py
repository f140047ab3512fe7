"""Asks a worker when a page needs an answer that is missing or old, and reads what there is meanwhile."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import islice
from textwrap import shorten
from typing import Any, Generic, TypeVar

import msgspec
from django.db import OperationalError
from django.utils import timezone
from msgspec.structs import replace

from dashboard.advice.limiting import limit_answer
from dashboard.queries.pod import PodDetail
from scheduler_core.advice.capacity.report import Capacity
from scheduler_core.advice.diagnosis.missing_pods import lacks_pods
from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus
from scheduler_core.advice.fixes.fix import Fix
from scheduler_core.advice.preview import Preview
from scheduler_core.advice.what_if.forecast import Forecast
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.models import Question, WorkloadRecord
from scheduler_core.models.mirror import workload_key
from scheduler_core.models.scoping import current_scope
from scheduler_core.models.text import text
from scheduler_core.worker.questions.answers import BacklogAdvice, PodAdvice, WorkloadAdvice
from scheduler_core.worker.questions.asking import TooManyQuestions, ask

T = TypeVar("T")

FIXES_FRESH_FOR = timedelta(seconds=30)
BACKLOG_FRESH_FOR = timedelta(minutes=1)
CAPACITY_FRESH_FOR = timedelta(minutes=1)
PREVIEW_FRESH_FOR = timedelta(minutes=1)
LONGEST_TITLE = 200
MOST_ASKED_BY_A_LIST = 5
REFUSED = (PodState.UNSCHEDULABLE, PodState.WAITING_FOR_VICTIMS)


@dataclass
class Asked(Generic[T]):
    question: Question
    answer: T | None


def read(question: Question, kind: type[T]) -> Asked[T]:
    if not question.answer:
        return Asked(question, None)
    return Asked(question, limit_answer(msgspec.json.decode(question.answer, type=kind), current_scope()))


def fixes_for(details: PodDetail) -> Asked[PodAdvice] | None:
    """None unless the pod is refused now, or is Pending on its node."""
    if not (details.pod and details.current and details.pod.state in (*REFUSED, PodState.NOT_STARTED)):
        return None
    since = timezone.now() - FIXES_FRESH_FOR
    if details.decision:  # It is a new row only when the reasons have changed.
        since = max(since, details.decision.at)
    uid, changed_at = details.pod.uid, details.changed_at
    asked = read(ask(Question.Kind.FIXES, uid, uid, unless_since=since, outdated_at=changed_at), PodAdvice)
    if asked.answer and not asked.answer.safe_commands:
        _hide_commands(asked.answer.advice.fixes)
    return asked


def with_advice(
    status: WorkloadStatus, changed_at: datetime | None = None
) -> tuple[WorkloadStatus, Asked[WorkloadAdvice] | None]:
    """Asks about a workload that is short of pods, and adds to its status the refusal that the worker has found."""
    if not (status.short or status.kind == "DaemonSet"):  # A DaemonSet does not count the nodes that it leaves out.
        return status, None
    since, arguments = timezone.now() - FIXES_FRESH_FOR, msgspec.to_builtins(status)
    try:
        asked = read(
            ask(
                Question.Kind.WORKLOAD, workload_key(status.ref), arguments, unless_since=since, outdated_at=changed_at
            ),
            WorkloadAdvice,
        )
    except (OperationalError, OSError):  # Asking stores a question. On a full disk the page must open all the same.
        return status, None
    if asked.answer and lacks_pods(status) and not status.refusal:
        status = replace(status, refusal=asked.answer.refusal)
    return status, asked


def add_refusals(records: Iterable[WorkloadRecord]) -> None:
    """For a list. It asks only about the first few workloads whose missing pods have no other explanation."""
    unexplained = (one for one in records if lacks_pods(one.status) and one.status.pods == one.status.ready)
    for record in islice((one for one in unexplained if not one.status.refusal), MOST_ASKED_BY_A_LIST):
        record.status = with_advice(record.status)[0]


def ranked_backlog() -> Asked[BacklogAdvice]:
    """Of the reader's own pods. Readers with the same namespaces share one answer."""
    namespaces, since = _own_namespaces(), timezone.now() - BACKLOG_FRESH_FOR
    subject = "" if namespaces is None else sha256(repr(namespaces).encode()).hexdigest()
    try:
        asked = read(ask(Question.Kind.BACKLOG, subject, namespaces, unless_since=since), BacklogAdvice)
    except TooManyQuestions as refusal:
        return _refused(refusal)
    if asked.answer and not asked.answer.safe_commands:
        _hide_commands(change.fix for change in asked.answer.changes)
    return asked


def assessed_capacity() -> Asked[Capacity]:
    return read(ask(Question.Kind.CAPACITY, "", unless_since=timezone.now() - CAPACITY_FRESH_FOR), Capacity)


def _hide_commands(fixes: Iterable[Fix]) -> None:
    for fix in fixes:
        fix.command = ""


def preview_of(active: int, candidate: int) -> Asked[Preview]:
    since = timezone.now() - PREVIEW_FRESH_FOR
    try:
        return read(ask(Question.Kind.PREVIEW, pair(active, candidate), active, candidate, unless_since=since), Preview)
    except TooManyQuestions as refusal:
        return _refused(refusal)


def _refused(refusal: TooManyQuestions) -> Asked[Any]:
    return Asked(Question(state=Question.State.FAILED, error=str(refusal)), None)


def _own_namespaces() -> list[str] | None:
    namespaces = current_scope().namespaces
    return None if namespaces is None else sorted(namespaces)


def ask_what_if(scenario: Scenario, manifest: str, namespace: str, user: str) -> Question:
    """Raises TooManyQuestions."""
    title = text(shorten("; ".join(["apply a manifest"] * bool(manifest) + scenario.steps()), LONGEST_TITLE))
    own = _own_namespaces()
    if own is not None and len(own) == 1:
        namespace = namespace or own[0]
    arguments, token = (msgspec.to_builtins(scenario), manifest, namespace, own), secrets.token_hex(8)
    return ask(
        Question.Kind.WHAT_IF,
        token,
        *arguments,
        unless_since=timezone.now(),
        title=title,
        asked_by=user,
        namespaces=own,
    )


def recent_what_ifs() -> Iterator[Question]:
    what_ifs = Question.objects.filter(kind=Question.Kind.WHAT_IF).defer("answer").order_by("-asked_at")
    return filter(_may_read, what_ifs)


def forecast_named(token: str) -> Asked[Forecast] | None:
    question = Question.objects.filter(kind=Question.Kind.WHAT_IF, subject=token).first()
    return read(question, Forecast) if question and _may_read(question) else None


def _may_read(what_if: Question) -> bool:
    """Its title and its error can name anything that its asker could see."""
    scope = current_scope()
    return not scope.limited or (what_if.namespaces is not None and all(map(scope.sees, what_if.namespaces)))


def pair(active: int, candidate: int) -> str:
    return f"{active}/{candidate}"
