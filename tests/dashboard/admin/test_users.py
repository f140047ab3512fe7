import pytest
from django.contrib.auth.models import Group, User
from django.test import Client

from dashboard.access.roles import role_of
from tests.accounts import PASSWORD, logged, make_user

pytestmark = pytest.mark.django_db


def edit(client, user, **changes):
    data = {"username": user.username, "role": role_of(user), "is_active": True} | changes
    return client.post(f"/admin/auth/user/{user.pk}/change/", data)


def test_both_groups_exist_from_the_start():
    assert set(Group.objects.values_list("name", flat=True)) == {"operators", "admins"}


def test_each_change_to_a_user_is_logged_with_who_made_it(admin):
    passwords = {"password1": PASSWORD, "password2": PASSWORD}
    admin.post("/admin/auth/user/add/", {"username": "oncall", "role": "operators", **passwords})
    user = User.objects.get(username="oncall")
    edit(admin, user, role="admins", is_active=False)
    admin.post(f"/admin/auth/user/{user.pk}/password/", passwords)
    admin.post(f"/admin/auth/user/{user.pk}/delete/", {"post": "yes"})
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
    admin.post(path, {"usable_password": "false", "unset-password": ""})
    assert not User.objects.get(pk=user.pk).has_usable_password()
