from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import URLPattern

from dashboard.templatetags.words import clock
from scheduler_core.models import AuditEntry


class AuditAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """A list and nothing else: no route could edit an entry, even for a superuser."""

    actions = None
    list_display = ["time", "who", "action", "detail", "address"]
    list_display_links = None
    list_filter = ["action"]
    search_fields = ["actor", "detail"]
    show_facets = admin.ShowFacets.NEVER
    sortable_by = []

    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if url.name == "scheduler_core_auditentry_changelist"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return super().changelist_view(request, {"title": "Audit log"})

    @admin.display(description="Time (UTC)")
    def time(self, entry: AuditEntry) -> str:
        return clock(entry.at)

    def who(self, entry: AuditEntry) -> str:
        return entry.actor or "Berth"
