"""Questions that need the live cache. A worker answers each in a Celery task, and pages read the answer here."""

from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.utils import timezone

KEPT_FOR = timedelta(days=1)
# A running task reports every second or two. A worker has threads enough to start on a question at once.
SILENT_AFTER = timedelta(minutes=1)
UNTAKEN_AFTER = timedelta(minutes=5)
STANDS_PER_WORK = 4


class QuestionQuerySet(models.QuerySet["Question"]):
    def unanswered(self) -> Self:
        now = timezone.now()
        waiting = models.Q(state=Question.State.WAITING, changed_at__gte=now - UNTAKEN_AFTER)
        return self.filter(waiting | models.Q(state=Question.State.RUNNING, changed_at__gte=now - SILENT_AFTER))

    def expired(self) -> Self:
        return self.filter(asked_at__lt=timezone.now() - KEPT_FOR)


class Question(models.Model):
    """A question that is asked again keeps its row, and shows its last answer until there is a new one."""

    class Kind(models.TextChoices):
        FIXES = "fixes"
        WORKLOAD = "workload"
        BACKLOG = "backlog"
        CAPACITY = "capacity"
        WHAT_IF = "what-if"
        PREVIEW = "preview"

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    kind = models.TextField(choices=Kind)
    subject = models.TextField()  # A pod's UID, a workload's key, a pair of revisions, or a what-if's own token.
    title = models.TextField(blank=True)
    asked_by = models.TextField(blank=True)
    namespaces = models.JSONField(null=True)  # Those to which the asker of a what-if was limited.
    asked_at = models.DateTimeField(default=timezone.now)
    changed_at = models.DateTimeField(default=timezone.now)
    state = models.TextField(choices=State, default=State.WAITING)
    stage = models.TextField(blank=True)
    progress = models.FloatField(default=0)  # Of the stage, from 0 to 1.
    error = models.TextField(blank=True)
    answer = models.TextField(blank=True)  # JSON, of the struct that the kind's task returns.
    answered_at = models.DateTimeField(null=True)

    objects = QuestionQuerySet.as_manager()

    class Meta:
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["kind", "subject"], name="one_question_a_subject")]

    def __str__(self) -> str:
        return self.title or f"{self.kind} {self.subject}"

    @property
    def problem(self) -> str:
        """Why no answer will come, if none will."""
        silence = timezone.now() - self.changed_at
        if self.state == self.State.RUNNING and silence > SILENT_AFTER:
            return "The worker stopped before it had the answer."
        if self.state == self.State.WAITING and silence > UNTAKEN_AFTER:
            return "No worker took the question."
        return self.error

    def is_outdated(self, by_change_at: datetime) -> bool:
        """A busy cluster changes all the time, so an answer first stands for a multiple of the time that it took."""
        stands_until = self.changed_at + STANDS_PER_WORK * (self.changed_at - self.asked_at)
        return self.asked_at < by_change_at and timezone.now() >= stands_until

    @property
    def under_way(self) -> bool:
        return self.state in (self.State.WAITING, self.State.RUNNING) and not self.problem
