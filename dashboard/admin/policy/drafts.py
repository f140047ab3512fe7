"""What every way of saving a revision shares: the comment, and not overlooking someone else's work."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.html import format_html, format_html_join

from dashboard.admin.policy.review import check_runnable
from scheduler_core.errors import BadInput
from scheduler_core.models.policy import Controls, Document, PolicyRevision
from scheduler_core.policy.loading import LARGEST_FILE, parse_policy, policy_document

LISTED_RIVALS = 5


class DraftForm(forms.Form):
    comment = forms.CharField(
        max_length=500,
        help_text="It is kept with the revision.",
        widget=forms.TextInput({"placeholder": "What does this change, and why?"}),
    )
    newest = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31)  # When the page was opened.

    document: Document  # Set by a subclass's `clean`.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["newest"] = PolicyRevision.objects.values_list("pk", flat=True).first() or 0

    @transaction.atomic
    def save(self, author: str, parent: PolicyRevision | None) -> PolicyRevision | None:
        """None, with an error on the form, if others saved meanwhile. Sending the form again then saves it."""
        Controls.locked()  # Of two saves at the same instant, the second must see the first.
        if rivals := list(PolicyRevision.objects.filter(pk__gt=self.cleaned_data["newest"])[:LISTED_RIVALS]):
            links = ((one.get_absolute_url(), one.pk, one.author or "Berth", one.comment) for one in rivals)
            text = format_html(
                "Not saved yet. While you were editing, someone saved {}. Your revision will not include that. "
                "Save again to go on regardless.",
                format_html_join(" and ", '<a href="{}" target="_blank">revision {}</a> ({}: “{}”)', links),
            )
            self.add_error(None, ValidationError(text, code="overtaken"))
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data["newest"] = rivals[0].pk
            return None
        return PolicyRevision.record(self.document, comment=self.cleaned_data["comment"], author=author, parent=parent)


class ImportForm(DraftForm):
    file = forms.FileField(required=False, help_text="A KubeSchedulerConfiguration, in YAML or JSON.")
    text = forms.CharField(
        label="Or paste it", required=False, strip=False, widget=forms.Textarea({"rows": 16, "spellcheck": "false"})
    )
    field_order = ["file", "text"]

    def clean(self) -> None:
        if self.has_error("file") or self.has_error("text"):
            return
        upload, text = self.cleaned_data["file"], self.cleaned_data["text"]
        if bool(upload) == bool(text.strip()):
            raise ValidationError({"file": "Choose a file or paste a policy, but not both."})
        data, source = (upload.read(LARGEST_FILE + 1), upload.name) if upload else (text.encode(), "The text")
        try:
            self.document = policy_document(data, source)
            check_runnable(parse_policy(self.document))
        except BadInput as error:
            self.add_error("file" if upload else "text", str(error))
