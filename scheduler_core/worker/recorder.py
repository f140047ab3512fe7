"""Stands between the loop and the database, so that neither waits for the other.

One thread calls `collect`, which takes a report and keeps its rows. Another calls `flush`, which stores them.
"""

import itertools
import logging
import threading
import time
import uuid

from scheduler_core.engine.reporting.reports import Report
from scheduler_core.errors import first_line
from scheduler_core.models.buckets import bucket_start
from scheduler_core.worker.records.batch import Batch, Loss
from scheduler_core.worker.records.encoder import Encoder
from scheduler_core.worker.records.tables import DECISIONS
from scheduler_core.worker.records.writer import store

BUFFER_BYTES = 128 << 20
MOST_WAITING_ROWS = 10_000

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, buffer_bytes: int = BUFFER_BYTES) -> None:
        self.dropped_decisions = 0
        self.unstorable_records = 0
        self._buffer_bytes = buffer_bytes
        self._encoder = Encoder()
        self._lock = threading.Lock()
        self._waiting, self._storing = Batch(), Batch()
        self._leading = False
        self._identity, self._batch_numbers = uuid.uuid4().hex, itertools.count(1)

    @property
    def buffered_decisions(self) -> int:
        return len(self._waiting.decisions) + len(self._storing.decisions)

    @property
    def is_behind(self) -> bool:
        """Whether more rows of the mirror would only wait in memory."""
        with self._lock:
            return sum(map(len, self._waiting.mirror.values())) >= MOST_WAITING_ROWS

    @property
    def lag(self) -> float:
        """The age of the oldest report that is not stored yet."""
        oldest = self._storing.oldest or self._waiting.oldest
        return max(time.time() - oldest, 0) if oldest else 0.0

    def collect(self, report: Report, leading: bool) -> None:
        batch = self._encoder.encode(report)
        self._count_unstorable(batch.unencodable)
        with self._lock:
            self._leading = leading
            self.dropped_decisions += report.totals.dropped_decisions
            room = self._buffer_bytes - self._storing.decision_bytes
            self._count_dropped(self._waiting.absorb(batch, room))

    def flush(self, lease_lapsed: bool = False) -> bool:
        """Returns whether it stored anything. If it raises, the rows wait for the next call."""
        with self._lock:
            if self._leading and lease_lapsed:
                return False  # The next report will tell whether the mirror is a successor's by now.
        retried = self._store()  # A batch that failed goes alone and unchanged, since it may have been stored.
        with self._lock:
            self._storing, self._waiting = self._waiting, Batch()
        return self._store() or retried

    def _store(self) -> bool:
        with self._lock:
            if not self._leading:
                self._storing.forget_mirror()
        if not (batch := self._storing):
            self._storing = Batch()
            return False
        batch.receipt = batch.receipt or (self._identity, next(self._batch_numbers))
        losses = store(batch)
        self._storing = Batch()
        self._count_unstorable(losses)
        return True

    def _count_unstorable(self, losses: list[Loss]) -> None:
        if not losses:
            return
        table, key, error = losses[0]
        logger.error(
            "Left out %s of the records. The %s %.200r cannot be stored: %s", len(losses), table, key, first_line(error)
        )
        with self._lock:
            self.unstorable_records += len(losses)
            self._count_dropped(sum(loss.table is DECISIONS for loss in losses))

    def _count_dropped(self, count: int) -> None:
        if count:
            self.dropped_decisions += count
            self._waiting.buckets[bucket_start(time.time())]["dropped_decisions"] += count
