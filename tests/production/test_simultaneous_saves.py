"""Admins who save at the same instant. PostgreSQL runs their transactions side by side, where SQLite takes turns."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User
from django.db import connections
from django.db.backends.postgresql.base import DatabaseWrapper

from dashboard.access.roles import Role, role_of
from scheduler_core.models import ApiToken, Controls, PolicyRevision
from scheduler_core.models.policy_files import import_policy
from scheduler_core.policy.loading import read_policy
from tests.accounts import PASSWORD, client_of, logged, make_user
from tests.dashboard.admin.pages import REVISIONS, activate, press_pause, send, user_page
from tests.support.processes import wait_for

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
WRITTEN_TABLES = "auth_user, auth_user_groups, scheduler_core_auditentry, scheduler_core_apitoken"


@pytest.fixture
def at_once(django_on_postgres, postgres):
    """Runs the requests in threads, and lets none write until each has read what it can and waits for a lock."""
    usual = connections["default"]

    def in_thread(request):
        connections["default"] = DatabaseWrapper(usual.settings_dict)
        try:
            return request()
        finally:
            connections["default"].close()

    def run(*requests):
        with ThreadPoolExecutor(len(requests)) as pool, usual.cursor() as cursor:
            cursor.execute(f"BEGIN; LOCK {WRITTEN_TABLES} IN SHARE MODE")
            try:
                running = []
                for request in requests:  # One by one, so that they wait in this order.
                    running.append(pool.submit(in_thread, request))
                    wait_for(lambda: postgres.query(WAITING, usual.settings_dict["NAME"]) == [(len(running),)], 30)
            finally:
                cursor.execute("COMMIT")
            return [one.result() for one in running]

    return run


@pytest.fixture
def admins(django_on_postgres):
    User.objects.all().delete()
    return client_of("ada", Role.ADMIN), client_of("bea", Role.ADMIN)


def sending(client, page, changes=None, button=None):
    return lambda: send(client, page, changes, button)


def statuses(responses):
    return [response.status_code for response in responses]


def test_a_save_does_not_enable_a_user_who_is_being_disabled(at_once, admins):
    (ada, bea), olive = admins, make_user("olive")
    responses = at_once(
        sending(ada, user_page(ada, olive), {"is_active": False}),
        sending(bea, user_page(bea, olive), {"email": "olive@example.com"}),
    )
    assert statuses(responses) == [302, 200]
    assert not User.objects.get(username="olive").is_active


def test_a_users_own_new_password_does_not_enable_them_again(at_once, admins):
    (ada, _), olive = admins, client_of("olive")
    passwords = {
        "old_password": PASSWORD,
        "new_password1": "a newer long phrase",
        "new_password2": "a newer long phrase",
    }
    at_once(
        sending(ada, user_page(ada, User.objects.get(username="olive")), {"is_active": False}),
        sending(olive, olive.get("/admin/password_change/"), passwords),
    )
    assert not User.objects.get(username="olive").is_active


@pytest.mark.parametrize(
    ("view", "changes", "button"),
    [
        ("change", {"is_active": False}, None),
        ("change", {"role": "operators"}, None),
        ("password", {"usable_password": "false"}, "unset-password"),
        ("delete", {}, None),
    ],
)
def test_two_admins_cannot_shut_each_other_out(at_once, admins, view, changes, button):
    (ada, bea), users = admins, User.objects.in_bulk(field_name="username")
    at_once(
        sending(ada, user_page(ada, users["bea"], view), changes, button),
        sending(bea, user_page(bea, users["ada"], view), changes, button),
    )
    able = [user for user in User.objects.filter(is_active=True) if user.has_usable_password()]
    assert [user.username for user in able if role_of(user) == Role.ADMIN] == ["ada"]


def test_a_user_who_is_added_twice_exists_once(at_once, admins):
    ada, _ = admins
    add = sending(ada, ada.get("/admin/auth/user/add/"), {"username": "olive", "usable_password": "false"})
    assert statuses(at_once(add, add)) == [302, 200]


def test_of_two_policy_saves_the_second_is_held_unless_it_is_the_same_form(at_once, admins):
    (ada, bea), active = admins, import_policy("default")
    changes = {"comment": "Mine", "text": active.document_json}
    first, second = (sending(client, client.get(f"{REVISIONS}import/"), changes) for client in (ada, bea))
    assert statuses(at_once(first, first, second)) == [302, 302, 200]
    assert PolicyRevision.objects.count() == 2


def test_of_two_activations_the_second_is_refused(at_once, admins):
    import_policy("default")
    drafts = [PolicyRevision.record(read_policy("pack"), comment="A draft") for _ in admins]
    pages = [client.get(draft.get_absolute_url()) for client, draft in zip(admins, drafts, strict=True)]
    at_once(*(lambda given=given: activate(*given) for given in zip(admins, drafts, pages, strict=True)))
    assert Controls.current().revision == drafts[0]
    assert len(logged("activated")) == 2


def test_a_resume_does_not_lift_a_pause_that_is_being_made(at_once, admins):
    ada, bea = admins
    press_pause(bea, "binding", "An upgrade")
    mine, theirs = ada.get("/admin/"), bea.get("/admin/")
    at_once(lambda: press_pause(ada, "binding", "An outage", mine), lambda: press_pause(bea, "", page=theirs))
    assert Controls.current().pause_reason == "An outage"


def test_a_token_form_sent_twice_makes_one_token(at_once, admins):
    ada, _ = admins
    make = sending(ada, ada.get("/tokens/"), {"name": "alerts"})
    assert sorted('id="secret"' in response.text for response in at_once(make, make)) == [False, True]
    assert ApiToken.objects.count() == 1
