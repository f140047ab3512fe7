"""The last hour, by the minute."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from scheduler_core.models import Bucket

MINUTES = 60
MINUTE = timedelta(minutes=1)
_SUMMED = ("attempts", "bound", "cycle_seconds", "waited_seconds", "written", "unchanged", "held_back")


@dataclass
class Activity:
    start: datetime
    attempts: int = 0
    bound: int = 0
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
class LastHour:
    total: Activity
    minutes: list[Activity]


def last_hour() -> LastHour:
    start = timezone.now().replace(second=0, microsecond=0) - (MINUTES - 1) * MINUTE
    hour = LastHour(Activity(start), [Activity(start + index * MINUTE) for index in range(MINUTES)])
    for bucket in Bucket.objects.filter(start__gte=start, start__lt=start + MINUTES * MINUTE).values("start", *_SUMMED):
        for activity in (hour.total, hour.minutes[(bucket["start"] - start) // MINUTE]):
            for field in _SUMMED:
                setattr(activity, field, getattr(activity, field) + bucket[field])
    return hour
