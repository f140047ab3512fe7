import pytest
from django.contrib.auth.models import Group, User
from django.test import Client

from scheduler_core.models import ApiToken
from tests.accounts import PASSWORD, client_of, logged, make_user
from tests.dashboard.admin.pages import send, user_page

pytestmark = pytest.mark.django_db


def edit(client, user, **changes):
    return send(client, user_page(client, user), changes)


def test_both_groups_exist_from_the_start():
    assert set(Group.objects.values_list("name", flat=True)) == {"operators", "admins"}


def test_each_change_to_a_user_is_logged_with_who_made_it(admin):
    passwords = {"password1": PASSWORD, "password2": PASSWORD}
    admin.post("/admin/auth/user/add/", {"username": "oncall", "role": "operators", **passwords})
    user = User.objects.get(username="oncall")
    edit(admin, user, role="admins", is_active=False)
    send(admin, user_page(admin, user, "password"), passwords)
    send(admin, user_page(admin, user, "delete"))
    assert [entry[1:] for entry in logged("user-added", "user-changed", "user-deleted") if entry[0] == "lead"] == [
        ("user-added", "oncall"),
        ("user-changed", "oncall: joined operators"),
        ("user-changed", "oncall: is_active from True to False"),
        ("user-changed", "oncall: left operators"),
        ("user-changed", "oncall: joined admins"),
        ("user-changed", "oncall: password"),
        ("user-deleted", "oncall"),
    ]


def test_a_change_outside_the_admin_is_logged_too():
    user = make_user("oncall")
    user.set_password("something else entirely")
    user.save()
    assert logged("user-changed")[-1] == ("", "user-changed", "oncall: password")


def test_making_a_superuser_an_operator_takes_all_power_away(admin, admin_user):
    edit(admin, admin_user, role="operators")
    assert User.objects.get(pk=admin_user.pk).get_all_permissions() == {"scheduler_core.view_policyrevision"}


def test_admins_cannot_shut_themselves_out(admin):
    me = User.objects.get(username="lead")
    response = edit(admin, me, role="operators", is_active=False)
    assert set(response.context["adminform"].form.errors) == {"role", "is_active"}
    assert admin.post(f"/admin/auth/user/{me.pk}/delete/", {"post": "yes"}).status_code == 403
    refused = send(admin, user_page(admin, me, "password"), {"usable_password": "false"}, "unset-password")
    assert "Only another admin can disable your password" in refused.text
    assert Client().post("/login/", {"username": "lead", "password": PASSWORD}).status_code == 302


def test_under_single_sign_on_admins_cannot_rename_themselves(admin, settings):
    settings.BERTH_SSO_HEADER = "X-Forwarded-User"
    assert "only another admin" in edit(admin, User.objects.get(username="lead"), username="boss").text


@pytest.mark.parametrize("disabled_in", ["the admin", "the database"])
def test_enabling_a_user_again_revives_no_session_or_token(admin, disabled_in):
    session, user = client_of("oncall"), User.objects.get(username="oncall")
    secret, bystanders = ApiToken.issue(user, "alerts"), ApiToken.issue(make_user("other"), "alerts")
    edit(admin, user, email="oncall@example.com")
    assert session.get("/").status_code == 200 and ApiToken.holder_of(secret)
    if disabled_in == "the admin":
        edit(admin, user, is_active=False)
    else:
        User.objects.filter(pk=user.pk).update(is_active=False)
    edit(admin, user, is_active=True)
    assert (session.get("/").status_code, ApiToken.holder_of(secret)) == (302, None)
    assert admin.get("/").status_code == 200 and ApiToken.holder_of(bystanders)
    assert Client().post("/login/", {"username": "oncall", "password": PASSWORD}).status_code == 302


def test_a_weak_password_is_refused(admin):
    data = {"username": "oncall", "role": "operators", "password1": "password", "password2": "password"}
    assert "too common" in admin.post("/admin/auth/user/add/", data).text


def test_saving_a_user_lifts_their_lock_out(admin):
    user, client = make_user("oncall"), Client()
    for _ in range(5):
        refused = client.post("/login/", {"username": "oncall", "password": "wrong"})
    edit(admin, user)
    allowed = client.post("/login/", {"username": "oncall", "password": PASSWORD})
    assert (refused.status_code, allowed.status_code) == (429, 302)


def test_a_password_can_be_taken_away(admin):
    user = make_user("oncall")
    path = f"/admin/auth/user/{user.pk}/password/"
    assert 'name="unset-password"' in admin.get(path).text
    send(admin, admin.get(path), {"usable_password": "false"}, "unset-password")
    assert not User.objects.get(pk=user.pk).has_usable_password()
