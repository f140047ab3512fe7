"""What a scheduler does with a pod whose turn has come: places it, or only watches."""

from typing import Protocol

from scheduler_core.engine.queue.scheduling_queue import QueuedPod
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod


class Mode(Protocol):
    def takes(self, pod: Pod) -> bool:
        """Whether this pending pod belongs in the queue."""

    @property
    def ready(self) -> bool:
        """Whether it can take a pod just now."""

    @property
    def next_due(self) -> float: ...

    def attempt(self, entry: QueuedPod) -> None:
        """Judges the pod, and sees to it that it is bound or goes back in the queue."""

    def fail(self, entry: QueuedPod, error: Exception) -> None:
        """`attempt` raised."""

    def notice(self, obj: Object) -> None:
        """An object is about to be applied."""

    def release(self, uid: str, deleted: bool) -> None:
        """A pod waits no longer."""

    def pause(self, binding: bool, preemption: bool) -> None: ...

    def run_timers(self) -> None: ...

    def stop(self) -> None: ...
