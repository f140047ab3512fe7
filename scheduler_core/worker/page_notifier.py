"""Tells open pages that records have changed. With Redis it has a thread of its own, so recording never waits."""

import asyncio
import logging
import threading

from django.conf import settings

from scheduler_core.models.changes import PAGES_GROUP, ChangeCounter, notify_pages

UNHEARD_GROUP = "probe"

logger = logging.getLogger(__name__)


class PageNotifier:
    def __init__(self) -> None:
        self.problem = ""
        self._due = threading.Event()
        self._runner = asyncio.Runner()  # The channel layer keeps its connection for as long as its loop lasts.

    def announce(self) -> None:
        if settings.REDIS_URL:
            self._due.set()
        else:
            ChangeCounter.bump()

    def send(self) -> None:
        """If nothing has changed, it sends to a group without members, to notice a broker that is down."""
        due = self._due.wait(1)
        self._due.clear()
        problem = self._runner.run(notify_pages(PAGES_GROUP if due or self.problem else UNHEARD_GROUP))
        if problem and not self.problem:
            logger.warning("Pages are not live, as the broker is down: %s", problem)
        elif self.problem and not problem:
            logger.info("The broker is back, and pages are live again.")
        self.problem = problem
