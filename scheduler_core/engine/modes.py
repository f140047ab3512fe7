"""What a scheduler does with a pod whose turn has come: places it, or only watches."""

from typing import Protocol

from scheduler_core.cluster.slices import Sliced
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.scheduling.plan import Unit
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod


class Mode(Protocol):
    def takes(self, pod: Pod) -> bool:
        """Whether this pending pod belongs in the queue."""

    @property
    def ready(self) -> bool:
        """Whether it can take a pod just now."""

    def ready_for(self, namespace: str) -> bool:
        """False while a namespace's binds hang, so that they delay no other namespace."""

    @property
    def next_due(self) -> float: ...

    def attempt(self, unit: Unit) -> Sliced[None]:
        """Judges the unit, and sees that each member is bound or goes back in the queue. It acts only at its end."""

    def fail(self, entry: QueuedPod, error: Exception) -> None:
        """`attempt` raised, or a PreEnqueue plugin did. The pod is to be tried again after its backoff."""

    def notice(self, obj: Object) -> None:
        """An object is about to be applied."""

    def release(self, uid: str, deleted: bool) -> None:
        """A pod waits no longer."""

    def pause(self, binding: bool, preemption: bool) -> None: ...

    def run_timers(self) -> None: ...

    def send_gang_binds(self) -> bool:
        """Returns whether some members of a placed gang must wait for other binds to end."""

    def stop(self) -> None: ...
