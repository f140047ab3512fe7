"""The queues of the leader's policy, and what happened in each over time."""

from django.db import models

QUEUE_BUCKET_SECONDS = 60


class QueueRecord(models.Model):
    """As framework.results.QueueStanding. Amounts include the queues below it."""

    name = models.TextField(primary_key=True)
    parent = models.TextField(blank=True)
    weight = models.FloatField(default=1)
    guarantee = models.JSONField(default=dict)  # As objects.quantity.Amounts.
    limit = models.JSONField(default=dict)
    use = models.JSONField(default=dict)
    share = models.FloatField(default=0)
    waiting = models.IntegerField(default=0)  # Its own pods.

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.name


class QueueBucket(models.Model):
    """The totals of one queue's own pods in one minute. A minute in which nothing happened has no row."""

    queue = models.TextField()
    start = models.DateTimeField()
    bound = models.IntegerField(default=0)
    waited_seconds = models.FloatField(default=0)  # The sum over the pods that were bound.
    victims = models.IntegerField(default=0)

    class Meta:
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["start", "queue"], name="one_bucket_a_queue_and_minute")]

    def __str__(self) -> str:
        return f"{self.queue} from {self.start}"
