from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.models import Worker
from scheduler_core.models.policy import Pause, set_pause
from tests.dashboard.reading import text
from tests.shop import PAGES
from tests.stage import Stage


@pytest.mark.parametrize(
    ("worker", "banner"),
    [
        ({"source": "demo"}, "This is a demo."),
        ({"source": "dump"}, "This is a dump"),
        ({"observe": True}, "Berth is only observing."),
        ({"forbidden_kinds": ["CSINode", "Service"]}, "Berth may not list CSINode, Service."),
        ({"kubernetes_version": "v1.38.1"}, "Berth does not know this release. Kubernetes 1.38 is newer"),
        ({"problem": "connection refused"}, "The API server cannot be reached."),
        ({"dropped_decisions": 1200}, "The history lacks 1,200 decisions."),
        ({"seen_at": timezone.now() - timedelta(hours=1)}, "The worker is silent. It was last seen 1 h"),
        ({"stopped": True}, "The worker has stopped."),
        ({"synced": False}, "The worker is reading the cluster."),
        ({"leading": False, "leader": "other"}, "No worker here leads"),
        ({"policy_error": "no such plugin"}, "The worker refused the active policy"),
        ({"broker_problem": "timed out"}, "The broker cannot be reached"),
    ],
)
def test_what_the_worker_reports_is_shown(get, worker, banner):
    stage = Stage()
    assert text(get("/"), "banners") == ""
    stage.worker(**worker)
    assert text(get("/"), "banners").startswith(banner)


def test_every_page_shows_a_pause(shop, get):
    set_pause(Pause.BINDING, "ada", "etcd is being restored")
    for path in PAGES:
        banner = text(get(path), "paused")
        assert banner.startswith("Binding is paused. ada paused it"), path
        assert banner.endswith("etcd is being restored")


def test_every_list_answers_before_any_worker_has_started(get):
    for path in PAGES:
        page = get(path)
        assert page.status_code == (404 if path.count("/") > 2 else 200)
        assert text(page, "banners").startswith("No worker has started yet.")


def test_a_berth_that_has_only_stood_by_states_no_facts_about_the_cluster(get):
    Worker.objects.create(name="standby", synced=True, leader="other")
    assert text(get("/"), "answer") == (
        "This Berth stands by while other holds the Lease. No worker here has recorded any node or pod yet."
    )
    assert b"No pod is pending" not in get("/").content
    assert text(get("/nodes/"), "answer") == "No worker here has recorded any node yet."


def test_a_leader_that_died_does_not_hide_its_successor(get):
    Stage()
    Worker.objects.create(name="dead", leading=True, seen_at=timezone.now() - timedelta(minutes=1))
    Worker.objects.create(name="standby", synced=True)
    page = get("/")
    assert text(page, "banners") == ""
    assert "worker-1, 1 on standby" in text(page, "leader")


@pytest.mark.parametrize("observe", [False, True])
def test_a_dump_that_berth_schedules_is_said_to_differ_from_its_file(get, observe):
    Stage().worker(source="dump", observe=observe)
    assert ("can differ from the file" in text(get("/"), "dump")) is not observe
