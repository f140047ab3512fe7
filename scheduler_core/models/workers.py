"""Each worker's heartbeat, and the cluster that the workers of a database serve."""

from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from scheduler_core.engine.queue.queued_pod import Place
from scheduler_core.models.scoping import MessageField
from scheduler_core.objects.releases import unknown_release_warning

SILENT_AFTER = timedelta(seconds=10)
BURST = 200  # With this many pods in the active queue, pages refresh less often.


def is_burst(queue_lengths: dict[str, int]) -> bool:
    return queue_lengths.get(Place.ACTIVE, 0) >= BURST


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> Self:
        return self.filter(stopped=False, seen_at__gte=timezone.now() - SILENT_AFTER)

    def warm(self) -> Self:
        """Live workers whose cache holds the whole cluster."""
        return self.alive().filter(synced=True)


class Worker(models.Model):
    """The row outlives its process, so that pages can say how old their state is."""

    class Source(models.TextChoices):
        CLUSTER = "cluster"
        DEMO = "demo"
        DUMP = "dump"

    name = models.TextField(primary_key=True)  # Also its name in the Lease.
    source = models.TextField(choices=Source, default=Source.CLUSTER)
    cluster = models.TextField(blank=True)  # The API server's address, or the dump's files.
    observe = models.BooleanField(default=False)
    replace_default_scheduler = models.BooleanField(default=False)
    needs_election = models.BooleanField(default=False)  # It refuses `leaderElect: false`.
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)  # When its loop last answered.
    stopped = models.BooleanField(default=False)
    leading = models.BooleanField(default=False)

    # As in engine.ports.SourceStatus.
    synced = models.BooleanField(default=False)
    problem = MessageField(blank=True)
    heard_at = models.DateTimeField(null=True)
    leader = models.TextField(blank=True)
    forbidden_kinds = models.JSONField(default=list)
    kubernetes_version = models.TextField(blank=True, db_default="")
    drift = models.IntegerField(default=0)
    undecodable = models.IntegerField(default=0)
    dropped_events = models.IntegerField(default=0)

    revision = models.IntegerField(null=True)
    started_with_revision = models.IntegerField(null=True)  # Sets its client limits and Lease until a restart.
    policy_error = models.TextField(blank=True)  # Why it does not run the active revision.
    limiters = models.JSONField(default=list)  # Each is a LimiterState.
    queue_lengths = models.JSONField(default=dict)
    dropped_decisions = models.IntegerField(default=0)  # Decisions not stored since the worker started.
    full_disk = models.TextField(blank=True, db_default="")  # Names the disk, while its records find no room there.
    broker_problem = models.TextField(blank=True)  # Why it cannot tell open pages of changes.

    objects = WorkerQuerySet.as_manager()

    class Meta:
        ordering = ["-seen_at"]
        default_permissions = []

    def __str__(self) -> str:
        return self.name

    @property
    def alive(self) -> bool:
        return not self.stopped and timezone.now() - self.seen_at <= SILENT_AFTER

    @property
    def release_warning(self) -> str:
        return unknown_release_warning(self.kubernetes_version)


class OwnerRecord(models.Model):
    """The cluster whose records a shared database holds. The first `berth worker` writes the one row."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    address = models.TextField()  # The API server's, as the last worker to start knew it.
    uid = models.TextField(blank=True)  # Of kube-system. Empty if no worker was allowed to read it.

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_owner")]
        default_permissions = []

    def __str__(self) -> str:
        return self.address
