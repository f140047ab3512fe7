"""What the scheduler did over a period, in slots of equal length."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Case, QuerySet, Sum, When
from django.utils import timezone

from scheduler_core.models import Bucket, QueueBucket

_EPOCH = datetime.fromtimestamp(0, UTC)
_SUMMED = ("attempts", "bound", "victims", "cycle_seconds", "waited_seconds", "written", "unchanged", "held_back")
_SUMMED_BY_QUEUE = ("bound", "victims", "waited_seconds")


class Period(NamedTuple):
    title: str  # It follows "the last".
    slot: timedelta
    slots: int
    labelled_every: int = 1  # Slots, so that a chart's labels are round times.


PERIODS = {
    "hour": Period("hour", timedelta(minutes=2), 30, 5),
    "6-hours": Period("6 hours", timedelta(minutes=15), 24, 4),
    "day": Period("day", timedelta(hours=1), 24, 4),
    "week": Period("week", timedelta(hours=6), 28, 8),
}
HOUR_BY_THE_MINUTE = Period("hour", timedelta(minutes=1), 60)


@dataclass
class Activity:
    start: datetime
    attempts: int = 0
    bound: int = 0
    victims: int = 0
    cycle_seconds: float = 0
    waited_seconds: float = 0
    written: int = 0
    unchanged: int = 0
    held_back: int = 0

    @property
    def mean_wait_seconds(self) -> float | None:
        return self.waited_seconds / self.bound if self.bound else None

    @property
    def mean_cycle_seconds(self) -> float | None:
        return self.cycle_seconds / self.attempts if self.attempts else None

    @property
    def suppressed(self) -> int:
        return self.unchanged + self.held_back


@dataclass
class ActivityOverTime:
    period: Period
    total: Activity
    slots: list[Activity]  # Oldest first. The last is still under way.


def cluster_activity(period: Period) -> ActivityOverTime:
    return _over_time(Bucket.objects.all(), _SUMMED, period)


def queue_activity(queues: Collection[str] | None, period: Period) -> ActivityOverTime:
    """None stands for every queue."""
    rows = QueueBucket.objects.all()
    return _over_time(rows if queues is None else rows.filter(queue__in=queues), _SUMMED_BY_QUEUE, period)


def _over_time(buckets: QuerySet[Any], fields: tuple[str, ...], period: Period) -> ActivityOverTime:
    first = _EPOCH + ((timezone.now() - _EPOCH) // period.slot + 1 - period.slots) * period.slot
    starts = [first + index * period.slot for index in range(period.slots)]
    found = ActivityOverTime(period, Activity(first), [Activity(start) for start in starts])
    # The two databases share no arithmetic on times, but both can compare them.
    slot = Case(*(When(start__lt=start + period.slot, then=index) for index, start in enumerate(starts)))
    rows = buckets.filter(start__gte=first, start__lt=starts[-1] + period.slot).order_by().annotate(slot=slot)
    for index, *sums in rows.values_list("slot").annotate(*map(Sum, fields)):
        for field, amount in zip(fields, sums, strict=True):
            setattr(found.slots[index], field, amount)
            setattr(found.total, field, getattr(found.total, field) + amount)
    return found
