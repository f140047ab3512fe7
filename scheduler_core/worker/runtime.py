"""The scheduler and the threads that serve it. Each does one job, so a slow database or broker holds up no other."""

import gc
import logging
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

import django.db
from django.conf import settings

from scheduler_core.engine.reporting.reports import Report
from scheduler_core.errors import BadInput, first_line
from scheduler_core.full_disk import full_disk_behind
from scheduler_core.models import Worker
from scheduler_core.models.policy_files import PolicyFile
from scheduler_core.worker.controls_poller import ControlsPoller
from scheduler_core.worker.garbage import SWEEP_SECONDS
from scheduler_core.worker.heartbeat import Heartbeat, LoopState
from scheduler_core.worker.loop_thread import LoopEnded, LoopThread
from scheduler_core.worker.metrics import Metrics
from scheduler_core.worker.options import Options
from scheduler_core.worker.page_notifier import PageNotifier
from scheduler_core.worker.periodic import Periodic
from scheduler_core.worker.rechecker import Rechecker
from scheduler_core.worker.recorder import Recorder
from scheduler_core.worker.records.retention import Retention
from scheduler_core.worker.watchdog import Watchdog

# Together these two stay under the second of records that a killed worker may lose.
COLLECT_SECONDS = 0.25
STORE_SECONDS = 0.5
RESTING_COLLECT_SECONDS = 1  # With nothing to record. Waking the loop is a large part of what a worker at rest costs.
POLL_SECONDS = 0.5
PRUNE_SECONDS = 0.5
SOURCE_STOP_SECONDS = 9.0
STORE_STOP_SECONDS = 5.0

logger = logging.getLogger(__name__)


