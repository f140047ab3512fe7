import runpy

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.test import Client

from dashboard.access.addresses import client_address
from dashboard.access.roles import Role, role_of
from dashboard.settings import access
from scheduler_core.errors import BadInput
from scheduler_core.models import ApiToken, GroupGrant
from tests.accounts import PASSWORD, logged, make_user

pytestmark = pytest.mark.django_db

PROXY = "10.0.0.7"


def read_settings(monkeypatch, **environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return runpy.run_path(access.__file__)


@pytest.fixture
def sso(settings, monkeypatch):
    headers = {"BERTH_SSO_HEADER": "X-Forwarded-User", "BERTH_SSO_GROUPS_HEADER": "X-Forwarded-Groups"}
    read = read_settings(monkeypatch, **headers, BERTH_TRUSTED_PROXIES="10.0.0.0/24, fd00::1")
    for name in (*headers, "BERTH_TRUSTED_PROXIES", "AUTHENTICATION_BACKENDS"):
        setattr(settings, name, read[name])


def visit(client, name="oncall@example.com", address=PROXY):
    return client.get("/admin/", headers={"X-Forwarded-User": name}, REMOTE_ADDR=address).status_code


def test_it_is_off_by_default(client, settings):
    settings.BERTH_TRUSTED_PROXIES = [PROXY]
    assert visit(client) == 302
    assert not User.objects.exists()


@pytest.mark.parametrize("address", [PROXY, f"::ffff:{PROXY}", "fd00::1"])
def test_a_newcomer_from_the_proxy_is_an_operator_without_a_password(client, sso, address):
    assert [visit(client, address=address), visit(client, address=address)] == [200, 200]
    user = User.objects.get(username="oncall@example.com")
    assert (role_of(user), user.groups.count(), user.has_usable_password()) == (Role.OPERATOR, 1, False)
    assert logged("logged-in") == [("oncall@example.com", "logged-in", "")]


def sees(client, groups, name="oncall", address=PROXY):
    headers = {"X-Forwarded-User": name, "X-Forwarded-Groups": groups.encode().decode("latin-1")}
    page = client.get("/pods/", headers=headers, REMOTE_ADDR=address)
    return page.context["scope"].namespaces if page.status_code == 200 else page.status_code


def test_a_newcomer_gets_what_the_groups_grant_at_each_request_and_otherwise_nothing(client, sso):
    GroupGrant.objects.create(name="Verkäufer", namespaces=["shop"])
    GroupGrant.objects.create(name="search team", namespaces=["search", "index"])
    GroupGrant.objects.create(name="platform", whole_cluster=True)
    asked = {"": 403, "admins,Platform": 403, "x, Verkäufer,search team": {"shop", "search", "index"}, "platform": None}
    assert {groups: sees(client, groups) for groups in asked} == asked
    assert sees(client, "") == 403
    assert ("", "user-changed", "oncall: the sign-on proxy names the groups platform") in logged("user-changed")


def test_a_token_follows_the_groups_that_were_named_last(client, sso):
    grant = GroupGrant.objects.create(name="sellers", namespaces=["shop"])
    sees(client, "sellers")
    script = Client(headers={"Authorization": f"Bearer {ApiToken.issue(User.objects.get(), 'ci')}"})
    assert script.get("/api/v1/pods/").status_code == 200
    sees(client, "")
    assert script.get("/api/v1/pods/").status_code == 403
    sees(client, "sellers")
    grant.delete()
    assert script.get("/api/v1/pods/").status_code == 403


def test_groups_are_believed_only_from_the_proxy_and_beside_a_name(client, sso):
    GroupGrant.objects.create(name="platform", whole_cluster=True)
    make_user("oncall", namespaces=["shop"])
    client.post("/login/", {"username": "oncall", "password": PASSWORD})
    assert [sees(client, "platform", address="10.0.1.7"), sees(client, "platform", name="")] == [{"shop"}] * 2


def test_a_user_without_a_limit_keeps_the_whole_cluster_whatever_the_groups(client, sso):
    make_user("oncall")
    GroupGrant.objects.create(name="sellers", namespaces=["shop"])
    assert sees(client, "sellers") is None


async def test_the_header_is_checked_under_asgi_too(async_client, sso):
    response = await async_client.get("/admin/", headers={"X-Forwarded-User": "oncall"})
    assert response.status_code == 302


def test_the_header_is_not_believed_from_elsewhere(client, sso):
    headers = {"X-Forwarded-User": "oncall", "X-Forwarded-For": PROXY}
    assert client.get("/admin/", headers=headers, REMOTE_ADDR="10.0.1.7").status_code == 302
    assert not User.objects.exists()


def test_the_session_follows_the_header(client, sso):
    visit(client, "first")
    visit(client, "second")
    assert get_user(client).username == "second"
    assert visit(client, "") == 302
    assert not get_user(client).is_authenticated


def test_an_existing_admin_stays_one(client, sso):
    user = make_user("lead", Role.ADMIN)
    assert visit(client, "lead") == 200
    assert role_of(user) == Role.ADMIN


def test_a_disabled_account_stays_out(client, sso):
    visit(client)
    User.objects.update(is_active=False)
    assert visit(client) == 403


@pytest.mark.parametrize("name", ["admin,oncall", "x" * 151])
def test_a_name_that_cannot_be_one_is_refused(client, sso, name):
    assert visit(client, name) == 403
    assert not User.objects.exists()


def test_passwords_still_work_beside_it(client, sso):
    make_user("oncall")
    client.post("/login/", {"username": "oncall", "password": PASSWORD})
    assert client.get("/admin/").status_code == 200


@pytest.mark.parametrize(
    ("environment", "complaint"),
    [
        ({"BERTH_SSO_HEADER": "X-User"}, "needs BERTH_TRUSTED_PROXIES"),
        ({"BERTH_SSO_HEADER": "HTTP_X_USER", "BERTH_TRUSTED_PROXIES": PROXY}, "a header's name"),
        ({"BERTH_SSO_GROUPS_HEADER": "X-Groups"}, "needs BERTH_SSO_HEADER"),
        ({"BERTH_TRUSTED_PROXIES": "proxy.internal"}, "'proxy.internal' is no address"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, environment, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_settings(monkeypatch, **environment)


@pytest.mark.parametrize(
    ("peer", "forwarded", "expected"),
    [
        ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
        (PROXY, "198.51.100.1", "198.51.100.1"),
        (PROXY, "203.0.113.9, 198.51.100.1, 10.0.0.8", "198.51.100.1"),
        (PROXY, "nonsense", PROXY),
        (PROXY, "", PROXY),
        ("", "198.51.100.1", None),
    ],
)
def test_only_trusted_proxies_may_name_the_client(rf, sso, peer, forwarded, expected):
    assert client_address(rf.get("/", REMOTE_ADDR=peer, headers={"X-Forwarded-For": forwarded})) == expected
