from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.auth import get_user
from django.utils import timezone

from scheduler_core.models import AuditEntry
from tests.accounts import PASSWORD, logged, make_user

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def user():
    return make_user("oncall")


def log_in(client, password=PASSWORD, username="oncall", address="192.0.2.1", **fields):
    return client.post("/login/", {"username": username, "password": password, **fields}, REMOTE_ADDR=address)


def lock_out(client):
    return [log_in(client, "wrong").status_code for _ in range(5)]


def test_a_login_and_a_logout_are_logged_with_the_address(client):
    assert log_in(client, next="/pods/").url == "/pods/"
    assert client.post("/logout/").url == "/login/"
    assert not get_user(client).is_authenticated
    assert logged("logged-in", "logged-out") == [("oncall", "logged-in", ""), ("oncall", "logged-out", "")]
    assert AuditEntry.objects.get(action="logged-in").address == "192.0.2.1"


def test_a_login_never_leads_to_another_site(client):
    assert log_in(client, next="https://elsewhere.example/").url == "/"


def test_five_failures_lock_out_even_the_right_password(client):
    assert lock_out(client) == [200, 200, 200, 200, 429]
    response = log_in(client)
    assert (response.status_code, response["Retry-After"]) == (429, "300")
    assert "Too many failed logins. Try again in 5 minutes." in response.text
    assert not get_user(client).is_authenticated
    assert [action for _, action, _ in logged("login-failed", "locked-out")] == ["login-failed"] * 4 + ["locked-out"]


def test_a_lock_out_spares_other_addresses_and_other_users(client):
    make_user("colleague")
    lock_out(client)
    assert log_in(client, address="192.0.2.2").status_code == 302
    client.logout()
    assert log_in(client, username="colleague").status_code == 302


def test_a_lock_out_ends(client):
    lock_out(client)
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=6))
    assert log_in(client).status_code == 302


@pytest.mark.parametrize("name", ["a password in the wrong box", "x" * 5000, "nul\0", ""])
def test_a_name_without_an_account_is_not_logged(client, name):
    assert log_in(client, username=name).status_code == 200
    assert logged("login-failed") == []


def test_disabling_an_account_ends_its_session(client, user):
    log_in(client)
    user.is_active = False
    user.save()
    assert client.get("/admin/").url == "/login/?next=/admin/"


@pytest.mark.parametrize("path", ["/login/", "/admin/", "/missing/", "/static/berth/icon.svg"])
def test_every_answer_forbids_inline_code_and_other_origins(client, path):
    policy = client.get(path)["Content-Security-Policy"]
    assert "default-src 'self';" in policy
    assert "unsafe" not in policy
