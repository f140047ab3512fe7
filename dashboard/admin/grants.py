"""Sign-on groups, and the fields that say which namespaces a group or a user may read."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.db import models
from django.http import HttpRequest
from django.urls import URLPattern

from dashboard.access.accounts import one_at_a_time
from scheduler_core.models import GroupGrant
from scheduler_core.spelling import NAMESPACE_NAME

MOST_NAMESPACES = 500


class Access(models.TextChoices):
    CLUSTER = "cluster", "The whole cluster"
    NAMESPACES = "namespaces", "Only these namespaces"


class NamespacesField(forms.CharField):
    """Cleans to the names in order, with ", " between them, so that it compares equal to what the page showed."""

    def to_python(self, value: Any) -> str:
        return ", ".join(names_in(super().to_python(value) or ""))

    def validate(self, value: str) -> None:
        names = names_in(value)
        if len(names) > MOST_NAMESPACES:
            raise forms.ValidationError(f"The limit is {MOST_NAMESPACES} namespaces.")
        if wrong := [name for name in names if not NAMESPACE_NAME.fullmatch(name)]:
            raise forms.ValidationError(f"“{wrong[0]}” is not the name of a namespace. List whole names: shop, search.")


def names_in(text: str) -> list[str]:
    return sorted(set(text.replace(",", " ").split()))


class AccessForm(forms.Form):
    sees = forms.ChoiceField(choices=Access, required=False)
    namespaces = NamespacesField(required=False, help_text="Separated by commas.")

    def clean_namespaces(self) -> str:
        namespaces: str = self.cleaned_data["namespaces"]
        if namespaces and self.cleaned_data.get("sees") != Access.NAMESPACES:
            raise forms.ValidationError(f"Choose “{Access.NAMESPACES.label}” above, or empty this field.")
        return namespaces


class GroupForm(AccessForm, forms.ModelForm):  # type: ignore[type-arg]
    version = forms.CharField(widget=forms.HiddenInput, required=False)

    class Meta:
        model = GroupGrant
        fields = ["name"]
        help_texts = {"name": "Exactly as the sign-on proxy sends it."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        group = self.instance
        self.initial["sees"] = Access.CLUSTER if group.whole_cluster else Access.NAMESPACES
        self.initial.update(namespaces=", ".join(group.namespaces), version=f"{group.name}: {group.reach}")

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if "," in name:
            raise forms.ValidationError("The proxy separates groups with commas, so a name cannot hold one.")
        return name

    def clean(self) -> None:
        super().clean()
        stored = self.initial["version"]
        if self.instance.pk and self.cleaned_data.get("version") != stored and set(self.changed_data) != {"version"}:
            self.data = {**self.data.dict(), "version": stored}  # type: ignore[attr-defined]
            problem = f"someone changed the group after you opened this page, to “{stored}”."
            self.add_error(None, f"Not saved: {problem} Save again to go on regardless.")


class GroupGrantAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None
    delete_confirmation_template = "admin/delete_group.html"
    fields = ["name", "sees", "namespaces", "version"]
    form = GroupForm
    list_display = ["name", "sees"]
    search_fields = ["name"]
    sortable_by = []

    def get_urls(self) -> list[URLPattern]:
        urls = [url for url in super().get_urls() if url.name != "scheduler_core_groupgrant_history"]
        for url in urls:
            url.callback = one_at_a_time(url.callback)
        return urls

    def save_model(self, request: HttpRequest, obj: GroupGrant, form: Any, change: bool) -> None:
        obj.whole_cluster = form.cleaned_data["sees"] == Access.CLUSTER
        obj.namespaces = names_in(form.cleaned_data["namespaces"])
        obj.save()

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        unused = "" if settings.BERTH_SSO_GROUPS_HEADER else "These apply only once BERTH_SSO_GROUPS_HEADER is set."
        return super().changelist_view(request, {"title": "Sign-on groups", "warning": unused})

    def sees(self, group: GroupGrant) -> str:
        return group.reach
