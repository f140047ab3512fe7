import runpy

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User

from dashboard.access.addresses import client_address
from dashboard.access.roles import Role, role_of
from dashboard.settings import access
from scheduler_core.errors import BadInput
from tests.accounts import PASSWORD, logged, make_user

pytestmark = pytest.mark.django_db

PROXY = "10.0.0.7"


def read_settings(monkeypatch, **environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return runpy.run_path(access.__file__)


@pytest.fixture
def sso(settings, monkeypatch):
    read = read_settings(monkeypatch, BERTH_SSO_HEADER="X-Forwarded-User", BERTH_TRUSTED_PROXIES="10.0.0.0/24, fd00::1")
    for name in ("BERTH_SSO_HEADER", "BERTH_TRUSTED_PROXIES", "AUTHENTICATION_BACKENDS"):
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
