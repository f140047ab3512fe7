"""A thread that repeats one job, and outlasts a database that is down or hangs."""

import logging
import threading
from collections.abc import Callable

import django.db

from scheduler_core.errors import first_line
from scheduler_core.worker.loop_thread import LoopEnded
from scheduler_core.worker.watchdog import Watchdog

logger = logging.getLogger(__name__)


class Periodic:
    def __init__(
        self, name: str, seconds: float, job: Callable[[], object], on_crash: Callable[[BaseException], None]
    ) -> None:
        """A job that returns True has more to do, and is run again without a pause."""
        self._name, self._seconds, self._job, self._on_crash = name, seconds, job, on_crash
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._failing = False

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> bool:
        """Returns whether the thread has ended."""
        self._stopping.set()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        try:
            watchdog = Watchdog(self._stopping)
            while not self._stopping.wait(0 if self._attempt(watchdog) is True else self._seconds):
                pass
        except LoopEnded:
            pass
        except BaseException as error:
            self._on_crash(error)
        finally:
            django.db.connection.close()

    def _attempt(self, watchdog: Watchdog) -> object:
        try:
            with watchdog.watching():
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
