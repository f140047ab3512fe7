"""The life of a worker process.

The scheduler runs beside Celery, and so whether the broker is up or not. It is no task, since a broker redelivers a
task that never ends, and a shutdown waits for it.
"""

import gc
import logging
import os
import signal
import threading

from scheduler_core.errors import BadInput
from scheduler_core.signals import on_second_signal
from scheduler_core.worker import live
from scheduler_core.worker.app import TASK_QUEUE, app
from scheduler_core.worker.garbage import tune_garbage_collector
from scheduler_core.worker.questions.asking import TASK_THREADS
from scheduler_core.worker.runtime import Runtime
from scheduler_core.worker.task_gate import TaskGate

logger = logging.getLogger(__name__)


def _exit_at_once() -> None:
    logger.warning("Stopping at once. Decisions that are not stored and events that are not sent are lost.")
    os._exit(1)


def run_worker(runtime: Runtime, supervised: bool) -> int:
    """Returns the exit status, once a signal has come or a thread has died. The caller must then end the process."""
    app.steps["consumer"].add(TaskGate)
    worker = app.WorkController(
        pool="threads",
        concurrency=TASK_THREADS,
        exclude_queues=[TASK_QUEUE],
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    gc.collect()
    tune_garbage_collector()
    runtime.start()
    live.runtime = runtime

    def run_celery() -> None:
        try:
            worker.start()
        finally:
            runtime.finish(RuntimeError("Celery stopped."))

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Celery sees a signal late when its broker is down. The Lease cannot wait, so this thread takes them.
        threading.Thread(target=run_celery, name="celery", daemon=True).start()
        runtime.finished.result()
    except KeyboardInterrupt:
        runtime.finish()
    # A launcher sends a signal of its own beside the user's, and takes the user's second one itself.
    on_second_signal(lambda: None if supervised else _exit_at_once())
    live.runtime = None
    runtime.stop()

    error = runtime.finished.result()
    if isinstance(error, BadInput):
        raise error
    if error:
        logger.critical("The worker cannot go on.", exc_info=error)
    return 1 if error else 0
