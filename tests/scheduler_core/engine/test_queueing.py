from itertools import pairwise

import pytest

from scheduler_core.engine.ports import Result
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.node_name import NodeName
from scheduler_core.policy.loading import parse_policy
from tests.builders import decode, enabling, node, pod, policy, service
from tests.rig import Rig

WHOLE = {"cpu": "4"}


def test_pods_go_by_priority_and_then_by_arrival():
    rig = Rig(node("a"), pod("first"), pod("second"), pod("urgent", priority=5))
    assert [name for name, _ in rig.called("bind")] == ["urgent", "first", "second"]
    assert rig.api.events[0].note == "Successfully assigned default/urgent to a"


def test_each_profile_takes_its_own_pods_and_no_others():
    picky = enabling(NodeLabel={"presentLabels": ["gold"]}) | {"schedulerName": "picky"}
    pods = (pod(name, schedulerName=name) for name in ("berth", "picky", "theirs"))
    rig = Rig(node("a"), *pods, policy=policy({}, picky))
    assert [(call.verb, call.name) for call in rig.api.calls] == [("bind", "berth"), ("status", "picky")]
    assert (rig.pods["theirs"].state, rig.pods["theirs"].cause) == (PodState.OTHER_SCHEDULER, "theirs")


def test_a_gated_pod_is_left_alone_until_its_gates_are_gone():
    rig = Rig(node("a"), pod("p", schedulingGates=[{"name": "quota"}]))
    rig.wait(400)
    assert (rig.api.calls, rig.pods["p"].state, rig.pods["p"].cause) == ([], PodState.GATED, "quota")
    rig.edit("p", spec={"schedulingGates": []})
    assert rig.node_of("p") == "a"


def test_what_cannot_help_wakes_nothing():
    rig = Rig(node("a"), pod("q", on="a"), pod("p", requests={"cpu": "5"}))
    beat = {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}]}
    rig.edit("a", "Node", status=beat)
    rig.edit("a", "Node", metadata={"labels": {"new": "label"}})
    rig.put(service("s", {"a": "b"}), pod("r"))
    rig.delete("q")
    rig.wait(299)
    assert len(rig.tries("p")) == 1
    rig.wait(2)
    assert [decision.repeats for decision in rig.tries("p")] == [False, True]


def test_backoff_doubles_from_one_second_to_ten():
    rig = Rig(pod("p", requests={"cpu": "99"}))
    for index in range(400):
        rig.put(node(f"n{index}"))
        rig.wait(0.1)
    gaps = [round(later.at - earlier.at) for earlier, later in pairwise(rig.tries("p"))]
    assert gaps == [1, 2, 4, 8, 10, 10]


def test_a_change_to_its_own_spec_wakes_a_pod_at_once():
    rig = Rig(node("a", taints=[{"key": "t", "effect": "NoSchedule"}]), pod("p"))
    rig.edit("p", spec={"tolerations": [{"operator": "Exists"}]})
    assert rig.node_of("p") == "a"


def test_room_is_reserved_while_binds_are_under_way():
    rig = Rig(node("a"), node("b"), *(pod(name, requests=WHOLE) for name in "pqr"), slow=["bind"])
    assert sorted(chosen for _, chosen in rig.called("bind")) == ["a", "b"]
    assert [rig.pods[name].state for name in "pqr"] == [PodState.BINDING] * 2 + [PodState.UNSCHEDULABLE]


def test_a_denied_bind_frees_the_room_for_others_and_shows_the_error():
    rig = Rig(node("a"), pod("denied", requests=WHOLE), pod("next", requests=WHOLE), slow=["bind"])
    rig.wait(2)
    rig.answer("bind", Result.FAILED, "the webhook says no")
    rig.run()
    assert rig.called("bind") == [("denied", "a"), ("next", "a")]
    assert rig.statuses("denied") == [("SchedulerError", "Binding rejected: the webhook says no", "")]
    assert [decision.outcome for decision in rig.tries("denied")] == [Outcome.ERROR]


def test_a_late_answer_about_a_deleted_pod_leaves_its_namesake_alone():
    rig = Rig(node("a"), pod("p", meta={"uid": "old"}, requests=WHOLE), slow=["bind"])
    rig.delete("p")
    rig.put(pod("p", meta={"uid": "new"}, requests=WHOLE))
    rig.answer("bind", Result.OBSOLETE)
    assert rig.cluster.reserved == {"new": "a"}


def test_a_pod_that_another_binds_is_counted_where_it_is():
    rig = Rig(node("a"), pod("p", requests=WHOLE), slow=["bind"])
    rig.put(node("b"), rig.edited("p", spec={"nodeName": "b"}))
    rig.answer("bind", Result.OBSOLETE)
    rig.run()
    assert {name: each.requested.get("cpu", 0) for name, each in rig.nodes.items()} == {"a": 0, "b": 4000}


