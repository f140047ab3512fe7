"""Policy as immutable revisions, and the one row that says which is active and what is paused."""

import json
from typing import Any

from django.db import models, transaction
from django.urls import reverse
from django.utils import timezone

from scheduler_core.models.audit import AppendOnly, AuditEntry
from scheduler_core.policy.extenders import without_extenders

Document = dict[str, Any]


class PolicyRevision(AppendOnly):
    """Its `pk` is the revision number that workers and decisions carry."""

    # Text, because PostgreSQL's jsonb would reorder the keys of every export and diff.
    document_json = models.TextField()
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="children")
    author = models.CharField(max_length=150, blank=True)  # Empty where Berth imported a file or preset.
    comment = models.TextField()
    created_at = models.DateTimeField("saved", default=timezone.now)

    class Meta:
        ordering = ["-id"]
        default_permissions = ["view", "add"]
        permissions = [("activate_policyrevision", "Can activate a policy revision")]

    def __str__(self) -> str:
        return f"Revision {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("admin:scheduler_core_policyrevision_change", args=[self.pk])

    @property
    def document(self) -> Document:
        document: Document = json.loads(self.document_json)
        return document

    @classmethod
    @transaction.atomic
    def record(
        cls,
        document: Document,
        *,
        comment: str,
        author: str = "",
        parent: "PolicyRevision | None" = None,
        address: str | None = None,
    ) -> "PolicyRevision":
        revision = cls(
            document_json=json.dumps(without_extenders(document)), comment=comment, author=author, parent=parent
        )
        revision.save()
        AuditEntry.objects.create(
            actor=author, address=address, action=AuditEntry.Action.SAVED, detail=f"{revision}: {comment}"
        )
        return revision


class Pause(models.TextChoices):
    NOTHING = "", "Nothing"
    PREEMPTION = "preemption", "Preemption"
    BINDING = "binding", "Binding"


class Controls(models.Model):
    """What workers obey. A constraint allows one row, so no two revisions can be active."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    revision = models.ForeignKey(PolicyRevision, models.PROTECT, null=True, related_name="+")
    last_import = models.ForeignKey(PolicyRevision, models.PROTECT, null=True, related_name="+")
    file_error = models.TextField(blank=True)  # Why the latest content of BERTH_POLICY_FILE was refused.
    # The extenders of the last file that was imported, without their keys. The admin shows them and cannot write them.
    extenders = models.JSONField(default=list, db_default=[])
    extenders_have_keys = models.BooleanField(default=False, db_default=False)
    pause = models.CharField(max_length=10, choices=Pause, blank=True)
    paused_by = models.CharField(max_length=150, blank=True)
    paused_at = models.DateTimeField(null=True)
    pause_reason = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_row_of_controls")]
        default_permissions = []
        permissions = [("pause_scheduling", "Can pause binding and preemption")]

    def __str__(self) -> str:
        return f"Revision {self.revision_id}, {self.pause or 'nothing'} paused"

    @classmethod
    def current(cls) -> "Controls":
        """Raw SQL, because workers ask twice a second and the ORM takes longer to build the query than to run it."""
        return next(iter(cls.objects.raw(f"SELECT * FROM {cls._meta.db_table}")), None) or cls()

    @classmethod
    def locked(cls) -> "Controls":
        """The row, held against other writers until the transaction ends."""
        return cls.objects.select_for_update().get_or_create(id=1)[0]

    @property
    def pause_version(self) -> str:
        """Differs for each pause, so that a form can say which one it showed."""
        return self.paused_at.isoformat() if self.paused_at else ""

    @property
    def binding_paused(self) -> bool:
        return self.pause == Pause.BINDING

    @property
    def preemption_paused(self) -> bool:
        """A pause of binding pauses preemption too, since the pod could not take the room that is freed."""
        return self.pause != Pause.NOTHING

    def activate(self, revision: PolicyRevision, actor: str = "", address: str | None = None) -> None:
        """Call this on the `locked` row."""
        replaced = f", in place of revision {self.revision_id}" if self.revision_id else ""
        self.revision = revision
        self.save()
        AuditEntry.objects.create(
            actor=actor, address=address, action=AuditEntry.Action.ACTIVATED, detail=f"{revision}{replaced}"
        )


def active_revision() -> PolicyRevision | None:
    """None only before the first worker has started."""
    controls = Controls.objects.select_related("revision").first()
    return controls.revision if controls else None


def activations() -> models.QuerySet[AuditEntry]:
    """Newest first. They are logged under the lock on Controls, so their ids are in the order of the events."""
    return AuditEntry.objects.filter(action=AuditEntry.Action.ACTIVATED)


def last_activation() -> int:
    """The version of the active policy. The revision's number is none, since a rollback brings an old number back."""
    return activations().values_list("pk", flat=True).first() or 0


@transaction.atomic
def set_pause(pause: Pause, actor: str, reason: str = "", address: str | None = None) -> None:
    """The same pause from another person, or for another reason, is a new pause, which an older page cannot lift."""
    controls = Controls.locked()
    if controls.pause == pause and (not pause or (controls.paused_by, controls.pause_reason) == (actor, reason)):
        return
    if pause:
        action, detail = AuditEntry.Action.PAUSED, f"{pause.label}: {reason}" if reason else pause.label
        controls.paused_by, controls.paused_at, controls.pause_reason = actor, timezone.now(), reason
    else:
        action, detail = AuditEntry.Action.RESUMED, controls.get_pause_display()
        controls.paused_by, controls.paused_at, controls.pause_reason = "", None, ""
    controls.pause = pause
    controls.save()
    AuditEntry.objects.create(actor=actor, address=address, action=action, detail=detail)
