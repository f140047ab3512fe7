"""Beside another scheduler, which keeps no room for Berth's nominations."""

import pytest

from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.plugins.node_ports import NodePorts
from tests.builders import node, owned_by, pod, policy
from tests.judging import configured
from tests.rig import Rig

MAY_EVICT_ANYONE = policy(configured(DefaultPreemption={"ownPodsOnly": False}))


def theirs(name, cpu="3", on="a"):
    return pod(name, requests={"cpu": cpu}, on=on, schedulerName="default-scheduler")


def ours(name="p", **spec):
    return pod(name, requests={"cpu": "3"}, priority=1000, meta=owned_by("StatefulSet", "trial"), **spec)


def victims(rig):
    return [name for name, _ in rig.called("evict")]


def replace(rig, victim, replacement):
    """The other scheduler is quicker than Berth to see the victim go."""
    rig.apply(rig.edited(victim, status={"phase": "Failed"}), theirs(replacement))
    rig.delete(victim)


def test_by_default_another_schedulers_pod_is_not_evicted_and_the_status_says_whose_it_is():
    rig = Rig(node("a"), theirs("web"), ours())
    assert victims(rig) == []
    assert rig.statuses("p")[0].message == (
        "0/1 nodes are available: 1 Insufficient cpu. preemption: 0/1 nodes are available: 1 No preemption victims "
        "found for incoming pod. Evicting pods of default-scheduler would make room, but Berth evicts only its own "
        "(ownPodsOnly)."
    )


def test_no_other_scheduler_is_named_where_evicting_its_pods_would_not_help():
    rig = Rig(node("a"), theirs("web", "1"), pod("equal", requests={"cpu": "2"}, on="a", priority=1000), ours())
    assert "default-scheduler" not in rig.statuses("p")[0].message


@pytest.mark.parametrize("document", [MAY_EVICT_ANYONE, policy({}, {"schedulerName": "default-scheduler"})])
def test_anyone_is_evicted_if_the_policy_says_so_or_berth_is_the_default_scheduler(document):
    other = pod("batch", requests={"cpu": "3"}, on="a", schedulerName="third")
    assert victims(Rig(node("a"), other, ours(), policy=document)) == ["batch"]


def test_a_workload_whose_room_was_taken_waits_five_minutes_and_then_twice_as_long():
    rig = Rig(node("a"), theirs("web-0"), ours(), policy=MAY_EVICT_ANYONE)
    for number, seconds in enumerate((300, 600, 1200)):
        replace(rig, f"web-{number}", f"web-{number + 1}")
        rig.wait(seconds - 1)
        assert (len(victims(rig)), rig.pods["p"].state) == (number + 1, PodState.UNSCHEDULABLE)
        assert f"default/web-{number + 1} of default-scheduler took the" in rig.pods["p"].cause
        assert f"default/web-{number + 1} of default-scheduler took the" in rig.statuses("p")[-1].message
        rig.wait(2)
        assert len(victims(rig)) == number + 2


def test_a_hold_outlasts_a_restart():
    first = Rig(node("a"), theirs("web-0"), ours(), policy=MAY_EVICT_ANYONE)
    replace(first, "web-0", "web-1")
    first.wait(10)
    said = first.statuses("p")[-1].message
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": said}

    second = Rig(node("a"), theirs("web-1"), ours(status={"conditions": [condition]}), policy=MAY_EVICT_ANYONE)

    second.wait(299)
    assert (victims(second), second.pods["p"].message) == ([], said)
    second.wait(2)
    assert victims(second) == ["web-1"]


def test_the_hold_is_on_the_workload_and_on_no_other():
    rig = Rig(node("a"), theirs("web-0"), ours(), policy=MAY_EVICT_ANYONE)
    replace(rig, "web-0", "web-1")
    rig.delete("p")
    rig.put(ours("successor"))
    assert victims(rig) == ["web-0"]
    rig.put(pod("unrelated", requests={"cpu": "3"}, priority=1000))
    assert victims(rig) == ["web-0", "web-1"]


def test_a_bind_that_crosses_berths_own_counts_as_taking_the_room():
    rig = Rig(node("a"), theirs("web-0"), ours(), policy=MAY_EVICT_ANYONE)
    rig.delete("web-0")
    rig.put(theirs("web-1"))
    rig.delete("p")  # The kubelet turns it away, and its controller makes another.
    rig.put(ours("successor"))
    assert (rig.called("bind"), victims(rig)) == ([("p", "a")], ["web-0"])


def test_a_pod_that_leaves_the_preemptor_its_room_starts_no_hold():
    rig = Rig(
        node("a"),
        node("b"),
        theirs("web-0"),
        ours(nodeSelector={"kubernetes.io/hostname": "a"}),
        policy=MAY_EVICT_ANYONE,
    )
    rig.put(theirs("small", "1"), theirs("elsewhere", on="b"))
    rig.delete("web-0")
    rig.put(ours("second"))
    assert (rig.node_of("p"), victims(rig)) == ("a", ["web-0", "elsewhere"])


def test_an_observer_whose_rule_raises_still_sees_the_pod_bound(monkeypatch):
    rig = Rig(node("a"), theirs("web", on=None), observe=True)
    monkeypatch.setattr(NodePorts, "filter", lambda self, pod, cluster, infos: [][0])
    rig.edit("web", spec={"nodeName": "a"})
    assert (rig.cluster.pending_pods(), rig.nodes["a"].requested["cpu"]) == ([], 3000)
