"""What every page must say before anything else: who schedules, and whether what it shows can be trusted."""

from dataclasses import dataclass
from functools import cached_property

from django.conf import settings

from scheduler_core.full_disk import full_disk_at
from scheduler_core.models import Controls, Worker
from scheduler_core.models.workers import is_burst

MOST_WORKERS = 50
NO_LEADER = "No worker leads"


@dataclass
class Situation:
    worker: Worker | None  # The leader; failing that, a standby, or the worker that was seen last.
    standbys: list[Worker]
    controls: Controls

    @classmethod
    def read(cls) -> "Situation":
        workers = sorted(Worker.objects.all()[:MOST_WORKERS], key=lambda one: (not one.alive, not one.leading))
        alive = [one for one in workers if one.alive]
        # A worker that was killed long ago may still be marked as leading, so the dead are ranked by time alone.
        best = alive[0] if alive else max(workers, key=lambda one: one.seen_at, default=None)
        return cls(best, alive[1:], Controls.current())

    @property
    def observing(self) -> bool:
        return self.worker is not None and self.worker.observe

    @property
    def up_to_date(self) -> bool:
        """Whether a leader hears the cluster, and can store what it hears."""
        worker = self.worker
        return worker is not None and worker.alive and worker.leading and not (worker.problem or worker.full_disk)

    @property
    def other_leader(self) -> str:
        """Who holds the Lease, while a worker here could lead and none does."""
        return self.worker.leader if self.worker and self.obstacle == NO_LEADER else ""

    @property
    def in_a_burst(self) -> bool:
        return self.worker is not None and not self.obstacle and is_burst(self.worker.queue_lengths)

    @cached_property
    def full_disk(self) -> str:
        """Names the disk, if the worker's records or its heartbeat find no room there."""
        if self.worker and self.worker.alive:
            return self.worker.full_disk
        return "" if settings.DATABASE_URL else full_disk_at(settings.BERTH_DATA_DIR)

    @property
    def obstacle(self) -> str:
        """Why nothing is being decided or recorded, if that is so."""
        if self.full_disk:
            return self.full_disk.removesuffix(".")
        if self.worker is None:
            return "No worker has started yet"
        if not self.worker.alive:
            return "The worker has stopped" if self.worker.stopped else "The worker is silent"
        if self.worker.problem:
            return "The API server cannot be reached"
        if not self.worker.synced:
            return "The worker is still reading the cluster"
        if not self.worker.leading:
            return NO_LEADER
        return "Binding is paused" if self.controls.binding_paused and not self.observing else ""
