"""The Celery app. The web process sends tasks through it, and a worker runs them beside the scheduler."""

from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import connections

TASK_QUEUE = "berth"
BROKER_TIMEOUT_SECONDS = 2


def _broker() -> dict[str, Any]:
    if settings.REDIS_URL:
        options = {"socket_connect_timeout": BROKER_TIMEOUT_SECONDS, "socket_timeout": 5, "socket_keepalive": True}
        return {"broker_url": settings.REDIS_URL, "broker_transport_options": options}
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "scheduler_core.worker.folder_broker:Transport",
        "broker_transport_options": {"folder": str(settings.BERTH_BROKER_FOLDER)},
    }


# Celery's own Django support is left out: it puts the working directory on the import path and loads every view.
app = Celery("berth", fixups=[])
app.conf.update(
    _broker(),
    imports=["scheduler_core.worker.questions.tasks"],
    accept_content=["json"],
    task_serializer="json",
    task_default_queue=TASK_QUEUE,
    task_ignore_result=True,  # A task stores its answer in the database.
    task_publish_retry_policy={"max_retries": 1, "interval_start": 0},  # A person is waiting for the page.
    broker_connection_timeout=BROKER_TIMEOUT_SECONDS,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=1,
    worker_cancel_long_running_tasks_on_connection_loss=True,
)


@signals.task_postrun.connect  # type: ignore[untyped-decorator]
def _close_database(**details: Any) -> None:
    """A connection that idles in a pool thread would fail the next task after the database restarts."""
    if not details["task"].request.is_eager:
        connections.close_all()
