"""Which namespaces a user may read."""

from django.conf import settings
from django.db import models


class UserLimit(models.Model):
    """A user without this row reads the whole cluster, and so does an admin."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="limit")
    namespaces = models.JSONField(default=list)
    groups = models.JSONField(default=list)  # As the sign-on proxy last named them. The user's tokens go by these too.

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"The limit of {self.user}"

    @property
    def reach(self) -> str:
        return ", ".join(self.namespaces) or "no namespace"


class GroupGrant(models.Model):
    """What the limited members of a sign-on group may read, beside their own namespaces."""

    name = models.CharField(max_length=255, unique=True)
    whole_cluster = models.BooleanField(default=False)
    namespaces = models.JSONField(default=list)

    class Meta:
        ordering = ["name"]
        verbose_name = "sign-on group"

    def __str__(self) -> str:
        return self.name

    @property
    def reach(self) -> str:
        return "the whole cluster" if self.whole_cluster else ", ".join(self.namespaces) or "no namespace"
