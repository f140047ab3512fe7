import json

import pytest
from django.db import IntegrityError

from scheduler_core.errors import BadInput
from scheduler_core.models.audit import AuditEntry, Immutable
from scheduler_core.models.policy import Controls, PolicyRevision, active_revision
from scheduler_core.models.policy_files import PolicyFile, import_policy
from scheduler_core.policy.loading import read_policy

pytestmark = pytest.mark.django_db


def edit_in_admin():
    revision = PolicyRevision.record(read_policy("stock"), comment="An edit", author="lead")
    Controls.locked().activate(revision, "lead")
    return revision


def write(path, preset):
    path.write_text(json.dumps(read_policy(preset)))
    return str(path)


@pytest.mark.parametrize("model", [PolicyRevision, AuditEntry])
@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.objects.first().save(),
        lambda model: model.objects.first().delete(),
        lambda model: model.objects.update(id=99),
        lambda model: model.objects.all().delete(),
    ],
)
def test_revisions_and_the_log_cannot_be_changed(model, change):
    import_policy(None)
    with pytest.raises(Immutable):
        change(model)


def test_the_database_refuses_a_second_active_revision():
    revision = import_policy(None)
    with pytest.raises(IntegrityError):
        Controls.objects.create(id=2, revision=revision)


def test_the_first_start_takes_the_default_preset_and_later_ones_leave_it():
    assert import_policy(None).document == read_policy("default")
    edit = edit_in_admin()
    assert import_policy(None) == edit


def test_a_restart_with_the_same_file_keeps_an_edit_and_a_changed_file_replaces_it(tmp_path):
    path = tmp_path / "policy.yaml"
    import_policy(write(path, "pack"))
    edit = edit_in_admin()
    assert import_policy(str(path)) == edit
    imported = import_policy(write(path, "regional"))
    assert (imported, imported.parent, imported.document) == (active_revision(), edit, read_policy("regional"))


def test_a_refused_file_stores_nothing():
    def refuse(policy):
        raise BadInput("Not here.")

    with pytest.raises(BadInput):
        import_policy("pack", refuse)
    assert not PolicyRevision.objects.exists()


def test_the_authority_overrides_an_edit_and_is_followed(tmp_path):
    path = tmp_path / "policy.yaml"
    import_policy(write(path, "pack"))
    edit_in_admin()
    file = PolicyFile(str(path))
    assert file.adopt().document == read_policy("pack")
    write(path, "regional")
    file.follow()
    file.follow()
    assert (active_revision().document, PolicyRevision.objects.count()) == (read_policy("regional"), 4)


@pytest.mark.parametrize("damage", [lambda path: path.write_text("profiles: ["), lambda path: path.unlink()])
def test_a_broken_authority_keeps_the_policy_and_shows_why_until_mended(tmp_path, damage):
    path = tmp_path / "policy.yaml"
    file = PolicyFile(write(path, "pack"))
    revision = file.adopt()
    damage(path)
    file.follow()
    assert "policy.yaml" in Controls.current().file_error
    write(path, "pack")
    file.follow()
    assert (Controls.current().file_error, active_revision()) == ("", revision)


def test_a_worker_whose_copy_lags_does_not_bring_the_old_policy_back(tmp_path):
    ahead, behind = (PolicyFile(write(tmp_path / name, "pack")) for name in ("ahead", "behind"))
    ahead.adopt()
    behind.adopt()
    write(tmp_path / "ahead", "regional")
    ahead.follow()
    behind.follow()
    assert active_revision().document == read_policy("regional")