class Runtime:
    def __init__(self, name: str, loop: LoopThread, options: Options, file: PolicyFile | None = None) -> None:
        self.name, self.loop, self.options = name, loop, options
        policy, revision = loop.scheduler.policy, loop.scheduler.revision or 0
        self.controls = ControlsPoller(self.loop, options, policy, revision, file)
        self.recorder = Recorder()
        self.metrics: Metrics | None = None
        self.loop_state = LoopState(at=time.time())
        self.finished: Future[BaseException | None] = Future()  # The worker must exit, for this reason.
        self._has_warm_peer = False
        self._full_disk = ""
        self._notifier = PageNotifier()
        self._heartbeat = Heartbeat(name, options, revision)
        self._retention = Retention()
        self._rechecker = Rechecker(self.loop.scheduler, self.loop.call)
        self._collecting = Periodic("collector", COLLECT_SECONDS, self._collect, self.finish, uses_database=False)
        self._storing = Periodic("recorder", STORE_SECONDS, self._store, self.finish)
        self._polling = Periodic("controls poller", POLL_SECONDS, self._poll, self.finish)
        self._pruning = Periodic("pruner", PRUNE_SECONDS, self._prune, self.finish)
        sweeping = Periodic("garbage collector", SWEEP_SECONDS, gc.collect, self.finish, uses_database=False)
        self._threads = [self._collecting, self._storing, self._polling, self._pruning, sweeping]
        if settings.REDIS_URL:
            notifying = Periodic(
                "page notifier", COLLECT_SECONDS, self._notifier.send, self.finish, uses_database=False
            )
            self._threads.append(notifying)

    @property
    def takes_tasks(self) -> bool:
        """A task shares the GIL with the loop, so a leader takes one only when no one else can."""
        return self.loop_state.warm and not (self.loop_state.leading and self._has_warm_peer)

    def measure(self) -> Metrics:
        """Metrics cost a little on every bind, so they are kept only if someone asks before the start."""
        self.metrics = metrics = Metrics()
        metrics.watch(lambda: self.loop_state, self.recorder)
        metrics.gauge("berth_policy_revision", "The revision in use.", lambda: self.controls.revision)
        metrics.gauge("berth_broker_reachable", "0 while pages are not live.", lambda: not self._notifier.problem)
        return metrics

    def start(self) -> None:
        self.controls.begin()
        self.loop.ended.add_done_callback(lambda ended: self.finish(ended.exception()))
        self.loop.start()
        for thread in self._threads:
            thread.start()

    def finish(self, error: BaseException | None = None) -> None:
        with suppress(InvalidStateError):  # The first reason counts.
            self.finished.set_result(error)

    def stop(self) -> None:
        """Finishes the binds, gives up the Lease, stores what is left, and waits for the events to be sent.

        Events come last, since they can take long and matter least to a process that is killed meanwhile.
        """
        self._polling.stop(0)
        self._pruning.stop(0)
        self._collecting.stop(1)  # First, or it would see the hand-over as a lost Lease and drop mirror rows.
        self.loop.stop()
        if self.loop.wait_to_stand_by(SOURCE_STOP_SECONDS) and self._collecting.stop(1):
            # With the Lease given up, the mirror is the successor's, where there can be one.
            last = self.loop_state._replace(leading=self.loop_state.leading and not settings.REDIS_URL)
            with suppress(TimeoutError):
                while self._take(self._last_report(), last):
                    pass
        if django.db.connection.vendor == "sqlite":  # A write to it cannot hang, but a large one takes its time.
            self._storing.stop(None)
        if self._storing.stop_or_cut(STORE_STOP_SECONDS):
            self._store_the_rest()
        else:
            logger.error("%s decisions could not be stored: the database hangs.", self.recorder.buffered_decisions)
        self._pruning.stop(1)
        self.loop.join(SOURCE_STOP_SECONDS)

    def _last_report(self) -> Report:
        try:
            return self.loop.call(self.loop.scheduler.report, SOURCE_STOP_SECONDS)
        except LoopEnded:
            return self.loop.scheduler.report()

    def _store_the_rest(self) -> None:
        try:
            django.db.connection.close()  # This thread's dates from the start, and the database may have restarted.
            with Watchdog() as watchdog, watchdog.watching():
                self.recorder.flush()
                if self._polling.stop_or_cut(1):  # Or its beat could come after the last.
                    self.loop_state = self.loop_state._replace(leading=False)
                    self._beat(stopped=True)
        except django.db.Error as error:
            logger.error("%s decisions could not be stored: %s", self.recorder.buffered_decisions, first_line(error))

    def _collect(self) -> bool:
        scheduler, source = self.loop.scheduler, self.loop.source
        is_as_before = scheduler.leading == self.loop_state.leading and not scheduler.has_news
        if is_as_before and 0 <= time.time() - self.loop_state.at < RESTING_COLLECT_SECONDS:
            return False
        report, leading, status = self.loop.call(lambda: (scheduler.report(), scheduler.leading, source.status))
        if leading != self.loop_state.leading:
            role = "observes, and changes nothing" if self.options.observe else "leads" if leading else "stands by"
            logger.info("%s %s.", self.name, role, extra={"leading": leading})
        if status.problem and not self.loop_state.status.problem:
            logger.warning("The worker has trouble with the cluster: %s", status.problem)
        elif self.loop_state.status.problem and not status.problem:
            logger.info("The worker has the cluster again.")
        self.loop_state = LoopState(time.time(), leading, status, tuple(report.limiters), report.queue_lengths)
        return self._take(report, self.loop_state) and not (self.recorder.is_behind or scheduler.is_busy_binding)

    def _take(self, report: Report, loop_state: LoopState) -> bool:
        """Returns whether the scheduler has more to report."""
        self.recorder.collect(report, loop_state.leading)
        if self.metrics:
            self.metrics.count(report, loop_state.leading)
        return not report.caught_up

    def _store(self) -> None:
        try:
            stored = self.recorder.flush(self.loop.source.lease_lapsed)
        except django.db.Error as error:
            # The heartbeat only overwrites a row, so it often gets through where new records do not.
            self._full_disk = full_disk_behind(error, settings.BERTH_DATA_DIR)
            raise
        self._full_disk = ""
        if stored:
            self._notifier.announce()

    def _prune(self) -> None:
        """One step a turn even when more is due, so that the recorder gets SQLite's one write lock between two."""
        if self.loop_state.leading:
            self._retention.step()

    def _poll(self) -> None:
        self.controls.poll()
        self._beat()
        if self.loop_state.leading and self._rechecker.step():
            self._notifier.announce()
        if settings.REDIS_URL and self.options.observe:
            _make_way_for_a_scheduler()
        elif settings.REDIS_URL and self.loop_state.leading:
            self._has_warm_peer = Worker.objects.warm().filter(leading=False).exclude(name=self.name).exists()

    def _beat(self, stopped: bool = False) -> None:
        if self._heartbeat.beat(
            self.loop_state,
            stopped=stopped,
            revision=self.controls.revision,
            policy_error=self.controls.error,
            dropped_decisions=self.recorder.dropped_decisions,
            full_disk=self._full_disk,
            broker_problem=self._notifier.problem,
        ):
            self._notifier.announce()


def _make_way_for_a_scheduler() -> None:
    """A scheduler that starts does not wait for an observer, since pods would wait with it."""
    if worker := Worker.objects.alive().filter(observe=False).first():
        raise BadInput(f"This observer stops, since the scheduler {worker.name} now records in the same database.")
