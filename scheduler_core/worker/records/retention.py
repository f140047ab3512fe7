"""Keeps the database bounded, by age, by number and by size, in steps too small to hold up the recorder."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from scheduler_core.models import (
    BatchReceipt,
    Bucket,
    DecisionRecord,
    NodeRecord,
    NodeTransition,
    PodRecord,
    QueueBucket,
    StoredRoster,
    WatchedPod,
    Worker,
    WorkloadEvent,
)
from scheduler_core.models.decisions import decision_id_at
from scheduler_core.models.questions import Question
from scheduler_core.worker.records.size_limit import SizeLimit

ROWS_A_STEP = 2000
SURVEY_EVERY = timedelta(minutes=1)
FOR_EVER_DAYS = 36_500
WORKERS_KEPT = timedelta(minutes=15)
RECEIPTS_KEPT = timedelta(days=30)  # Far longer than a worker goes on trying to store one batch.
TRANSITIONS_KEPT = 500_000  # Age alone would not bound a large cluster whose nodes flap.
WORKLOAD_EVENTS_KEPT = 200_000


class Retention:
    def __init__(self) -> None:
        self._surveyed_at: datetime | None = None
        self._due: list[QuerySet[Any]] = []
        self._size_limit = SizeLimit(settings.BERTH_RETENTION_MIB << 20)

    def step(self) -> bool:
        """Deletes some of what is due, and returns whether more may be left."""
        now = timezone.now()
        if not self._due and (self._surveyed_at is None or now - self._surveyed_at >= SURVEY_EVERY):
            if self._size_limit.measure_more():
                return True
            self._due, self._surveyed_at = _survey(now, self._size_limit), now
        if self._due:
            due = self._due[0]
            keys = list(due.order_by("pk").values_list("pk", flat=True)[:ROWS_A_STEP])
            if keys:
                due.filter(pk__in=keys).delete()
            if len(keys) < ROWS_A_STEP:
                del self._due[0]
        return bool(self._due)


def _survey(now: datetime, size_limit: SizeLimit) -> list[QuerySet[Any]]:
    oldest = now - timedelta(days=min(settings.BERTH_RETENTION_DAYS, FOR_EVER_DAYS))
    surplus = DecisionRecord.objects.only("id")[settings.BERTH_RETENTION_DECISIONS :].first()
    # However old its latest row is, a pod that still waits keeps the answer to why.
    waits = PodRecord.objects.pending().filter(uid=OuterRef("pod_uid"))
    newer = DecisionRecord.objects.filter(name=OuterRef("name"), namespace=OuterRef("namespace"), id__gt=OuterRef("id"))
    horizon = size_limit.horizon(at_least=max(oldest, surplus.at) if surplus else oldest)
    expired = DecisionRecord.objects.filter(id__lte=decision_id_at(horizon))
    # A roster last used before the horizon can be needed only by the few decisions that stay from before it.
    needed = expired.values("roster_digest")
    # A node keeps the transition into its present state.
    exists = NodeRecord.objects.filter(name=OuterRef("node"))
    later = NodeTransition.objects.filter(node=OuterRef("node"), id__gt=OuterRef("id"), same_state=False)
    newest_event = WorkloadEvent.objects.values_list("id", flat=True).first() or 0
    newest = NodeTransition.objects.values_list("id", flat=True).first() or 0
    return [
        expired.filter(~Exists(waits) | Exists(newer)),
        StoredRoster.objects.filter(used_at__lte=horizon).exclude(digest__in=needed),
        NodeTransition.objects.filter(
            ~Exists(exists) | Exists(later) | Q(same_state=True),
            Q(at__lt=oldest) | Q(id__lte=newest - TRANSITIONS_KEPT),
        ),
        WorkloadEvent.objects.filter(Q(at__lt=oldest) | Q(id__lte=newest_event - WORKLOAD_EVENTS_KEPT)),
        Bucket.objects.filter(start__lt=oldest),
        QueueBucket.objects.filter(start__lt=oldest),
        WatchedPod.objects.filter(until__lt=now),
        Worker.objects.filter(seen_at__lt=now - WORKERS_KEPT),
        BatchReceipt.objects.filter(stored_at__lt=now - RECEIPTS_KEPT),
        Question.objects.expired(),
        Session.objects.filter(expire_date__lt=now),
    ]
