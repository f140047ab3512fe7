"""The web process's side: stores a question, and sends it to whichever worker is free."""

from datetime import datetime
from typing import Any

from django.utils import timezone
from kombu.exceptions import OperationalError

from scheduler_core.models import Question
from scheduler_core.worker.app import app

LONG_KINDS = (Question.Kind.WHAT_IF, Question.Kind.PREVIEW, Question.Kind.BACKLOG)
# Of each long kind. Such a question holds a thread and a copy of the cluster, maybe for minutes.
MOST_UNDER_WAY = 3
# Enough for every long question that may be under way, the capacity, and three short questions.
TASK_THREADS = len(LONG_KINDS) * MOST_UNDER_WAY + 1 + 3


class TooManyQuestions(Exception):
    pass


def ask(
    kind: Question.Kind,
    subject: str,
    *arguments: Any,
    unless_since: datetime,
    outdated_at: datetime | None = None,
    **fields: Any,
) -> Question:
    """However many pages ask at once, one task is sent. `arguments` travel with the task, and are not stored.

    An answer is renewed if it is from before `unless_since`, or if it `is_outdated` by a change at `outdated_at`.
    Raises TooManyQuestions, and stores nothing, if a worker could not start on the question at once.
    """
    question, is_new = Question.objects.get_or_create(fields, kind=kind, subject=subject)
    is_fresh = question.changed_at >= unless_since and not (outdated_at and question.is_outdated(outdated_at))
    if not is_new and (is_fresh or question.under_way):
        return question
    # Counted after the row is made, so that two requests at once cannot both take the last place.
    others = Question.objects.filter(kind=kind).exclude(pk=question.pk).unanswered()
    if kind in LONG_KINDS and others.count() >= MOST_UNDER_WAY:
        if is_new:
            question.delete()
        raise TooManyQuestions(f"{MOST_UNDER_WAY} {kind}s are under way, which is the limit. Ask again when one ends.")
    if is_new or _reopen(question):
        try:
            app.send_task(f"berth.{kind}", (question.pk, *arguments), argsrepr="(...)")
        except OperationalError:
            question.state, question.error = Question.State.FAILED, "The broker is down, so no worker can be asked."
            question.save(update_fields=["state", "error"])
    return question


def _reopen(question: Question) -> bool:
    """Returns False if another request has just done so."""
    now = timezone.now()
    again = {"state": Question.State.WAITING, "asked_at": now, "changed_at": now, "error": "", "stage": ""}
    reopened = Question.objects.filter(pk=question.pk, asked_at=question.asked_at).update(progress=0, **again)
    question.refresh_from_db()
    return bool(reopened)
