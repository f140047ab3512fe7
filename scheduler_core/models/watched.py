"""The pods that someone is looking at. A page adds the row, and the leader keeps its recheck current."""

from datetime import timedelta
from functools import cached_property

from django.db import models
from django.utils import timezone

from scheduler_core.engine.reporting.recheck import Recheck
from scheduler_core.models.decisions import unpack
from scheduler_core.models.scoping import current_scope

# An open page asks every few seconds, and at least every 35 s in a burst. Renewing at half time saves most writes.
WATCHED_FOR = timedelta(seconds=80)


class WatchedPod(models.Model):
    uid = models.TextField()
    node = models.TextField(blank=True)  # The one that "Why not node" asks about.
    until = models.DateTimeField()
    changed_at = models.DateTimeField(null=True)  # When the leader last found a different result.
    packed_recheck = models.BinaryField(default=b"")  # Empty if the leader has none to give.

    class Meta:
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["uid", "node"], name="one_watch_a_pod_and_node")]

    def __str__(self) -> str:
        return self.uid

    @classmethod
    def watch(cls, uid: str, node: str = "") -> "WatchedPod":
        now = timezone.now()
        watched, _ = cls.objects.get_or_create({"until": now + WATCHED_FOR}, uid=uid, node=node)
        if watched.until < now + WATCHED_FOR / 2:
            renewed = ["until"]
            if watched.until <= now:  # The leader had stopped keeping it current.
                watched.packed_recheck, watched.changed_at = b"", None
                renewed += ["packed_recheck", "changed_at"]
            watched.until = now + WATCHED_FOR
            cls.objects.filter(pk=watched.pk).update(**{name: getattr(watched, name) for name in renewed})
        return watched

    @cached_property
    def recheck(self) -> Recheck | None:
        return current_scope().limit(unpack(self.packed_recheck, Recheck)) if self.packed_recheck else None
