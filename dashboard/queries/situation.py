"""What every page must say before anything else: who schedules, and whether what it shows can be trusted."""

from dataclasses import dataclass

from scheduler_core.models import Controls, Worker
from scheduler_core.models.workers import is_burst

KEPT_IN_VIEW = 50


@dataclass
class Situation:
    worker: Worker | None  # The leader; failing that, the best that there is.
    standbys: list[Worker]
    controls: Controls

    @classmethod
    def read(cls) -> "Situation":
        workers = sorted(Worker.objects.all()[:KEPT_IN_VIEW], key=lambda one: (not one.alive, not one.leading))
        alive = [one for one in workers if one.alive]
        # Among the dead, an old one may have been killed while it led, so only the time counts.
        best = alive[0] if alive else max(workers, key=lambda one: one.seen_at, default=None)
        return cls(best, alive[1:], Controls.current())

    @property
    def observing(self) -> bool:
        return self.worker is not None and self.worker.observe

    @property
    def in_a_burst(self) -> bool:
        return self.worker is not None and not self.obstacle and is_burst(self.worker.queue_lengths)

    @property
    def obstacle(self) -> str:
        """Why nothing is being decided, if nothing is."""
        if self.worker is None:
            return "No worker has started yet"
        if not self.worker.alive:
            return "The worker has stopped" if self.worker.stopped else "The worker is silent"
        if self.worker.problem:
            return "The API server cannot be reached"
        if not self.worker.synced:
            return "The worker is still reading the cluster"
        if not self.worker.leading:
            return "No worker leads"
        return "Binding is paused" if self.controls.binding_paused and not self.observing else ""
