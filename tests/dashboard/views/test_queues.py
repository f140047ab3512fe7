"""The pages and API of queues, from the engine through the recorder."""

import re

import pytest

from scheduler_core.models import QueueRecord
from scheduler_core.policy.loading import parse_policy
from tests.builders import GPU, enabling, policy
from tests.dashboard.reading import text
from tests.gang_builders import gang, gpu_nodes, gpu_pod
from tests.stage import Stage

QUEUES = [
    {"name": "research", "limit": {GPU: 24}},
    {"name": "vision", "parent": "research", "namespaces": ["vision"], "guarantee": {GPU: 8}, "limit": {GPU: 16}},
    {"name": "speech", "parent": "research", "namespaces": ["speech"], "guarantee": {GPU: 16}},
]
VISION, SPEECH = ({"meta": {"namespace": name}} for name in ("vision", "speech"))


@pytest.fixture
def stage(db):
    sweep = (gpu_pod(f"sweep-{index}", 4, **VISION) for index in range(5))
    return Stage(*gpu_nodes(3), *sweep, policy=policy(enabling(Queues={"queues": QUEUES})))


def test_the_tree_has_use_against_guarantee_and_limit(stage, get):
    assert text(get("/queues/"), "answer") == "1 pod waits in 1 of 4 queues."
    assert f"vision 16 {GPU} · guarantee 8 · limit 16 At its limit" in text(get("/queues/"), "tree")
    listed = get("/api/v1/queues/").json()
    assert [queue["name"] for queue in listed["items"]] == ["default", "research", "speech", "vision"]
    assert listed["items"][1]["use"][GPU] == 16


def test_a_borrower_is_named_with_its_lender_at_each_level(stage, get):
    assert "vision borrows 8 GPUs from speech." in text(get("/queues/speech/"), "loans")
    stage.put(gpu_pod("stray", 1))
    assert "default borrows 1 GPU from research." in text(get("/queues/"), "loans")
    (loan,) = get("/api/v1/queues/vision/").json()["loans"]
    assert (loan["borrowers"], loan["lenders"]) == (
        [{"queue": "vision", "amount": 8}],
        [{"queue": "speech", "amount": 16}],
    )


def test_room_that_is_guaranteed_to_none_is_not_borrowed(stage, get):
    stage.put(*gpu_nodes(1, gpus=2, first=3), gpu_pod("stray", 2))
    assert "default" not in text(get("/queues/"), "loans")
    stage.put(gpu_pod("another", 3))
    assert "default borrows 3 GPUs from research." in text(get("/queues/"), "loans")


def test_the_line_has_each_unit_once_by_priority_and_then_age(stage, get):
    stage.wait(2)
    stage.put(*gang("late", 3, **VISION), gpu_pod("urgent", 1, priority=5, **VISION))
    stage.wait(2)
    line = get("/api/v1/queues/research/").json()["line"]["items"]
    assert [(unit["kind"], unit["name"], unit["pods"]) for unit in line] == [
        ("pod", "urgent", 1),
        ("pod", "sweep-4", 1),
        ("gang", "late", 3),
    ]
    assert {unit["cause"] for unit in line} == {"queue vision is at its limit"}
    assert "16 of 16 GPUs, and the pod needs 1" in text(get("/queues/vision/"), "line")
    assert "help: Queue vision is at its limit, 16 of 16" in text(get("/pods/vision/urgent/"), "answer")
    assert "Queue vision" in text(get("/pods/vision/urgent/"), "facts")


def test_waits_and_evictions_are_counted_for_their_own_queue(stage, get):
    stage.put(*(gpu_pod(f"train-{index}", 4, **SPEECH) for index in range(4)))
    stage.wait(60, step=5)

    def totals(queue, period="hour"):
        history = get(f"/api/v1/queues/{queue}/?period={period}").json()["history"]
        return sum(slot["bound"] for slot in history), sum(slot["victims"] for slot in history)

    assert (totals("vision"), totals("speech"), totals("research", "week")) == ((4, 2), (4, 0), (8, 2))
    page = get("/queues/vision/")
    assert "Evicted: 2" in text(page, "evictions")
    assert not re.search(r"<style|style=|<script(?! type=\"module\" src)", page.text), "the page's policy forbids these"


def test_a_queue_goes_with_its_policy(stage, get):
    stage.scheduler.set_policy(parse_policy(policy()), 1)
    stage.settle()
    assert not QueueRecord.objects.exists()
    assert text(get("/queues/"), "answer").startswith("The policy has no queues.")
    assert (get("/queues/vision/").status_code, get("/api/v1/queues/vision/").status_code) == (404, 404)
