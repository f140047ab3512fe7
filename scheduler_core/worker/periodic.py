"""A thread that repeats one job, and outlasts a database that is down or hangs."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext

import django.db

from scheduler_core.errors import first_line
from scheduler_core.worker.loop_thread import LoopEnded
from scheduler_core.worker.watchdog import Watchdog

CUT_SECONDS = 6  # A connection that is still being made cannot be cut, and times out after 5 s.

logger = logging.getLogger(__name__)


class Periodic:
    def __init__(
        self,
        name: str,
        seconds: float,
        job: Callable[[], object],
        on_crash: Callable[[BaseException], None],
        *,
        uses_database: bool = True,
    ) -> None:
        """A job that returns True has more to do, and is run again without a pause."""
        self._name, self._seconds, self._job, self._on_crash = name, seconds, job, on_crash
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._uses_database = uses_database
        self._watchdog: Watchdog | None = None
        self._failing = False

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float | None) -> bool:
        """Returns whether the thread has ended."""
        self._stopping.set()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def stop_or_cut(self, timeout: float) -> bool:
        """As `stop`, but a job that outlasts the timeout loses its connection to PostgreSQL."""
        if not self.stop(timeout) and self._watchdog:
            self._watchdog.cut_now()
        return self.stop(CUT_SECONDS)

    def _run(self) -> None:
        try:
            with Watchdog() if self._uses_database else nullcontext() as self._watchdog:
                while not self._stopping.wait(0 if self._attempt() is True else self._seconds):
                    pass
        except LoopEnded:
            pass
        except BaseException as error:
            self._on_crash(error)
        finally:
            django.db.connection.close()

    def _attempt(self) -> object:
        try:
            with self._watchdog.watching() if self._watchdog else nullcontext():
                more = self._job()
        except django.db.Error as error:
            django.db.connection.close()
            if not self._failing:
                logger.warning("The %s waits for the database: %s", self._name, first_line(error))
            self._failing = True
            return False
        if self._failing:
            logger.info("The %s has the database again.", self._name)
        self._failing = False
        return more
