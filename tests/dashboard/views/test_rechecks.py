"""The leader judges a pod again while its page is open."""

import itertools
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.models import DecisionRecord, WatchedPod
from scheduler_core.worker.rechecker import Rechecker
from tests.advising import deployment
from tests.builders import node, pod
from tests.dashboard.reading import text
from tests.stage import Stage

FIVE = "/pods/default/five/"


@pytest.fixture
def stage(db):
    return Stage(node("a"), node("b", allocatable={"cpu": "2"}), pod("five", requests={"cpu": "5"}))


def test_the_numbers_follow_the_cluster_and_the_decision_keeps_its_own(stage, get):
    assert "those of the last attempt" in text(get(FIVE), "as-of")
    stage.put(pod("filler", on="a", requests={"cpu": "3"}))
    assert "the most free is 2, on b" in text(get(FIVE), "answer")
    assert get(f"/api/v1{FIVE}").json()["rechecked"]
    decision = DecisionRecord.objects.get(name="five")
    assert (decision.attempts, decision.evidence.refusals[0].shortages[0].roomiest) == (1, "a")


def test_a_workloads_page_follows_too(get):
    stage = Stage(node("a"), deployment("api", 1, cpu="5"))
    get("/workloads/default/deployment/api/")
    stage.put(pod("filler", on="a", requests={"cpu": "3"}))
    assert "the most free is 1, on a" in text(get("/workloads/default/deployment/api/"), "groups")


def test_a_recheck_that_no_leader_has_kept_current_is_not_shown(stage, get):
    get(FIVE)
    stage.settle()
    stage.worker(stopped=True)
    assert "those of the last attempt" in text(get(FIVE), "as-of")
    stage.worker(stopped=False)
    assert "are current" in text(get(FIVE), "as-of")

    WatchedPod.objects.update(until=timezone.now() - timedelta(seconds=1))
    stage.put(pod("filler", on="a", requests={"cpu": "3"}))
    assert "those of the last attempt" in text(get(FIVE), "as-of")


def test_why_not_has_numbers_for_a_node_that_is_no_near_miss(stage, get):
    stage.put(*(node(f"n{index}") for index in range(25)))
    get(f"{FIVE}?node=b")
    stage.settle()
    assert "2 of 2 free" in get(f"/api/v1{FIVE}?node=b").json()["why_not"]


def test_why_not_for_a_placed_pod_gives_the_numbers_of_now_and_leaves_the_cache_alone(stage, get):
    stage.put(pod("three", requests={"cpu": "3"}))
    get("/pods/default/three/?node=b")
    stage.settle()
    why_not = get("/api/v1/pods/default/three/?node=b").json()["why_not"]
    assert why_not.startswith("At the time, b failed 1 rule: Insufficient cpu. Now: ") and "2 of 2 free" in why_not
    stage.put(pod("two", requests={"cpu": "2"}))
    assert DecisionRecord.objects.get(name="two").node == "b"


def test_the_leader_rests_after_costly_rechecks(stage, get, monkeypatch):
    get(FIVE)
    monkeypatch.setattr(time, "thread_time", itertools.count(step=10).__next__)
    rechecker = Rechecker(stage.scheduler, lambda recheck: recheck())
    assert rechecker.step()
    WatchedPod.objects.update(packed_recheck=b"")
    assert not rechecker.step()
    assert rechecker.recheck_all()
