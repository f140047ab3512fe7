"""A form that was opened before someone else's change, or is sent twice, undoes and repeats nothing."""

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile

from dashboard.access.roles import Role, role_of
from dashboard.admin.policy.diff import to_yaml
from scheduler_core.models import PolicyRevision
from scheduler_core.models.policy import active_revision
from scheduler_core.policy.loading import read_policy
from tests.accounts import PASSWORD, client_of, logged, make_user
from tests.dashboard.admin.pages import REVISIONS, activate, errors, saved, send, submit, user_page

NEW_PASSWORD = {"password1": "another long phrase", "password2": "another long phrase"}


@pytest.fixture
def other(db):
    return client_of("second", Role.ADMIN)


@pytest.fixture
def olive(db):
    return make_user("olive", Role.ADMIN)


def state_of(user):
    user = User.objects.get(pk=user.pk)
    return {"email": user.email, "is_active": user.is_active, "role": role_of(user)}


@pytest.mark.parametrize("theirs", [{"is_active": False}, {"role": "operators"}])
def test_a_stale_user_form_is_held_and_then_keeps_both_changes(admin, other, olive, theirs):
    mine = user_page(admin, olive)
    send(other, user_page(other, olive), theirs)
    expected = {"email": "", "is_active": True, "role": "admins"} | theirs

    held = send(admin, mine, {"email": "olive@example.com"})

    assert "someone changed olive after you opened" in held.text
    assert state_of(olive) == expected
    assert send(admin, held).status_code == 302
    assert state_of(olive) == expected | {"email": "olive@example.com"}


def test_a_form_that_is_refused_for_a_typo_stays_stale(admin, other, olive):
    refused = send(admin, user_page(admin, olive), {"email": "not an address"})
    send(other, user_page(other, olive), {"is_active": False})
    assert "someone changed olive" in send(admin, refused, {"email": "olive@example.com"}).text
    assert not state_of(olive)["is_active"]


def test_a_stale_form_gives_no_password_back(admin, other, olive):
    mine = user_page(admin, olive, "password")
    send(other, user_page(other, olive, "password"), {"usable_password": "false"}, "unset-password")
    held = send(admin, mine, NEW_PASSWORD)
    assert "someone changed olive" in held.text
    assert not User.objects.get(pk=olive.pk).has_usable_password()
    assert send(admin, held, NEW_PASSWORD).status_code == 302


def test_a_stale_page_deletes_no_user(admin, other, olive):
    mine = user_page(admin, olive, "delete")
    send(other, user_page(other, olive), {"username": "olivia"})
    assert "Not deleted" in admin.get(send(admin, mine).url).text
    assert User.objects.get(pk=olive.pk).check_password(PASSWORD)


@pytest.mark.parametrize(("view", "changes"), [("change", {"role": "operators"}), ("password", NEW_PASSWORD)])
def test_a_user_form_sent_twice_does_not_conflict_with_itself(admin, olive, view, changes):
    form = user_page(admin, olive, view)
    assert [send(admin, form, changes).status_code for _ in range(2)] == [302, 302]


def test_a_policy_form_sent_twice_saves_one_revision_and_logs_it(admin, active):
    form = admin.get(f"{REVISIONS}add/", follow=True)
    first, second = (saved(submit(admin, form, {"p0-NodeAffinity-weight": 9})) for _ in range(2))
    assert first == second
    assert logged("saved") == [
        ("", "saved", f"{active}: Imported from default"),
        ("lead", "saved", f"{first}: An edit"),
    ]
    assert "Not saved yet" in submit(admin, form, {"p0-NodeAffinity-weight": 8}).text


@pytest.fixture
def newer(active, other):
    """A second revision, which is now the active one."""
    revision = PolicyRevision.record(read_policy("pack"), comment="Packs", parent=active)
    activate(other, revision)
    return revision


@pytest.mark.parametrize(("path", "changes"), [("add/", {}), ("import/", {"text": to_yaml(read_policy("default"))})])
def test_a_save_after_a_rollback_is_held(admin, other, active, newer, path, changes):
    mine = admin.get(REVISIONS + path, follow=True)
    activate(other, active)
    held = submit(admin, mine, changes)
    assert f"second activated revision {active.pk}, in place of revision {newer.pk}" in errors(held)["__all__"]
    assert saved(submit(admin, held))


def test_a_copy_of_a_revision_that_was_rolled_back_draws_a_warning(admin, other, active, newer):
    activate(other, active)
    revision = saved(submit(admin, admin.get(f"{REVISIONS}add/?from={newer.pk}")))
    assert "may undo a change or a rollback" in admin.get(revision.get_absolute_url()).text


def test_a_page_from_before_a_rollback_cannot_activate_that_revision_again(admin, other, active):
    revision = PolicyRevision.record(read_policy("pack"), comment="Packs", parent=active)
    mine = admin.get(revision.get_absolute_url())
    activate(other, revision)
    activate(other, active)
    assert "Not activated" in activate(admin, revision, mine).text
    assert active_revision() == active


@pytest.mark.parametrize("instead", [None, "file", "text"])
def test_a_held_import_keeps_its_file_unless_given_another(admin, active, instead):
    def file_of(preset):
        return {"file": SimpleUploadedFile("<mine>.yaml", to_yaml(read_policy(preset)).encode())}

    mine = admin.get(f"{REVISIONS}import/")
    PolicyRevision.record(read_policy("default"), comment="Theirs")
    held = submit(admin, submit(admin, mine, file_of("regional") | {"comment": ""}))
    assert "Not saved yet" in held.text and "&lt;mine&gt;.yaml is kept" in held.text
    changes = {None: {}, "file": file_of("pack"), "text": {"text": to_yaml(read_policy("pack"))}}[instead]
    assert saved(submit(admin, held, changes)).document == read_policy("pack" if instead else "regional")
