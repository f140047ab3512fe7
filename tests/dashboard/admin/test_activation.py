import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from dashboard.access.roles import Role
from scheduler_core.models import PolicyRevision, Worker
from scheduler_core.models.policy import Controls, active_revision, last_activation
from scheduler_core.policy.loading import read_policy
from tests.accounts import client_of, logged
from tests.builders import pod, policy
from tests.dashboard.admin.pages import REVISIONS, activate, errors, saved, submit
from tests.stage import Stage

pytestmark = pytest.mark.django_db


def draft(document=None, comment="A draft"):
    return PolicyRevision.record(document or read_policy("pack"), comment=comment, parent=active_revision())


def warnings_of(client, revision):
    return client.get(revision.get_absolute_url()).context["review"].warnings


def test_saving_activating_and_restoring_are_separate_steps(admin, active):
    revision = saved(submit(admin, admin.get(f"{REVISIONS}add/", follow=True), {"p0-NodeAffinity-weight": 9}))
    assert admin.get(f"{REVISIONS}{revision.pk}/activate/").status_code == 405
    assert active_revision() == active
    assert '<ins class="good">        weight: 9</ins>' in admin.get(revision.get_absolute_url()).text
    activate(admin, revision)
    assert active_revision() == revision
    assert f"Restore revision {active.pk}" in admin.get(active.get_absolute_url()).text
    activate(admin, active)
    assert logged("activated")[1:] == [
        ("lead", "activated", f"Revision {revision.pk}, in place of revision {active.pk}"),
        ("lead", "activated", f"Revision {active.pk}, in place of revision {revision.pk}"),
    ]


def test_a_save_is_held_once_if_another_admin_saved_meanwhile(admin, active):
    other = client_of("second", Role.ADMIN)
    mine, theirs = (client.get(f"{REVISIONS}add/", follow=True) for client in (admin, other))
    rival = saved(submit(other, theirs, {"p0-ImageLocality-weight": 4, "comment": "<i>Images</i>"}))
    held = submit(admin, mine, {"p0-NodeAffinity-weight": 9})
    assert list(errors(held)) == ["__all__"]
    assert f"revision {rival.pk}</a> (second: “&lt;i&gt;Images&lt;/i&gt;”)" in held.text
    revision = saved(submit(admin, held))
    assert {"name": "NodeAffinity", "weight": 9} in revision.document["profiles"][0]["plugins"]["multiPoint"]["enabled"]
    assert warnings_of(admin, revision) == []
    activate(other, rival)
    assert "not made from the active" in warnings_of(admin, revision)[0]


def test_an_activation_reviewed_against_a_former_revision_is_refused(admin, active):
    mine, theirs = draft(), draft()
    page = admin.get(mine.get_absolute_url())
    activate(admin, theirs)
    assert f"revision {theirs.pk} became active after you opened" in activate(admin, mine, page).text
    assert active_revision() == theirs


def at_once(action, arguments):
    start = threading.Barrier(len(arguments))

    def run(argument):
        start.wait()
        try:
            return action(*argument)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(run, arguments))


@pytest.mark.django_db(transaction=True)
def test_of_admins_who_act_at_the_same_instant_one_wins(active):
    clients = [client_of(f"admin-{number}", Role.ADMIN) for number in range(4)]
    data = {"comment": "Mine", "newest": active.pk, "activation": last_activation(), "text": active.document_json}
    responses = at_once(lambda client: client.post(f"{REVISIONS}import/", data), [[client] for client in clients])
    assert sorted(response.status_code for response in responses) == [200, 200, 200, 302]
    page = clients[0].get(draft().get_absolute_url())
    at_once(activate, [(client, draft(), page) for client in clients])
    assert len(logged("activated")) == 2


def test_a_revision_that_the_workers_would_refuse_cannot_be_activated(admin, active):
    revision = draft(policy({"schedulerName": "default-scheduler"}))
    assert "would compete with the cluster" in activate(admin, revision).text
    assert active_revision() == active


def test_the_admin_opens_with_an_active_revision_that_no_longer_reads(admin, active):
    broken = draft(policy(retired=True))
    Controls.locked().activate(broken)
    assert "cannot read revision" in admin.get(f"{REVISIONS}add/", follow=True).text
    activate(admin, active)
    assert active_revision() == active


def test_removing_a_profile_that_pending_pods_use_draws_a_warning(admin):
    pods = [pod("a", schedulerName="batch"), pod("b", schedulerName="batch"), pod("c", schedulerName="idle", on="n")]
    Stage(*pods, pod("d"), policy=policy({}, {"schedulerName": "batch"}, {"schedulerName": "idle"}))
    [warning] = warnings_of(admin, draft(policy()))
    assert "removes the profile batch, which is used by 2 pending pods" in warning


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"clientConnection": {"qps": 500}, "leaderElection": {"leaseDuration": "15s"}}, []),
        ({"clientConnection": {"qps": 50}}, ["clientConnection takes effect only when a worker restarts"]),
        ({"leaderElection": {"resourceName": "other"}}, ["leaderElection takes effect only", "Stop every worker"]),
    ],
)
def test_settings_that_need_a_restart_say_so(admin, active, settings, expected):
    warnings = warnings_of(admin, draft(policy(**settings)))
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))


def test_the_first_page_shows_what_each_worker_runs(admin, active):
    new = draft(policy(clientConnection={"qps": 50}))
    activate(admin, new)
    Worker.objects.create(name="a", revision=new.pk, started_with_revision=new.pk)
    Worker.objects.create(name="b", revision=new.pk, started_with_revision=active.pk)
    Worker.objects.create(name="c", revision=active.pk)
    Worker.objects.create(name="d", revision=active.pk, policy_error="Not here.")
    Worker.objects.create(name="gone", seen_at=timezone.now() - timedelta(hours=1))
    states = [row.state for row in admin.get("/admin/").context["workers"]]
    assert states == ["Up to date", "Needs a restart", "Catching up", "Refused it"]


def test_with_a_file_as_the_authority_admins_draft_and_export_but_cannot_activate(admin, active, settings):
    settings.BERTH_POLICY_FILE = "/etc/berth/policy.yaml"
    revision = saved(submit(admin, admin.get(f"{REVISIONS}add/?preset=pack")))
    page = admin.get(revision.get_absolute_url()).text
    assert "is the authority" in page
    assert "/activate/" not in page
    assert admin.get(f"{REVISIONS}{revision.pk}/export/").status_code == 200
    assert activate(admin, revision).status_code == 403
    assert active_revision() == active


@pytest.mark.parametrize("path", ["/admin/", REVISIONS, "/admin/auth/user/", "/admin/scheduler_core/auditentry/"])
def test_lists_take_no_query_for_each_row(admin, active, django_assert_max_num_queries, path):
    for number in range(20):
        draft(comment="<script>")
        client_of(f"user-{number}")
    with django_assert_max_num_queries(14):
        assert "<script>" not in admin.get(path).text


def test_a_revision_says_that_the_pool_holds_and_cannot_disable_its_filter(admin, active, settings):
    settings.BERTH_NODE_POOL = {"pool": "berth"}
    assert "still use only the nodes with pool=berth" in warnings_of(admin, draft())[0]
    unfiltered = draft(policy({"plugins": {"filter": {"disabled": [{"name": "NodeAffinity"}]}}}))
    assert "NodeAffinity filter must stay enabled" in activate(admin, unfiltered).text
    assert active_revision() == active
