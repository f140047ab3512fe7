"""Decides when a Celery worker takes tasks."""

from typing import Any

from celery import bootsteps

from scheduler_core.worker import live
from scheduler_core.worker.app import TASK_QUEUE

GATE_SECONDS = 0.5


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
