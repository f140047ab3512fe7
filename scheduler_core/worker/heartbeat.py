"""Keeps this worker's row up to date."""

import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.utils import timezone
from msgspec.structs import asdict

from scheduler_core.engine.ports import SourceStatus
from scheduler_core.engine.reporting.reports import LimiterState
from scheduler_core.models import Worker
from scheduler_core.models.text import text
from scheduler_core.models.workers import SILENT_AFTER, is_burst
from scheduler_core.worker.options import Options

BEAT_SECONDS = 2
SHOWN_OPTIONS = ("source", "cluster", "observe", "replace_default_scheduler", "needs_election")


class LoopState(NamedTuple):
    """The scheduler's and the source's state, as the collector last read it from the loop."""

    at: float = 0.0
    leading: bool = False
    status: SourceStatus = SourceStatus(synced=False)
    limiters: tuple[LimiterState, ...] = ()
    queue_lengths: dict[str, int] = {}

    @property
    def recent(self) -> bool:
        return time.time() - self.at <= SILENT_AFTER.total_seconds()

    @property
    def warm(self) -> bool:
        """Whether the loop answers, and its cache holds the whole cluster."""
        return self.recent and self.status.synced


class Heartbeat:
    def __init__(self, name: str, options: Options, revision: int) -> None:
        self._name = name
        self._fixed = {field: getattr(options, field) for field in SHOWN_OPTIONS}
        self._fixed |= {"started_at": timezone.now(), "started_with_revision": revision}
        self._news: dict[str, Any] = {}
        self._in_a_burst = False
        self._written_at = 0.0

    def beat(self, loop_state: LoopState, **state: Any) -> bool:
        """Returns whether the row changed in more than its times and running counts."""
        news = state | loop_state.status._asdict() | {"leading": loop_state.leading}
        heard_at = news.pop("heard_at")
        news |= {name: text(value) for name, value in news.items() if isinstance(value, str)}
        in_a_burst = is_burst(loop_state.queue_lengths)
        changed = (news, in_a_burst) != (self._news, self._in_a_burst)
        if changed or abs(loop_state.at - self._written_at) >= BEAT_SECONDS:
            running = {
                "seen_at": datetime.fromtimestamp(loop_state.at, UTC),
                "heard_at": datetime.fromtimestamp(heard_at, UTC) if heard_at else None,
                "limiters": [asdict(limiter) | {"profile": text(limiter.profile)} for limiter in loop_state.limiters],
                "queue_lengths": loop_state.queue_lengths,
            }
            Worker(name=self._name, **self._fixed, **news, **running).save()
            self._news, self._in_a_burst, self._written_at = news, in_a_burst, loop_state.at
        return changed
