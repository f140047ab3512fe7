"""Stands between the loop and the database, so that neither waits for the other.

One thread calls `collect`, which takes a report and keeps its rows. Another calls `flush`, which stores them.
"""

import logging
import threading
import time

from django.db import DataError

from scheduler_core.engine.reports import Report
from scheduler_core.models.buckets import bucket_start
from scheduler_core.worker.records.batch import Batch
from scheduler_core.worker.records.encoder import Encoder
from scheduler_core.worker.records.writer import store

BUFFER_BYTES = 128 << 20

# What a value causes, and not an outage. Trying again would hold up every later record, and exiting every later pod.
UNSTORABLE = (DataError, ValueError, OverflowError)

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, buffer_bytes: int = BUFFER_BYTES) -> None:
        self.dropped_decisions = 0
        self._buffer_bytes = buffer_bytes
        self._encoder = Encoder()
        self._lock = threading.Lock()
        self._waiting, self._storing = Batch(), Batch()
        self._leading = False

    @property
    def buffered_decisions(self) -> int:
        return len(self._waiting.decisions) + len(self._storing.decisions)

    @property
    def lag(self) -> float:
        """The age of the oldest report that is not stored yet."""
        oldest = self._storing.oldest or self._waiting.oldest
        return max(time.time() - oldest, 0) if oldest else 0.0

    def collect(self, report: Report, leading: bool) -> None:
        lost = 0
        try:
            batch = self._encoder.encode(report)
        except UNSTORABLE:
            logger.exception("A report cannot be encoded, and is dropped.")
            batch, lost = Batch(), len(report.decisions)
        with self._lock:
            self._leading = leading
            self.dropped_decisions += report.totals.dropped_decisions
            room = self._buffer_bytes - self._storing.decision_bytes
            self._count_dropped(lost + self._waiting.absorb(batch, room))

    def flush(self, lease_lapsed: bool = False) -> bool:
        """Returns whether it stored anything. If it raises, the rows wait for the next call."""
        with self._lock:
            if self._leading and lease_lapsed:
                return False  # The next report will tell whether the mirror is a successor's by now.
            batch, self._waiting = self._waiting, Batch()
            self._storing = batch
            if not self._leading:
                batch.forget_mirror()
        try:
            if batch:
                store(batch)
        except UNSTORABLE:
            logger.exception("The database refused a batch of records, which is dropped.")
            with self._lock:
                self._count_dropped(len(batch.decisions))
        except BaseException:
            with self._lock:
                newer, self._waiting, self._storing = self._waiting, batch, Batch()
                self._count_dropped(batch.absorb(newer, self._buffer_bytes))
            raise
        self._storing = Batch()
        return bool(batch)

    def _count_dropped(self, count: int) -> None:
        if count:
            self.dropped_decisions += count
            self._waiting.buckets[bucket_start(time.time())]["dropped_decisions"] += count
