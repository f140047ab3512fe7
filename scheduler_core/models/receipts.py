"""Lets a worker learn whether a batch of records was stored when the answer to its COMMIT was lost."""

from django.db import models


class BatchReceipt(models.Model):
    """The last batch that one run of a worker has stored. It is written in that batch's own transaction."""

    recorder = models.TextField(primary_key=True)
    number = models.BigIntegerField()
    stored_at = models.DateTimeField()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.recorder} {self.number}"
