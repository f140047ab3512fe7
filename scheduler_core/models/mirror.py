"""The leader's view of the cluster, copied so that pages read only the database."""

from functools import cached_property
from typing import Self

import msgspec
from django.db import models

from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.models.scoping import ByNamespace, MessageField, current_scope
from scheduler_core.objects.workloads import WorkloadRef, workload_behind

PLACED_STATES = (PodState.BINDING, PodState.NOT_STARTED, PodState.RUNNING, PodState.TERMINATING)
PENDING_STATES = tuple(state for state in PodState if state not in (*PLACED_STATES, PodState.FINISHED))


class PodQuerySet(models.QuerySet["PodRecord"]):
    def pending(self) -> Self:
        return self.filter(state__in=PENDING_STATES)

    def of_service(self, namespace: str, name: str) -> Self:
        return self.filter(namespace=namespace, services__contains=f" {name} ")


class PodRecord(models.Model):
    uid = models.TextField(primary_key=True)
    namespace = models.TextField()
    name = models.TextField()
    state = models.TextField()  # A value of PodState.
    node = models.TextField(blank=True)  # Bound or reserved.
    ready = models.BooleanField(default=False)
    # Names with a space on each side. A table of links would double the cost of recording a bind.
    services = models.TextField(blank=True)
    revision = models.TextField(blank=True)  # The hash of its controller's pod template.
    owner = models.TextField(blank=True)  # Such as "ReplicaSet/web-5d4f".
    cause = MessageField(blank=True)
    created = models.DateTimeField()
    scheduler_name = models.TextField()
    priority = models.IntegerField(default=0)
    only_berth_refuses = models.BooleanField(default=False)
    labels = models.JSONField(default=dict)
    requests = models.JSONField(default=dict)  # As objects.quantity.Amounts.
    message = MessageField(blank=True)
    status_message = MessageField(blank=True)  # What its PodScheduled condition says in the cluster.
    gang = models.TextField(blank=True, db_default="")
    queue = models.TextField(blank=True, db_default="")  # Only while it waits for Berth.

    objects = ByNamespace.from_queryset(PodQuerySet)()

    class Meta:
        default_permissions = []
        indexes = [
            models.Index(fields=["namespace", "name"], name="pod_by_name"),
            models.Index(fields=["node"], name="pod_by_node"),
            models.Index(fields=["state"], name="pod_by_state"),
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def workload(self) -> WorkloadRef | None:
        kind, _, name = self.owner.partition("/")
        return workload_behind(kind, self.namespace, name, self.revision) if name and kind != "Node" else None

    @property
    def service_names(self) -> list[str]:
        return self.services.split()


class NodeRecord(models.Model):
    """A Gone node has no labels, taints or allocatable. `requested["pods"]` counts a node's pods."""

    name = models.TextField(primary_key=True)
    state = models.TextField()  # A value of NodeState.
    why = models.TextField(blank=True)
    since = models.DateTimeField()
    idle_until = models.DateTimeField(null=True)  # When it is forgotten or becomes dormant.
    dormant = models.BooleanField(default=False)
    zone = models.TextField(blank=True)
    requested = models.JSONField(default=dict)  # As objects.quantity.Amounts.
    allocatable = models.JSONField(default=dict)
    taints = models.JSONField(default=list)  # Such as "dedicated=gpu:NoSchedule".
    labels = models.JSONField(default=dict)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.name


class NodeTransition(models.Model):
    """A node entered a state, or stayed in it for another reason."""

    node = models.TextField()
    at = models.DateTimeField()
    state = models.TextField()
    why = models.TextField(blank=True)
    same_state = models.BooleanField(db_default=False)  # Only the reason changed.

    class Meta:
        ordering = ["-id"]
        default_permissions = []
        indexes = [models.Index(fields=["node", "id"], name="transition_by_node")]

    def __str__(self) -> str:
        return f"{self.node} became {self.state}"


class ServiceRecord(models.Model):
    """A Service with its spread over zones worked out, so that ranking every Service reads no pod."""

    key = models.TextField(primary_key=True)  # "namespace/name".
    namespace = models.TextField()
    name = models.TextField()
    selector = models.JSONField(default=dict)
    pods = models.IntegerField(default=0)  # Neither finished nor terminating.
    ready = models.IntegerField(default=0)
    ready_by_zone = models.JSONField(default=dict)  # Every zone of the cluster; "" for nodes without one.
    skew = models.IntegerField(default=0)  # Ready pods in the fullest zone, less those in the emptiest.
    largest_share = models.FloatField(default=0)  # Of the ready pods that are in a zone, the fullest zone's share.

    objects = ByNamespace["ServiceRecord"]()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.key


def workload_key(ref: WorkloadRef) -> str:
    """The kind is in lower case, as in the address of the workload's page."""
    return f"{ref.namespace}/{ref.kind.lower()}/{ref.name}"


class WorkloadRecord(models.Model):
    """A workload with its pods counted, so that ranking every workload reads no pod."""

    key = models.TextField(primary_key=True)  # As `workload_key` gives it.
    namespace = models.TextField()
    kind = models.TextField()
    name = models.TextField()
    owner = models.TextField(blank=True)  # Such as "CronJob/backup".
    wanted = models.IntegerField(default=0)
    ready = models.IntegerField(default=0)
    short = models.IntegerField(default=0)
    encoded_status = models.TextField()  # JSON.

    objects = ByNamespace["WorkloadRecord"]()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.key

    @cached_property
    def status(self) -> WorkloadStatus:
        return current_scope().limit(msgspec.json.decode(self.encoded_status, type=WorkloadStatus))


class WorkloadEvent(models.Model):
    """One entry of a workload's timeline."""

    key = models.TextField()  # As `workload_key` gives it.
    namespace = models.TextField()
    at = models.DateTimeField()
    kind = models.TextField()  # A value of EventKind.
    text = MessageField()

    objects = ByNamespace["WorkloadEvent"]()

    class Meta:
        ordering = ["-id"]
        default_permissions = []
        indexes = [models.Index(fields=["key", "id"], name="event_by_workload")]

    def __str__(self) -> str:
        return f"{self.key}: {self.text}"


class LedgerRecord(models.Model):
    """What was written to a pod's status, and what was not. The row lasts as long as the pod."""

    uid = models.TextField(primary_key=True)
    namespace = models.TextField()
    name = models.TextField()
    written = models.IntegerField(default=0)
    unchanged = models.IntegerField(default=0)
    held_back = models.IntegerField(default=0)
    written_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)  # When `held_text` will be written.
    written_text = MessageField(blank=True)
    held_text = MessageField(blank=True)
    write_error = MessageField(blank=True, db_default="")  # Why the latest write failed, if it did.

    objects = ByNamespace["LedgerRecord"]()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
