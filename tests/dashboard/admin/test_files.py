import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from dashboard.admin.policy.diff import diff, to_yaml
from scheduler_core.models import Controls, PolicyRevision, Worker
from scheduler_core.policy.loading import PRESETS, read_policy
from scheduler_core.worker.controls_poller import checked_policy
from scheduler_core.worker.options import Options
from tests.builders import policy
from tests.dashboard.admin.pages import REVISIONS, errors, saved, submit
from tests.dashboard.admin.policies import random_policy
from tests.forms import FORMS


def upload(client, data=None, text=""):
    file = {} if data is None else {"file": SimpleUploadedFile("policy.yaml", data)}
    return submit(client, client.get(f"{REVISIONS}import/"), {"text": text, **file})


@pytest.mark.parametrize("source", [*PRESETS, *range(12)])
def test_an_export_imports_as_the_same_policy(admin, tmp_path, source):
    document = read_policy(source) if source in PRESETS else random_policy(source)
    exported = admin.get(f"{REVISIONS}{PolicyRevision.record(document, comment='x').pk}/export/").content
    (tmp_path / "exported.yaml").write_bytes(exported)
    assert repr(saved(upload(admin, exported)).document) == repr(document)
    assert read_policy(str(tmp_path / "exported.yaml")) == document


def test_a_file_is_read_however_it_was_saved(admin):
    document = read_policy("regional")
    for name, form in FORMS.items():
        assert saved(upload(admin, form(document))).document == document, name


def test_pasted_text_is_read_and_not_activated(admin, active):
    revision = saved(upload(admin, text=to_yaml(read_policy("pack")).replace("\n", "\r\n")))
    assert (revision.document, revision.parent) == (read_policy("pack"), active)
    assert "Activate revision" in admin.get(revision.get_absolute_url()).text


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (None, "Choose a file"),
        (b"", "empty"),
        (b"kind: [", "policy.yaml: line 2"),
        (b"#" * (2 << 20), "at most 1 MiB"),
        (to_yaml(policy(extenders=[{}])).encode(), "only the worker's own policy file"),
        (to_yaml(policy({"plugin": {}})).encode(), "profiles[0].plugin: unknown field; did you mean plugins?"),
        (to_yaml(policy({"schedulerName": ""})).encode(), "would compete"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(admin, data, complaint):
    assert complaint in errors(upload(admin, data))["file"]
    assert not PolicyRevision.objects.exists()


def test_a_diff_shows_changed_values_and_not_the_order_of_keys():
    before = policy({"percentageOfNodesToScore": 5}, parallelism=4)
    reordered = dict(reversed(before.items())) | {"profiles": [dict(reversed(before["profiles"][0].items()))]}
    assert diff(before, reordered) == []
    changed = [line for line in diff(before, reordered | {"parallelism": 8}) if line.kind != "same"]
    assert changed == [("removed", "parallelism: 4"), ("added", "parallelism: 8")]


def test_a_policys_warning_reaches_the_admin_and_the_log(admin, caplog):
    removed = {"name": "SelectorSpread"}
    document = policy({"plugins": {"score": {"disabled": [removed]}}, "pluginConfig": [removed]})
    revision = saved(upload(admin, text=to_yaml(document)))
    assert "there is no such plugin" in admin.get(revision.get_absolute_url()).text

    Controls.current().activate(revision)
    assert "there is no such plugin" in admin.get("/admin/").text
    assert admin.get(f"{REVISIONS}add/?from={revision.pk}").status_code == 200

    checked_policy(revision, Options(source=Worker.Source.CLUSTER))
    assert "disables 'SelectorSpread'" in caplog.text
