"""Each worker's heartbeat."""

from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from scheduler_core.engine.queue.scheduling_queue import Place

SILENT_AFTER = timedelta(seconds=10)
BURST = 200  # Pods that wait for nothing but their turn.


def is_burst(queue_lengths: dict[str, int]) -> bool:
    return queue_lengths.get(Place.ACTIVE, 0) >= BURST


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> Self:
        return self.filter(stopped=False, seen_at__gte=timezone.now() - SILENT_AFTER)

    def warm(self) -> Self:
        """Those whose cache holds the whole cluster."""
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
    problem = models.TextField(blank=True)
    heard_at = models.DateTimeField(null=True)
    leader = models.TextField(blank=True)
    forbidden_kinds = models.JSONField(default=list)
    drift = models.IntegerField(default=0)
    undecodable = models.IntegerField(default=0)
    dropped_events = models.IntegerField(default=0)

    revision = models.IntegerField(null=True)
    started_with_revision = models.IntegerField(null=True)  # Its client limits and its Lease are this one's.
    policy_error = models.TextField(blank=True)  # Why it does not run the active revision.
    limiters = models.JSONField(default=list)  # Each an engine.reports.LimiterState.
    queue_lengths = models.JSONField(default=dict)
    dropped_decisions = models.IntegerField(default=0)  # That could not be stored since it started.
    full_disk = models.TextField(blank=True, db_default="")  # Names the disk, while its records find no room there.
    broker_problem = models.TextField(blank=True)  # Why its hints reach no browser.

    objects = WorkerQuerySet.as_manager()

    class Meta:
        ordering = ["-seen_at"]
        default_permissions = []

    def __str__(self) -> str:
        return self.name

    @property
    def alive(self) -> bool:
        return not self.stopped and timezone.now() - self.seen_at <= SILENT_AFTER
