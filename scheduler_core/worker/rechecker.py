"""Keeps the recheck of each watched pod current. With no page open, that costs one small query a turn."""

import logging
import time
from collections.abc import Callable
from functools import partial

from django.db import connection
from django.utils import timezone

from scheduler_core.engine.reporting.recheck import Recheck
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.models import WatchedPod
from scheduler_core.models.decisions import pack_all

MOST_WATCHED = 200
REST_PER_WORK = 50  # So rechecks take at most 2% of the loop's time, however many pages are open.

# Runs a function on the loop's thread, between two cycles.
CallOnLoop = Callable[[Callable[[], Recheck | None]], Recheck | None]

logger = logging.getLogger(__name__)


class Rechecker:
    def __init__(self, scheduler: Scheduler, call: CallOnLoop) -> None:
        self._scheduler, self._call = scheduler, call
        self._rests_until = 0.0
        self._worked = 0.0

    def step(self) -> bool:
        """Returns whether a recheck has changed."""
        if time.monotonic() < self._rests_until or not _is_any_watched():
            return False
        self._worked = 0.0
        changed = self.recheck_all()
        self._rests_until = time.monotonic() + REST_PER_WORK * self._worked
        return changed

    def recheck_all(self) -> bool:
        watched = list(WatchedPod.objects.filter(until__gt=timezone.now()).order_by("-until")[:MOST_WATCHED])
        changed = False
        for one in watched:
            found = self._call(partial(self._recheck, one))
            packed = pack_all([found])[0] if found else b""
            if packed != bytes(one.packed_recheck):
                WatchedPod.objects.filter(pk=one.pk).update(packed_recheck=packed, changed_at=timezone.now())
                changed = True
        return changed

    def _recheck(self, watched: WatchedPod) -> Recheck | None:
        began = time.thread_time()
        try:
            return self._scheduler.recheck(watched.uid, watched.node)
        except Exception:  # It runs plugins. The pod's own attempts report their errors, and the page falls back.
            logger.debug("Could not recheck the pod %s.", watched.uid, exc_info=True)
            return None
        finally:
            self._worked += time.thread_time() - began


def _is_any_watched() -> bool:
    """Raw SQL, because the leader asks twice a second and the ORM takes longer to build the query than to run it."""
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    with connection.cursor() as cursor:
        cursor.execute(f'SELECT 1 FROM {WatchedPod._meta.db_table} WHERE "until" > %s LIMIT 1', [now])
        return cursor.fetchone() is not None
