"""Decisions, which stay readable after their pods and nodes are gone."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Self, TypeVar

import msgspec
import zstandard
from django.db import models

from scheduler_core.engine.reporting.evidence import Evidence, Roster
from scheduler_core.models.scoping import ByNamespace, MessageField, current_scope

T = TypeVar("T")

FAST = -1  # Zstandard's levels below 1 skip entropy coding, which costs much and gains little here.
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


def decision_id_at(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment_of(decision_id: int) -> datetime:
    return _EPOCH + decision_id * _MICROSECOND


def pack_all(values: Sequence[object]) -> list[bytes]:
    """MessagePack, compressed with Zstandard.

    All are compressed in one call, since each call releases the GIL and then waits milliseconds to get it back.
    """
    if not values:
        return []
    encoded = [msgspec.msgpack.encode(value) for value in values]
    frames = zstandard.ZstdCompressor(level=FAST).multi_compress_to_buffer(encoded)  # type: ignore[arg-type]
    return [frames[index].tobytes() for index in range(len(encoded))]


def unpack(packed: bytes | memoryview, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind)


class StoredRoster(models.Model):
    """The node names that the bitmasks of many decisions refer to."""

    digest = models.CharField(primary_key=True, max_length=24)
    packed_names = models.BinaryField()
    used_at = models.DateTimeField()  # No decision that uses it is newer, so retention goes by this.

    def __str__(self) -> str:
        return self.digest


@lru_cache(maxsize=16)
def _roster(digest: str) -> Roster:
    return unpack(StoredRoster.objects.get(digest=digest).packed_names, Roster)


class DecisionQuerySet(models.QuerySet["DecisionRecord"]):
    def since(self, moment: datetime) -> Self:
        return self.filter(id__gte=decision_id_at(moment))

    def before(self, moment: datetime) -> Self:
        return self.filter(id__lt=decision_id_at(moment))

    def of_pod(self, namespace: str, name: str) -> Self:
        """The decisions about every pod that has had this name. Filter by `pod_uid` for one of them."""
        return self.filter(namespace=namespace, name=name)

    def without_evidence(self) -> Self:
        return self.defer("packed_evidence")


class DecisionRecord(models.Model):
    """One attempt to place a pod, or a run of attempts that all ended alike, in which case it shows the last."""

    # The first attempt's time in microseconds, so the key gives the order and ranges of time with no further index.
    id = models.BigAutoField(primary_key=True)
    last_at = models.DateTimeField()
    attempts = models.IntegerField(default=1)  # How many attempts this row stands for.
    pod_uid = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    outcome = models.TextField()  # A value of Outcome.
    node = models.TextField(blank=True)  # Chosen, or nominated.
    profile = models.TextField()
    revision = models.IntegerField(null=True)  # The `pk` of a PolicyRevision.
    seconds = models.FloatField(default=0)  # How long the scheduling cycle took.
    waited = models.FloatField(default=0)  # Seconds since the scheduler first saw the pod.
    cause = MessageField(blank=True)
    message = MessageField(blank=True)
    roster_digest = models.CharField(max_length=24)
    packed_evidence = models.BinaryField()  # Last, so that SQLite reads the other columns without it.

    objects = ByNamespace.from_queryset(DecisionQuerySet)()

    class Meta:
        ordering = ["-id"]
        default_permissions = []
        indexes = [
            models.Index(fields=["name", "namespace", "id"], name="decision_by_pod"),
            models.Index(fields=["namespace", "id"], name="decision_by_namespace"),
            models.Index(fields=["node", "id"], name="decision_by_node"),
            models.Index(fields=["outcome", "id"], name="decision_by_outcome"),
            models.Index(fields=["revision", "id"], name="decision_by_revision"),
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}: {self.outcome}"

    @property
    def at(self) -> datetime:
        return moment_of(self.id)

    @cached_property
    def evidence(self) -> Evidence:
        return current_scope().limit(unpack(self.packed_evidence, Evidence))

    @property
    def roster(self) -> Roster:
        return _roster(self.roster_digest)
