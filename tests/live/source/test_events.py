import re

from scheduler_core.engine.ports import Event
from scheduler_core.sources.kube import events, write_queue
from tests.builders import decode, pod
from tests.live.source.harness import as_pod
from tests.support.processes import wait_for
from tests.support.proxy import BIND

EVENT = "POST .*/events"


def refused(note, name="web"):
    return Event(decode(pod(name)), "FailedScheduling", note, "berth")


def counts(plane):
    return {each["note"]: each.get("series", {}).get("count", 1) for each in plane.events("FailedScheduling")}


def test_repeats_count_up_one_event_even_after_it_expired(control_plane, leader):
    for count in (1, 2, 3):
        leader.call(leader.source.api.emit, refused("full"))
        wait_for(lambda count=count: counts(control_plane) == {"full": count})
    control_plane.request("DELETE", "/apis/events.k8s.io/v1/namespaces/default/events")
    leader.call(leader.source.api.emit, refused("full"))
    leader.call(leader.source.api.emit, refused("tainted"))
    wait_for(lambda: counts(control_plane) == {"full": 4, "tainted": 1})


def test_the_longest_name_and_an_overlong_note_are_accepted(control_plane, leader):
    leader.call(leader.source.api.emit, refused("x" + "é" * 2000, name="a-" * 126 + "a"))
    (note,) = wait_for(lambda: counts(control_plane))
    assert note == "x" + "é" * 509 + " ..."


def test_an_event_whose_answer_was_lost_is_written_once(control_plane, proxy, leader):
    proxy.inject(EVENT, arrives=True, times=1)
    leader.call(leader.source.api.emit, refused("full"))
    wait_for(lambda: proxy.count(EVENT) == 2 and not leader.source.api.event_queue.open)
    assert len(control_plane.events("FailedScheduling")) == 1
    assert leader.status.dropped_events == 0


def test_events_trail_a_burst_of_binds_and_none_is_lost(control_plane, proxy, leader, monkeypatch):
    monkeypatch.setattr(write_queue, "BURST_LINGERS_SECONDS", 3)
    pods = [as_pod(each) for each in control_plane.create_all(pod(f"web-{index}") for index in range(60))]
    api = leader.source.api

    def bind_all():
        for each in pods:
            api.bind(each, "a", lambda _, each=each: api.emit(Event(each, "Scheduled", "placed", "berth")))

    leader.call(bind_all)
    wait_for(lambda: len(control_plane.events("Scheduled")) == 60, every=0.3)
    order = [bool(re.match(EVENT, line)) for line in proxy.requests if re.match(f"{EVENT}|{BIND}", line)]
    assert order == [False] * 60 + [True] * 60


def test_events_past_the_capacity_are_counted(leader, monkeypatch):
    monkeypatch.setattr(events, "CAPACITY", 2)
    leader.call(lambda: [leader.source.api.emit(refused("full", f"web-{index}")) for index in range(5)])
    wait_for(lambda: leader.status.dropped_events == 3)
