"""The cluster whose records a shared database holds."""

from django.db import models


class OwnerRecord(models.Model):
    """One row, which the first `berth worker` writes."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    address = models.TextField()  # The API server's, as the last worker to start knew it.
    uid = models.TextField(blank=True)  # Of kube-system. Empty if no worker was allowed to read it.

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_owner")]
        default_permissions = []

    def __str__(self) -> str:
        return self.address