def test_what_a_list_lacks_was_deleted():
    rig = Rig(node("a"), pod("stale", on="a", requests=WHOLE), waiting := pod("p"))
    list(rig.scheduler.replace(Pod, [decode(waiting)]))
    rig.wait(2)
    assert rig.node_of("p") == "a"


def test_an_error_in_a_rule_stops_only_that_pod(monkeypatch):
    monkeypatch.setattr(NodeName, "filter", lambda self, pod, cluster, infos: [][0] if pod.name == "odd" else [])
    rig = Rig(node("a"), pod("odd"), pod("fine"))
    assert (rig.node_of("fine"), rig.pods["odd"].state) == ("a", PodState.ERROR)
    assert "IndexError" in rig.statuses("odd")[0].message
    monkeypatch.undo()
    rig.wait(2)
    assert rig.node_of("odd") == "a"


def test_a_new_policy_tries_waiting_pods_again_and_its_revision_is_recorded():
    rig = Rig(node("a", ready="False"), pod("p"))
    rig.scheduler.set_policy(parse_policy(policy()), revision=2)
    rig.run()
    assert [(d.revision, d.outcome) for d in rig.tries("p")] == [(1, Outcome.UNSCHEDULABLE), (2, Outcome.BOUND)]


@pytest.mark.parametrize(
    ("stop", "resume"),
    [
        (lambda rig: rig.scheduler.stand_by(), lambda rig: rig.scheduler.lead()),
        (lambda rig: rig.scheduler.pause(True, False), lambda rig: rig.scheduler.pause(False, False)),
        (lambda rig: setattr(rig.api, "can_bind", False), lambda rig: setattr(rig.api, "can_bind", True)),
    ],
    ids=["standby", "paused", "full queue"],
)
def test_nothing_is_written_while_stopped_and_nothing_is_forgotten(stop, resume):
    rig = Rig(node("a"))
    stop(rig)
    rig.put(pod("p"), pod("huge", requests={"cpu": "99"}))
    rig.wait(20)
    assert rig.api.calls == []
    resume(rig)
    rig.run()
    assert [call.verb for call in rig.api.calls] == ["bind", "status"]


def test_a_bind_cut_off_by_losing_the_lease_is_no_error_and_is_tried_by_the_next_leader():
    rig = Rig(node("a"), pod("p"), slow=["bind"])
    rig.scheduler.stand_by()
    rig.answer("bind", Result.FAILED, "no longer leads")
    assert rig.cluster.reserved == {}
    rig.scheduler.lead()
    rig.run()
    assert [call.verb for call in rig.api.calls] == ["bind", "bind"]


def test_a_routine_retry_goes_last_unless_something_changes_while_it_waits():
    rig = Rig(pod("old", requests=WHOLE, priority=9))
    rig.put(service("unrelated", {"app": "other"}))
    rig.now += 301
    rig.apply(pod("first", requests=WHOLE), pod("second", requests=WHOLE))
    rig.scheduler.step()
    rig.put(node("a"))
    assert [decision.pod.name for decision in rig.decisions[1:2]] == ["first"]
    assert rig.node_of("old") == "a"


@pytest.mark.parametrize(
    ("cpu", "change", "tries"),
    [
        ("3", None, 1),
        ("3", pod("small", on="a", requests={"cpu": "1m"}), 2),
        ("99", pod("small", on="a", requests={"cpu": "1m"}), 1),
        ("99", service("unrelated", {"app": "other"}), 2),
    ],
)
def test_a_routine_retry_is_left_out_only_if_no_change_can_have_helped(cpu, change, tries):
    rig = Rig(node("a"), pod("resident", on="a", requests={"cpu": "3"}), pod("p", requests={"cpu": cpu}))
    rig.wait(400)
    if change:
        rig.put(change)
    rig.wait(600)
    assert len(rig.tries("p")) == tries


def test_a_routine_retry_places_a_pod_whose_wake_up_was_lost():
    rig = Rig(node("a"), pod("resident", on="a", requests=WHOLE), pod("p", requests=WHOLE))
    rig.wait(400)
    with rig.scheduler._context.queue.waking_no_one():
        rig.scheduler.remove(decode(rig.manifests["Pod", "resident"]))
    rig.wait(150)
    assert not rig.node_of("p")
    rig.wait(100)
    assert rig.node_of("p") == "a"


def test_a_pod_that_another_rule_than_kube_schedulers_refuses_has_every_routine_retry():
    rig = Rig(node("a"), pod("p"), policy=policy(enabling(NodeLabel={"presentLabels": ["approved"]})))
    rig.wait(1000)
    assert len(rig.tries("p")) == 4


def test_a_pod_whose_profile_is_removed_during_its_bind_is_not_written_to_again():
    rig = Rig(node("a"), pod("p"), slow=["bind"])
    rig.scheduler.set_policy(parse_policy(policy({"schedulerName": "other"})), 2)
    rig.answer("bind", Result.FAILED, "no")
    rig.wait(20)
    assert ([call.verb for call in rig.api.calls], rig.pods["p"].state) == (["bind"], PodState.OTHER_SCHEDULER)
