import pytest
from django.contrib.auth.models import User

from dashboard.access.roles import Role
from dashboard.access.scopes import scope_of
from scheduler_core.models import GroupGrant
from tests.accounts import client_of, logged, make_user
from tests.dashboard.admin.pages import send, user_page
from tests.dashboard.reading import text

pytestmark = pytest.mark.django_db

GROUPS = "/admin/scheduler_core/groupgrant/"


def namespaces_of(name):
    return scope_of(User.objects.get(username=name)).namespaces


def test_an_admin_limits_a_user_and_lifts_the_limit_and_the_log_says_so(admin):
    new = {"username": "tess", "usable_password": "false", "sees": "namespaces", "namespaces": " shop,search shop"}
    send(admin, admin.get("/admin/auth/user/add/"), new)
    user = User.objects.get(username="tess")
    assert namespaces_of("tess") == {"search", "shop"} and "search, shop" in admin.get("/admin/auth/user/").text
    send(admin, user_page(admin, user), {"email": "tess@example.com"})
    assert namespaces_of("tess") == {"search", "shop"}
    send(admin, user_page(admin, user), {"namespaces": ""})
    assert namespaces_of("tess") == set()
    send(admin, user_page(admin, user), {"sees": "cluster"})
    assert namespaces_of("tess") is None
    assert [(actor, detail) for actor, _, detail in logged("user-changed") if detail.startswith("tess: from")] == [
        ("lead", "tess: from the whole cluster to search, shop"),
        ("lead", "tess: from search, shop to no namespace"),
        ("lead", "tess: from no namespace to the whole cluster"),
    ]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"sees": "namespaces", "namespaces": "shop, team-*"}, "“team-*” is not the name of a namespace"),
        ({"namespaces": "shop"}, "Choose “Only these namespaces”"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_saved(admin, changes, complaint):
    assert complaint in send(admin, user_page(admin, make_user("tess")), changes).text
    assert namespaces_of("tess") is None


def test_a_stale_form_does_not_lift_a_limit(admin):
    opened = user_page(admin, user := make_user("tess"))
    send(admin, user_page(admin, user), {"sees": "namespaces", "namespaces": "shop"})
    again = send(admin, opened, {"email": "tess@example.com"})
    assert "Not saved" in again.text and send(admin, again).status_code == 302
    assert namespaces_of("tess") == {"shop"}


def test_deleting_a_limited_user_is_not_logged_as_a_grant(admin):
    send(admin, user_page(admin, make_user("tess", namespaces=["shop"]), "delete"))
    assert not User.objects.filter(username="tess") and "to the whole" not in repr(logged("user-changed"))


def test_an_admin_is_never_limited():
    make_user("boss", Role.ADMIN, namespaces=["shop"])
    assert namespaces_of("boss") is None


def test_each_change_to_a_group_is_logged_and_a_stale_form_is_held(admin):
    send(admin, admin.get(f"{GROUPS}add/"), {"name": "sellers", "namespaces": "shop"})
    page = f"{GROUPS}{GroupGrant.objects.get().pk}/"
    opened = admin.get(f"{page}change/")
    send(admin, admin.get(f"{page}change/"), {"sees": "cluster", "namespaces": ""})
    held = send(admin, opened, {"name": "sales"})
    assert "Not saved" in held.text and "the whole cluster" in admin.get(GROUPS).text
    send(admin, held)
    send(admin, admin.get(f"{page}delete/"))
    assert [detail for _, _, detail in logged("group-changed")] == [
        "sellers: from no namespace to shop",
        "sellers: from shop to the whole cluster",
        "sellers: renamed to sales",
        "sales: from the whole cluster to shop",
        "sales: deleted, and granted shop",
    ]


@pytest.mark.parametrize("namespaces", [None, ["shop"]])
def test_an_operator_cannot_grant(namespaces):
    operator = client_of("tess", namespaces=namespaces)
    assert operator.post(f"{GROUPS}add/", {"name": "mine", "sees": "cluster"}).status_code == 403


def test_a_limited_operator_finds_their_access_in_place_of_the_policy():
    assert "You see the namespace shop," in text(client_of("tess", namespaces=["shop"]).get("/admin/"), "reach")
