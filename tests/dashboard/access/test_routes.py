"""Walks the whole URL table, so that a route added later is held to the same rules."""

import re

import pytest
from django.urls import URLResolver, get_resolver, resolve

from dashboard.access.roles import Role
from scheduler_core.models import AuditEntry, Controls, PolicyRevision
from scheduler_core.models.policy import last_activation
from scheduler_core.models.policy_files import import_policy
from scheduler_core.policy.loading import read_policy
from tests.accounts import client_of, logged

pytestmark = pytest.mark.django_db


def routes(patterns=None, above=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, above + str(pattern.pattern))
        else:
            yield above + str(pattern.pattern)


def paths(number=1):
    """A path for each route, with `number` for every parameter."""
    filled = [re.sub(r"<uuid:\w+>", f"{number:08}-0000-0000-0000-000000000000", route) for route in routes()]
    found = ["/" + re.sub(r"\(\?P<.*?\)\$?|<.*?>", str(number), route) for route in filled]
    assert all(map(resolve, found))
    return found


def test_the_walk_reaches_every_part():
    assert {"/", "/pods/1/1/", "/login/", "/admin/pause/", "/admin/auth/user/1/change/"} <= set(paths())
    assert any(path.startswith("/api/v1/") for path in paths())


@pytest.mark.parametrize("method", ["get", "post"])
def test_only_the_login_page_answers_without_a_login(client, method):
    def refuses(path):
        response = getattr(client, method)(path)
        if response.status_code == 302:
            return response.url == f"/login/?next={path}"
        return path.startswith("/api/") and response.status_code in (401, 405)

    assert [path for path in paths() if not refuses(path)] == ["/login/"]


def test_the_probes_need_no_login(client):
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)


@pytest.mark.parametrize(("role", "changes"), [(Role.OPERATOR, False), (Role.ADMIN, True)])
def test_only_an_admin_can_change_policy_or_users(role, changes):
    """The same requests go to every route of the admin. That they work for an admin shows that they are well formed."""
    import_policy("default")
    draft = PolicyRevision.record(read_policy("pack"), comment="A draft")
    client = client_of("someone", role)
    data = {
        "activation": last_activation(),
        "pause": "binding",
        "comment": "Mine",
        "newest": draft.pk,
        "text": draft.document_json,
        "username": "friend",
        "role": "admins",
        "usable_password": "false",
    }
    for path in paths(draft.pk):
        if path.startswith("/admin/"):
            client.post(path, data)
    controls = Controls.current()
    assert [
        controls.revision == draft,
        controls.binding_paused,
        PolicyRevision.objects.count() > 2,
        ("someone", "user-added", "friend") in logged("user-added"),
    ] == [changes] * 4


def test_an_operator_reads_policy_but_not_users_or_the_log():
    number = import_policy("default").pk
    client = client_of("oncall")
    revisions = "/admin/scheduler_core/policyrevision/"
    readable = {path for path in paths(number) if path.startswith("/admin/") and client.get(path).status_code == 200}
    assert readable == {
        *("/admin/", "/admin/workers/", "/admin/password_change/", "/admin/password_change/done/"),
        *(revisions, f"{revisions}{number}/", f"{revisions}{number}/export/"),
    }


def test_no_route_edits_the_log_or_a_revision(admin_client):
    number = import_policy("default").pk
    log, revisions = list(AuditEntry.objects.values()), list(PolicyRevision.objects.values())
    data = {"post": "yes", "action": "delete_selected", "_selected_action": [number, log[0]["id"]], "comment": "x"}
    for path in paths(number):
        if path.startswith("/admin/scheduler_core/"):
            admin_client.post(path, data)
    assert (list(AuditEntry.objects.values()), list(PolicyRevision.objects.values())) == (log, revisions)
