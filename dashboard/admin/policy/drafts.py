"""The base of the forms that save a revision, which notices other admins' changes, and the import form."""

import json
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.admin.policy.review import check_runnable
from scheduler_core.errors import BadInput
from scheduler_core.models import AuditEntry
from scheduler_core.models.policy import Controls, Document, PolicyRevision, activations, last_activation
from scheduler_core.policy.loading import LARGEST_FILE, parse_policy, policy_document

LISTED_CHANGES = 5
EXTENDERS_REFUSED = (
    "extenders: an extender is sent whole pods, so only the worker's own policy file can add or change one. "
    "Import the policy without this field. The extenders that are in use stay."
)


def _version_field() -> forms.IntegerField:
    return forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**62)


class DraftForm(forms.Form):
    comment = forms.CharField(
        max_length=500,
        help_text="It is kept with the revision.",
        widget=forms.TextInput({"placeholder": "What does this change, and why?"}),
    )
    # The newest revision and the last activation when the page was made.
    newest, activation = _version_field(), _version_field()

    document: Document  # Set by a subclass's `clean`.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.data: Any = self.data.copy()  # A form that is shown again carries new hidden values.
        self.initial.update(_versions())

    @transaction.atomic
    def save(self, author: str, parent: PolicyRevision | None, address: str | None) -> PolicyRevision | None:
        """None, with an error on the form, if the policy changed meanwhile. Sending the form again then saves it."""
        Controls.locked()  # Of two saves at the same instant, the second must see the first.
        comment, given = self.cleaned_data["comment"], self.cleaned_data
        saved_since = PolicyRevision.objects.filter(pk__gt=given["newest"])
        if same := saved_since.filter(author=author, comment=comment, document_json=json.dumps(self.document)).first():
            return same  # The form was sent twice.
        changes = [
            *map(_describe_save, saved_since[:LISTED_CHANGES]),
            *map(_describe_activation, activations().filter(pk__gt=given["activation"])[:LISTED_CHANGES]),
        ]
        if changes:
            text = format_html(
                "Not saved yet. While you were editing, {}. Your revision does not take that into account. "
                "Save again to go on regardless.",
                format_html_join(" and ", "{}", zip(changes)),
            )
            self.add_error(None, ValidationError(text, code="stale"))
            self.data.update(_versions())
            return None
        return PolicyRevision.record(self.document, comment=comment, author=author, parent=parent, address=address)


def _versions() -> dict[str, int]:
    return {"newest": PolicyRevision.objects.values_list("pk", flat=True).first() or 0, "activation": last_activation()}


def _describe_save(revision: PolicyRevision) -> SafeString:
    shape = 'someone saved <a href="{}" target="_blank">revision {}</a> ({}: “{}”)'
    return format_html(shape, revision.get_absolute_url(), revision.pk, revision.author or "Berth", revision.comment)


def _describe_activation(entry: AuditEntry) -> str:
    return f"{entry.actor or 'Berth'} activated {entry.detail.lower()}"


class ImportForm(DraftForm):
    file = forms.FileField(required=False, help_text="A KubeSchedulerConfiguration, in YAML or JSON.")
    text = forms.CharField(
        label="Or paste it", required=False, strip=False, widget=forms.Textarea({"rows": 16, "spellcheck": "false"})
    )
    # No page can fill in a file field, so a form that is shown again carries the uploaded policy in these.
    kept_name = forms.CharField(widget=forms.HiddenInput, required=False)
    kept_policy = forms.CharField(widget=forms.HiddenInput, required=False)
    field_order = ["file", "text"]

    def clean(self) -> None:
        if self.errors.keys() & {"file", "text", "kept_name", "kept_policy"}:
            return
        upload, text, kept = (self.cleaned_data[name] for name in ("file", "text", "kept_policy"))
        self.data.update({"kept_name": "", "kept_policy": ""})
        if upload and not text.strip():
            field, source, data = "file", upload.name, upload.read(LARGEST_FILE + 1)
        elif text.strip() and not upload:
            field, source, data = "text", "The text", text.encode()
        elif kept and not upload:
            field, source, data = "file", self.cleaned_data["kept_name"], kept.encode()
        else:
            raise ValidationError({"file": "Choose a file or paste a policy, but not both."})
        try:
            self.document = policy_document(data, source)
            if self.document.get("extenders"):
                raise BadInput(EXTENDERS_REFUSED)
            check_runnable(parse_policy(self.document))
        except BadInput as error:
            raise ValidationError({field: str(error)}) from None
        if field == "file":
            self.data.update({"kept_name": source, "kept_policy": json.dumps(self.document, separators=(",", ":"))})
            self["file"].help_text = format_html(
                "{} is kept, unless you choose another file or paste a policy.", source
            )
