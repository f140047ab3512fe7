"""Extenders come from a policy file, and from nowhere else."""

import contextlib
import json

import pytest

from berth.processes.worker import settle_policy
from dashboard.access.roles import Role
from scheduler_core.errors import BadInput
from scheduler_core.models import AuditEntry, Controls, PolicyRevision, Worker
from scheduler_core.policy.loading import parse_policy
from scheduler_core.sources.sandbox.source import SandboxSource
from scheduler_core.worker.controls_poller import checked_policy
from scheduler_core.worker.loop_thread import LoopThread
from scheduler_core.worker.options import Options
from scheduler_core.worker.runtime import Runtime
from tests.accounts import client_of
from tests.builders import policy
from tests.dashboard.admin.pages import REVISIONS, activate, saved, submit
from tests.support.processes import wait_for

KEY = "c2VjcmV0LWtleQ=="
PLAIN = {"urlPrefix": "http://licences/v1", "filterVerb": "filter"}
WITH_KEYS = PLAIN | {"urlPrefix": "https://me:sesame@licences/v1", "tlsConfig": {"certData": KEY, "keyData": KEY}}
DEMO = Options(source=Worker.Source.DEMO)


@pytest.fixture
def file_with(tmp_path):
    def write(*extenders):
        (draft := tmp_path / "draft").write_text(
            json.dumps(policy(extenders=list(extenders)) if extenders else policy())
        )
        return str(draft.replace(tmp_path / "policy.json"))

    return write


@contextlib.contextmanager
def worker(given):
    revision, extenders, file = settle_policy(given, DEMO)
    loop = LoopThread(SandboxSource(), checked_policy(revision, DEMO, extenders), revision.pk)
    runtime = Runtime("only", loop, DEMO, file)
    runtime.start()
    try:
        yield runtime.controls
    finally:
        runtime.stop()


def names(controls):
    return [extender.name for extender in controls.policy.extenders]


@pytest.mark.django_db(transaction=True)
def test_the_admin_neither_drops_an_extender_nor_shows_its_keys(file_with):
    admin, before = client_of("lead", Role.ADMIN), PolicyRevision.record(policy(), comment="Before")
    with worker(file_with(WITH_KEYS)) as controls:
        edited = saved(submit(admin, admin.get(f"{REVISIONS}add/?preset=pack")))
        for revision in (edited, before):
            activate(admin, revision)
            wait_for(lambda: controls.revision == revision.pk)  # noqa: B023
            assert names(controls) == ["licences/v1"]
    page = admin.get("/admin/").text
    stored = [list(model.objects.values()) for model in (PolicyRevision, Controls, AuditEntry)]
    assert "https://licences/v1" in page and "licences" not in repr(stored[0])
    assert not any(secret in f"{page}{stored}{controls.policy}" for secret in (KEY, "sesame"))


@pytest.mark.django_db
def test_a_restart_without_the_file_keeps_the_extenders_or_says_why_it_cannot(file_with):
    settle_policy(file_with(PLAIN), DEMO)
    assert settle_policy(None, DEMO)[1] == [PLAIN]
    settle_policy(file_with(WITH_KEYS), DEMO)
    with pytest.raises(BadInput, match="Give that file with --policy again"):
        settle_policy(None, DEMO)
    settle_policy(file_with(), DEMO)
    assert settle_policy(None, DEMO)[1] == [] and PolicyRevision.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_a_followed_file_changes_the_extenders_without_a_restart(file_with, settings):
    settings.BERTH_POLICY_FILE = file_with(PLAIN)
    with worker(None) as controls:
        file_with(PLAIN | {"urlPrefix": "http://other"})
        wait_for(lambda: names(controls) == ["other"])
        file_with()
        wait_for(lambda: names(controls) == [])


@pytest.mark.parametrize(
    ("extenders", "problem"),
    [
        ([{"urlPrefix": "me:sesame@licences"}], r"extenders\[0\]: urlPrefix must be a URL"),
        ([{"urlPrefix": "http://licences:sesame"}], "urlPrefix must be a URL"),
        ([PLAIN | {"filterverb": "x"}], "unknown field"),
        ([PLAIN | {"prioritizeVerb": "rank"}], "needs a weight above 0"),
        ([PLAIN | {"httpTimeout": "soon"}], "not a duration"),
        ([PLAIN | {"bindVerb": "bind"}] * 2, r"extenders\[1\].bindVerb: only one extender may bind"),
        ([PLAIN | {"managedResources": [{"name": "cpu"}]}], "cpu is not an extended resource"),
        ([PLAIN | {"managedResources": [{"name": "a.io/b"}]}] * 2, "a.io/b is listed twice"),
        ([PLAIN | {"tlsConfig": {"certData": KEY, "keyData": "--sesame--"}}], "keyData must be in base64"),
        ([PLAIN | {"tlsConfig": {"keyData": KEY}}], "must be given together"),
        ([PLAIN | {"tlsConfig": {"caFile": "ca.pem", "insecure": True}}], "keep one"),
        ([PLAIN | {"tlsConfig": {"caFile": "/no/ca.pem"}}], "extender licences/v1: /no/ca.pem: No such file"),
        ([WITH_KEYS], "not a matching, unencrypted PEM pair"),
    ],
)
def test_a_wrong_extender_is_refused_by_name_and_without_its_secrets(extenders, problem):
    with pytest.raises(BadInput, match=problem) as refusal:
        Options(source=Worker.Source.CLUSTER).check(parse_policy(policy(extenders=extenders)))
    assert KEY not in str(refusal.value) and "sesame" not in str(refusal.value)


def test_an_unchecked_certificate_gets_a_warning():
    [warning] = parse_policy(policy(extenders=[{"urlPrefix": "https://licences", "enableHTTPS": True}])).warnings
    assert "certificate of the extender licences is not checked" in warning
