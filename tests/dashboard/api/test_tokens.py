import pytest
from django.contrib.auth.models import User
from django.test import Client

from dashboard.access.roles import Role
from scheduler_core.models import ApiToken
from tests.accounts import client_of, logged


@pytest.fixture
def owner(db):
    return client_of("olive")


@pytest.fixture
def secret(owner):
    return owner.post("/tokens/", {"name": "alerts"}).context["secret"]


def status(secret, path="/api/v1/pods/"):
    return Client().get(path, headers={"Authorization": f"Bearer {secret}"}).status_code


def test_a_token_opens_the_api_and_nothing_else(secret):
    assert status(secret) == status(secret, "/api/v1/openapi.json") == 200
    assert ApiToken.objects.get().used_at
    assert status(secret, "/pods/") == status(secret, "/tokens/") == 302
    assert status(secret[:-1]) == status("") == 401


def test_the_secret_is_shown_once_and_never_stored(owner, secret):
    assert secret not in owner.get("/tokens/").content.decode()
    assert secret not in str(list(ApiToken.objects.values()))


def test_revoking_ends_it_and_is_logged(owner, secret):
    owner.post(f"/tokens/{ApiToken.objects.get().pk}/revoke/")
    assert status(secret) == 401
    assert logged("user-changed")[-1][2] == "olive: revoked the API token 'alerts'"


def test_disabling_its_owner_ends_it(secret):
    User.objects.update(is_active=False)
    assert status(secret) == 401


def test_another_operator_can_neither_see_nor_revoke_it(secret):
    other = client_of("otto")
    assert b"alerts" not in other.get("/tokens/").content
    assert other.post(f"/tokens/{ApiToken.objects.get().pk}/revoke/").status_code == 404
    assert status(secret) == 200


def test_an_admin_can_revoke_it(secret):
    admin = client_of("ada", Role.ADMIN)
    assert b"alerts" in admin.get("/tokens/").content
    admin.post(f"/tokens/{ApiToken.objects.get().pk}/revoke/")
    assert status(secret) == 401


def test_a_token_needs_a_name(owner):
    assert b"This field is required" in owner.post("/tokens/", {}).content
    assert not ApiToken.objects.exists()
