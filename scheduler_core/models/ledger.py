"""What was written to each pod's status, and what was not."""

from django.db import models


class LedgerRecord(models.Model):
    """It lasts as long as its pod."""

    uid = models.TextField(primary_key=True)
    namespace = models.TextField()
    name = models.TextField()
    written = models.IntegerField(default=0)
    unchanged = models.IntegerField(default=0)
    held_back = models.IntegerField(default=0)
    written_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)  # When `held_text` will be written.
    written_text = models.TextField(blank=True)
    held_text = models.TextField(blank=True)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
