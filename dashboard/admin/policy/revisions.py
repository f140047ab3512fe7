"""The pages of revisions. None changes or deletes one: an edit saves another."""

from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.decorators import permission_required
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from dashboard.access.addresses import client_address
from dashboard.admin.policy.diff import diff, to_yaml
from dashboard.admin.policy.drafts import DraftForm, ImportForm
from dashboard.admin.policy.form import PolicyForm
from dashboard.admin.policy.review import review
from dashboard.templatetags.words import clock
from scheduler_core.errors import BadInput
from scheduler_core.models.changes import announce_change
from scheduler_core.models.policy import Controls, PolicyRevision, active_revision, last_activation
from scheduler_core.policy.loading import PRESETS, read_policy


class RevisionAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None
    change_list_template = "admin/policy/list.html"
    list_display = ["revision", "comment", "by", "saved", "state"]
    search_fields = ["comment", "author"]
    sortable_by = []

    def get_urls(self) -> list[URLPattern]:
        routes: list[tuple[str, str, Any, str]] = [
            ("changelist", "", self.changelist_view, "view"),
            ("add", "add/", self.edit, "add"),
            ("import", "import/", self.upload, "add"),
            ("change", "<int:pk>/", self.show, "view"),
            ("export", "<int:pk>/export/", self.export, "view"),
            ("activate", "<int:pk>/activate/", require_POST(self.activate), "activate"),
        ]
        patterns = []
        for name, route, view, verb in routes:
            guarded = permission_required(f"scheduler_core.{verb}_policyrevision", raise_exception=True)(view)
            patterns.append(
                path(route, self.admin_site.admin_view(guarded), name=f"scheduler_core_policyrevision_{name}")
            )
        return patterns

    def get_queryset(self, request: HttpRequest) -> QuerySet[PolicyRevision]:
        is_active = Exists(Controls.objects.filter(revision=OuterRef("pk")))
        return PolicyRevision.objects.defer("document_json").annotate(is_active=is_active)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, {"title": "Revisions"})

    def revision(self, revision: PolicyRevision) -> str:
        return str(revision)

    def by(self, revision: PolicyRevision) -> str:
        return revision.author or "Berth"

    @admin.display(description="Saved (UTC)")
    def saved(self, revision: PolicyRevision) -> str:
        return clock(revision.created_at)

    def state(self, revision: Any) -> str:
        return format_html('<span class="badge good">{}</span>', "Active") if revision.is_active else "Not active"

    def edit(self, request: HttpRequest) -> HttpResponse:
        """The URL names the revision or preset to start from, so that the POST edits the document that was shown."""
        preset, number = request.GET.get("preset"), request.GET.get("from", "")
        if preset in PRESETS:
            parent, base, origin = active_revision(), read_policy(preset), f"the {preset} preset"
        elif number.isdecimal() and len(number) < 10:
            parent = get_object_or_404(PolicyRevision, pk=number)
            base, origin = parent.document, str(parent).lower()
        elif preset or number:
            raise Http404("There is no such preset or revision.")
        else:
            active = Controls.current().revision_id
            return redirect(f"{request.path}?from={active}" if active else f"{request.path}?preset=default")
        try:
            form = PolicyForm(base, request.POST if request.method == "POST" else None)
        except BadInput as error:
            messages.error(request, f"This version of Berth cannot read {origin}. Export it and mend it. {error}")
            return redirect("admin:index")
        context = {"title": "Edit the policy", "origin": origin}
        return self._save_or_show(request, form, parent, "admin/policy/edit.html", context)

    def upload(self, request: HttpRequest) -> HttpResponse:
        form = ImportForm(request.POST, request.FILES) if request.method == "POST" else ImportForm()
        context = {"title": "Import a policy"}
        return self._save_or_show(request, form, active_revision(), "admin/policy/import.html", context)

    def show(self, request: HttpRequest, pk: int) -> HttpResponse:
        activation = last_activation()  # Read first, so that it is never newer than what the page shows.
        revision, active = get_object_or_404(PolicyRevision, pk=pk), active_revision()
        document = revision.document
        context = {
            "title": str(revision),
            "revision": revision,
            "active": active,
            "activation": activation,
            "review": review(revision, active),
            "against_active": diff(active.document, document) if active else [],
            "against_parent": diff(revision.parent.document, document) if revision.parent else [],
            "yaml": to_yaml(document),
            "may_activate": request.user.has_perm("scheduler_core.activate_policyrevision")
            and not settings.BERTH_POLICY_FILE,
        }
        return self._page(request, "admin/policy/revision.html", context)

    def export(self, request: HttpRequest, pk: int) -> HttpResponse:
        text = to_yaml(get_object_or_404(PolicyRevision, pk=pk).document)
        disposition = f'attachment; filename="berth-policy-{pk}.yaml"'
        return HttpResponse(text, content_type="application/yaml", headers={"Content-Disposition": disposition})

    @transaction.atomic
    def activate(self, request: HttpRequest, pk: int) -> HttpResponse:
        if settings.BERTH_POLICY_FILE:
            raise PermissionDenied(f"The file {settings.BERTH_POLICY_FILE} is the authority. Change the policy there.")
        revision, controls = get_object_or_404(PolicyRevision, pk=pk), Controls.locked()
        if controls.revision == revision:  # A double click.
            return redirect("admin:index")
        if request.POST.get("activation") != str(last_activation()):
            overtaken = f"Not activated: revision {controls.revision_id} became active after you opened this page."
            messages.error(request, f"{overtaken} The changes below are now against that revision.")
            return redirect(revision)
        if review(revision, controls.revision).refusal:
            return redirect(revision)  # That page gives the reason.
        controls.activate(revision, request.user.get_username(), client_address(request))
        announce_change()
        messages.success(request, f"You activated {str(revision).lower()}.")
        return redirect("admin:index")

    def _save_or_show(
        self, request: HttpRequest, form: DraftForm, parent: PolicyRevision | None, page: str, context: dict[str, Any]
    ) -> HttpResponse:
        if form.is_valid() and (revision := form.save(request.user.get_username(), parent, client_address(request))):
            messages.success(request, f"Saved as {str(revision).lower()}. It has no effect until it is active.")
            return redirect(revision)
        return self._page(request, page, context | {"form": form})

    def _page(self, request: HttpRequest, page: str, context: dict[str, Any]) -> TemplateResponse:
        return TemplateResponse(request, page, self.admin_site.each_context(request) | {"opts": self.opts} | context)
