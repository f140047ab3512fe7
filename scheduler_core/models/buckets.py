"""Totals over time, so that charts read no decisions."""

from django.db import models

from scheduler_core.models.scoping import WholeClusterOnly

BUCKET_SECONDS = 10


def bucket_start(seconds: float) -> int:
    return int(seconds // BUCKET_SECONDS * BUCKET_SECONDS)


class Bucket(models.Model):
    """The totals of ten seconds. A period in which nothing happened has no row."""

    start = models.DateTimeField(primary_key=True)
    attempts = models.IntegerField(default=0)
    bound = models.IntegerField(default=0)
    unschedulable = models.IntegerField(default=0)
    errors = models.IntegerField(default=0)
    victims = models.IntegerField(default=0)
    cycle_seconds = models.FloatField(default=0)  # The sum over all attempts.
    waited_seconds = models.FloatField(default=0)  # The sum over the pods that were bound.
    written = models.IntegerField(default=0)
    unchanged = models.IntegerField(default=0)
    held_back = models.IntegerField(default=0)
    dropped_decisions = models.IntegerField(default=0)

    objects = WholeClusterOnly["Bucket"]()

    class Meta:
        ordering = ["start"]
        default_permissions = []

    def __str__(self) -> str:
        return f"{BUCKET_SECONDS} s from {self.start}"
