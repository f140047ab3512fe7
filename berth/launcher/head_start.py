"""On a new data folder, the loop places the pods that wait before Django, the database and the pages are set up.

A database that does not exist yet holds no revision and no pause that the loop would have to obey. The decisions wait
in the scheduler's journal, and the recorder takes them once it runs.
"""

import logging
import logging.config
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from django.conf import settings

from scheduler_core.engine.ports import SourceStatus
from scheduler_core.engine.reporting.journal import BUFFERED_DECISIONS
from scheduler_core.policy.loading import load_policy
from scheduler_core.policy.pool import confined_to
from scheduler_core.sources.kube.source import KubeSource
from scheduler_core.worker.early_loop import EarlyLoop
from scheduler_core.worker.garbage import tune_garbage_collector
from scheduler_core.worker.loop_thread import LoopEnded, LoopThread
from scheduler_core.worker.options import Options

if TYPE_CHECKING:
    from scheduler_core.worker.runtime import Runtime

FIRST_REVISION = 1
LONGEST_SECONDS = 10
QUIET_SECONDS = 0.5
MOST_DECISIONS = BUFFERED_DECISIONS // 3  # The loop goes on deciding while the database is made.
STOP_SECONDS = 7

logger = logging.getLogger(__name__)


class HeadStart:
    """The loop runs from the start of the `with` block. An error that ends the block makes it give up the Lease."""

    def __init__(self, early: EarlyLoop, given_policy: str | None, options: Options) -> None:
        self.stopping = False
        self._target, self._given, self._options = early.target, given_policy, options
        self._loaded = load_policy("default" if given_policy is None else given_policy)
        options.check(self._loaded)
        policy = confined_to(options.pool, self._loaded)
        self._source = KubeSource(early.clients, policy.client, policy.election)
        self._loop = LoopThread(self._source, policy, FIRST_REVISION, early=early)
        self._loop.scheduler.decide_at_most(2 * MOST_DECISIONS)

    def __enter__(self) -> Self:
        logging.config.dictConfig(settings.LOGGING)
        for warning in self._loaded.warnings:
            logger.warning("Policy revision %s: %s", FIRST_REVISION, warning)
        logger.info("The pods that wait go first. The pages start after them, within about %s s.", LONGEST_SECONDS)
        tune_garbage_collector()
        signal.signal(signal.SIGTERM, self._stop)
        self._loop.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.stop()
        self._loop.join(STOP_SECONDS)

    def wait(self) -> None:
        """Until the loop has nothing more to decide, or its decisions and the pages have waited long enough."""
        scheduler, deadline, before = self._loop.scheduler, time.monotonic() + LONGEST_SECONDS, None

        def look() -> tuple[SourceStatus, int, bool]:
            return self._source.status, scheduler.unreported_decisions, scheduler.has_pods_to_try

        with suppress(LoopEnded, TimeoutError):
            while not self.stopping and (left := deadline - time.monotonic()) > 0:
                status, decided, has_more = self._loop.call(look, left)
                if status.problem or (decided == before and not has_more) or decided >= MOST_DECISIONS:
                    return
                before = decided if status.synced else None
                time.sleep(QUIET_SECONDS)

    def runtime(self) -> "Runtime":
        """Call it once the database is made. It stores the policy that the loop has been using."""
        from berth.processes.worker import with_target
        from scheduler_core.models.policy_files import import_loaded, import_policy
        from scheduler_core.worker.runtime import Runtime

        if self._given is None:
            import_policy(None, first=self._loaded.document)
        else:
            import_loaded(self._loaded, self._given, self._options.check)
        return Runtime(self._source.identity, self._loop, with_target(self._options, self._target))

    def _stop(self, *_: object) -> None:
        """The start goes on, since only the database can keep the decisions that have been made."""
        self.stopping = True
        self._loop.stop()
