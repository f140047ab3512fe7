"""The admin's frame, and its first page: what is active, who runs it, and the pause."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.decorators import permission_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, path
from django.utils.decorators import method_decorator
from django.views.decorators.http import require_POST

from dashboard.access.accounts import one_at_a_time
from dashboard.access.addresses import client_address
from dashboard.access.scopes import personal
from dashboard.admin.policy.review import readable, worker_states
from dashboard.admin.policy.summary import summarise, summarise_extenders
from scheduler_core.models import Controls, PolicyRevision
from scheduler_core.models.changes import announce_change
from scheduler_core.models.policy import Pause, set_pause
from scheduler_core.models.scoping import current_scope
from scheduler_core.policy.loading import PRESETS

LISTED_DRAFTS = 5


class PauseForm(forms.Form):
    pause = forms.ChoiceField(choices=Pause, required=False)
    version = forms.CharField(required=False)  # Of the pause that the page showed.
    reason = forms.CharField(max_length=200, required=False)

    def lifts_unseen_pause(self, controls: Controls) -> bool:
        """A stale page may always pause more, but may not lift any part of a pause that it did not show."""
        lifts = controls.pause and self.cleaned_data["pause"] not in (controls.pause, Pause.BINDING)
        return bool(lifts and self.cleaned_data["version"] != controls.pause_version)


class BerthSite(admin.AdminSite):
    password_change_template = "admin/password_change.html"

    def has_permission(self, request: HttpRequest) -> bool:
        """Everyone may come in and change their password. The groups decide the rest."""
        return request.user.is_active

    def get_urls(self) -> list[URLPattern | URLResolver]:
        # There is one login page, and the first page takes the place of the lists of apps.
        unused = ("login", "logout", "app_list", "view_on_site", "autocomplete", "jsi18n")
        stock = [url for url in super().get_urls() if getattr(url, "name", None) not in unused]
        for url in stock:
            if isinstance(url, URLPattern) and url.name in ("index", "password_change", "password_change_done"):
                personal(url.callback)
        return [
            path("pause/", self.admin_view(self.pause), name="pause"),
            path("workers/", self.admin_view(self.workers), name="workers"),
            *stock,
        ]

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return {"policy_file": settings.BERTH_POLICY_FILE}

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        if (namespaces := current_scope().namespaces) is not None:
            own = {"title": "Your access", "namespaces": sorted(namespaces)}
            return TemplateResponse(request, "admin/own_account.html", own)
        controls = Controls.current()
        policy = readable(controls.revision)
        context = {
            **self.each_context(request),
            "title": "Policy",
            "controls": controls,
            "active": controls.revision,
            "profiles": summarise(policy),
            "policy_warnings": policy.warnings if policy else (),
            "extenders": summarise_extenders(controls.extenders),
            "presets": PRESETS,
            "newer": PolicyRevision.objects.filter(pk__gt=controls.revision_id or 0)[:LISTED_DRAFTS],
            "workers": worker_states(controls.revision),
        }
        return TemplateResponse(request, "admin/index.html", context)

    def password_change(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return one_at_a_time(super().password_change)(request, extra_context)

    def workers(self, request: HttpRequest) -> TemplateResponse:
        """The part of the first page that keeps itself current."""
        workers = worker_states(Controls.current().revision)
        return TemplateResponse(request, "admin/parts/workers.html", {"workers": workers})

    @method_decorator([require_POST, permission_required("scheduler_core.pause_scheduling", raise_exception=True)])
    def pause(self, request: HttpRequest) -> HttpResponse:
        form = PauseForm(request.POST)
        with transaction.atomic():
            if not form.is_valid():
                messages.error(request, f"Nothing was changed. {next(iter(form.errors.values()))[0]}")
            elif form.lifts_unseen_pause(Controls.locked()):
                messages.error(
                    request, "Nothing was changed: someone else changed the pause after you opened the page."
                )
            else:
                pause, reason = Pause(form.cleaned_data["pause"]), form.cleaned_data["reason"]
                set_pause(pause, request.user.get_username(), reason, client_address(request))
                announce_change()
        return redirect("admin:index")
