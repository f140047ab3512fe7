"""The web process's side: stores a question, and sends it to whichever worker is free."""

from datetime import datetime
from typing import Any

from django.utils import timezone
from kombu.exceptions import OperationalError

from scheduler_core.models import Question
from scheduler_core.worker.app import app

TIME_LIMITS = {  # In seconds.
    Question.Kind.FIXES: 60,
    Question.Kind.BACKLOG: 120,
    Question.Kind.WHAT_IF: 180,
    Question.Kind.PREVIEW: 300,
}


def ask(kind: Question.Kind, subject: str, *arguments: Any, unless_since: datetime, **fields: str) -> Question:
    """However many pages ask at once, one task is sent. `arguments` travel with the task, and are not stored."""
    question, send = Question.objects.get_or_create(fields, kind=kind, subject=subject)
    if not send and question.changed_at < unless_since and not question.under_way:
        now = timezone.now()
        again = {"state": Question.State.WAITING, "asked_at": now, "changed_at": now, "error": "", "stage": ""}
        send = bool(Question.objects.filter(pk=question.pk, asked_at=question.asked_at).update(progress=0, **again))
        question.refresh_from_db()
    if send:
        try:
            app.send_task(f"berth.{kind}", (question.pk, *arguments), argsrepr="(...)")
        except OperationalError:
            question.state, question.error = Question.State.FAILED, "The broker is down, so no worker can be asked."
            question.save(update_fields=["state", "error"])
    return question
