"""The scheduler as a part of a Celery worker.

It is no task, since a broker redelivers a task that never ends, and a shutdown waits for it.
"""

import threading
from typing import Any

from celery import bootsteps

from scheduler_core.worker import live
from scheduler_core.worker.app import TASK_QUEUE
from scheduler_core.worker.runtime import Runtime

GATE_SECONDS = 0.5


class SchedulerStep(bootsteps.StartStopStep):  # type: ignore[misc]
    """It starts before the worker connects to its broker, and so schedules whether that is up or not."""

    def __init__(self, worker: Any, runtime: Runtime, **options: Any) -> None:
        super().__init__(worker, **options)
        worker.scheduler_step = self
        self._runtime = runtime
        self._lock = threading.Lock()

    def start(self, worker: Any) -> None:
        with self._lock:
            if not self._runtime.finished.done():
                self._runtime.start()
                live.runtime = self._runtime

    def stop(self, worker: Any) -> None:
        with self._lock:
            if live.runtime:
                live.runtime = None
                self._runtime.stop()

    terminate = stop


class TaskGate(bootsteps.StartStopStep):  # type: ignore[misc]
    """Consumes the queue of tasks only while this worker should take them, which leaves them to one that should."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        # Only the consumer's own thread may use its connection.
        self._timer = consumer.timer.call_repeatedly(GATE_SECONDS, consumer.call_soon, (self._adjust, consumer))

    def stop(self, consumer: Any) -> None:
        if timer := getattr(self, "_timer", None):
            timer.cancel()

    shutdown = stop

    def _adjust(self, consumer: Any) -> None:
        wanted = live.runtime is not None and live.runtime.takes_tasks
        if consumer.task_consumer and wanted != consumer.task_consumer.consuming_from(TASK_QUEUE):
            (consumer.add_task_queue if wanted else consumer.cancel_task_queue)(TASK_QUEUE)
