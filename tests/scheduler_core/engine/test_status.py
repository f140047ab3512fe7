import pytest

from scheduler_core.engine.ports import Result
from tests.builders import enabling, node, pod, policy, service
from tests.rig import Rig

HUGE = {"cpu": "99"}


def limited(*manifests, slow=(), **args):
    limit = enabling(StatusRateLimit={"minPodNum": 0, "minIntervalSec": 60} | args)
    return Rig(node("n0"), *manifests, policy=policy(limit), slow=slow)


def add_nodes(rig, count):
    """Each one wakes the pod and changes its message."""
    for _ in range(count):
        rig.put(node(f"n{rig.cluster.nodes.count}"))
        rig.wait(10)


def written(rig):
    return [update.message.split()[0] for update in rig.statuses("p")]


def test_the_first_status_goes_at_once_and_the_newest_when_the_interval_ends():
    rig = limited(pod("p", requests=HUGE))
    start = rig.now
    add_nodes(rig, 3)
    entry = rig.ledger["p"]
    assert (written(rig), len(rig.api.events)) == (["0/1"], 1)
    assert (entry.written, entry.held_back, entry.due_at) == (1, 3, start + 60)
    assert (entry.written_text[:3], entry.held_text[:3]) == ("0/1", "0/4")
    rig.wait(31)
    entry = rig.ledger["p"]
    assert (written(rig), len(rig.api.events)) == (["0/1", "0/4"], 2)
    assert (entry.written, entry.held_text, entry.due_at) == (2, "", None)


@pytest.mark.parametrize("args", [{"enable": False}, {"minPodNum": 1}, {"minIntervalSec": 0}])
def test_otherwise_every_change_is_written(args):
    rig = limited(pod("p", requests=HUGE), **args)
    add_nodes(rig, 2)
    assert written(rig) == ["0/1", "0/2", "0/3"]


def test_an_unchanged_status_is_never_written_not_even_after_a_restart():
    rig = limited(pod("p", requests=HUGE), enable=False)
    rig.wait(1510)
    assert (len(written(rig)), rig.ledger["p"].unchanged) == (1, 1)
    said = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": rig.pods["p"].message}
    assert written(limited(pod("p", requests=HUGE, status={"conditions": [said]}))) == []


@pytest.mark.parametrize(("args", "rounds"), [({"enable": False}, 6), ({}, 6), ({"minIntervalSec": 3600}, 12)])
def test_routine_retries_that_find_nothing_new_repeat_the_event_each_half_hour_at_most(args, rounds):
    rig = limited(pod("p", requests=HUGE), **args)
    for number in range(rounds):
        assert len(rig.api.events) == 1
        rig.put(service(f"unrelated-{number}", {"app": "other"}))
        rig.wait(302)
    assert (len(rig.tries("p")), len(rig.api.events)) == (rounds + 1, 2)


def test_where_nothing_changes_the_event_is_still_repeated_within_each_hour():
    rig = limited(pod("p", requests=HUGE))
    for hour in range(1, 4):
        rig.wait(3590)
        assert len(rig.api.events) > hour
    assert len(rig.tries("p")) == 8


def test_a_retry_that_a_change_brought_on_repeats_the_event_at_once():
    rig = limited(pod("p", requests=HUGE), enable=False)
    rig.wait(320)
    rig.put(node("n0", allocatable={"cpu": "50"}))
    assert (len(rig.tries("p")), len(written(rig)), len(rig.api.events)) == (2, 1, 2)


def test_a_routine_retry_that_finds_something_new_says_so_at_once():
    rig = limited(node("n1"), pod("p", requests=HUGE), enable=False)
    rig.delete("n1", "Node")
    rig.wait(301)
    assert [event.note.split()[0] for event in rig.api.events] == written(rig) == ["0/2", "0/1"]


def test_a_held_status_is_dropped_when_the_written_one_is_true_again():
    rig = limited(pod("p", requests=HUGE))
    add_nodes(rig, 1)
    rig.delete("n1", "Node")
    rig.delete("n0", "Node")
    add_nodes(rig, 1)
    rig.wait(100)
    assert written(rig) == ["0/1"]


@pytest.mark.parametrize("end", [lambda rig: rig.put(node("big", allocatable=HUGE)), lambda rig: rig.delete("p")])
def test_a_held_status_is_dropped_when_the_pod_no_longer_waits(end):
    rig = limited(pod("p", requests=HUGE))
    add_nodes(rig, 1)
    end(rig)
    rig.wait(100)
    assert (written(rig), rig.ledger["p"].held_text) == (["0/1"], "")


def test_a_nomination_is_never_held_back():
    rig = limited(pod("p", requests={"cpu": "8"}, priority=9))
    rig.put(pod("low", on="big", requests={"cpu": "8"}), node("big", allocatable={"cpu": "8"}))
    rig.wait(2)
    assert [update.nominated_node for update in rig.statuses("p")] == ["", "big"]


def test_the_first_unschedulable_is_not_held_back_by_an_earlier_error():
    rig = limited(pod("p"), slow=["bind"])
    rig.answer("bind", Result.FAILED, "no")
    rig.edit("n0", "Node", spec={"unschedulable": True})
    rig.wait(2)
    assert [update.reason for update in rig.statuses("p")] == ["SchedulerError", "Unschedulable"]


def test_a_pod_has_one_write_open_and_the_newest_follows_it():
    rig = limited(pod("p", requests=HUGE), slow=["status"], enable=False)
    add_nodes(rig, 3)
    assert written(rig) == ["0/1"]
    rig.answer("status")
    assert written(rig) == ["0/1", "0/4"]


def test_a_failed_write_is_tried_again_ever_more_rarely_and_without_more_events():
    rig, waits = limited(pod("p", requests=HUGE), slow=["status"]), []
    for _ in range(3):
        rig.answer("status", Result.FAILED, "403")
        rig.run()
        waits.append(rig.ledger["p"].due_at - rig.now)
        rig.wait(waits[-1])
    assert (waits, written(rig), rig.ledger["p"].written, len(rig.api.events)) == ([5, 10, 20], ["0/1"] * 4, 0, 1)


def test_a_nomination_overtakes_an_open_write():
    rig = limited(pod("p", requests={"cpu": "8"}, priority=9), slow=["status"])
    rig.put(pod("low", on="big", requests={"cpu": "8"}), node("big", allocatable={"cpu": "8"}))
    rig.wait(2)
    assert [(call.value.nominated_node, call.wanted()) for call in rig.api.open] == [("", False), ("big", True)]
