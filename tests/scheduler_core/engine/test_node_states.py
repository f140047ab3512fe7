import pytest

from scheduler_core.cluster.health import NodeState
from tests.builders import GPU, node, owned_by, pod
from tests.rig import Rig


def tolerating(key):
    return [{"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoSchedule"}]


def gpu_node(reported):
    return node("gpu", allocatable={GPU: reported})


TRAINER = pod("trainer", on="gpu", requests={GPU: "2"})


@pytest.mark.parametrize(
    ("objects", "state"),
    [
        ([node("gpu")], NodeState.READY),
        ([node("gpu", unschedulable=True)], NodeState.CORDONED),
        ([node("gpu", ready="False", unschedulable=True)], NodeState.NOT_READY),
        ([node("gpu", ready="Unknown")], NodeState.NOT_READY),
        ([node("gpu", ready=None)], NodeState.UNINITIALIZED),
        ([node("gpu") | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}], NodeState.UNINITIALIZED),
        ([gpu_node("0"), TRAINER], NodeState.OUT_OF_SYNC),
        ([TRAINER], NodeState.GONE),
    ],
)
def test_only_a_ready_node_takes_ordinary_pods(objects, state):
    rig = Rig(*objects, pod("p"))
    assert rig.nodes["gpu"].health.state == state
    assert rig.node_of("p") == ("gpu" if state == NodeState.READY else None)


@pytest.mark.parametrize(("ready", "key"), [("False", "not-ready"), ("Unknown", "unreachable"), (None, "not-ready")])
def test_an_unready_node_takes_pods_that_tolerate_the_taint_that_it_will_get(ready, key):
    rig = Rig(node("a", ready=ready), *(pod(k, tolerations=tolerating(k)) for k in ("not-ready", "unreachable")))
    assert rig.called("bind") == [(key, "a")]


def test_a_node_that_turns_ready_wakes_the_pods_that_only_berth_refused():
    rig = Rig(node("a", ready="False"), pod("p"), pod("huge", requests={"cpu": "99"}))
    assert [rig.tries(name)[0].evidence.only_berth_refuses for name in ("p", "huge")] == [True, False]
    rig.wait(2)
    rig.put(node("a"))
    assert rig.node_of("p") == "a"


def test_an_out_of_sync_node_takes_only_agents_that_do_not_need_what_it_lacks():
    agent = owned_by("DaemonSet", "plugin")
    rig = Rig(
        gpu_node("0"),
        TRAINER,
        pod("plain"),
        pod("plugin", meta=agent),
        pod("critical", priority=2_000_000_000),
        pod("greedy", meta=agent, requests={GPU: "1"}),
    )
    assert {name for name, _ in rig.called("bind")} == {"plugin", "critical"}
    assert rig.nodes["gpu"].health.why == "Its pods request 2 nvidia.com/gpu where it reports 0"


@pytest.mark.parametrize("recover", [lambda rig: rig.put(gpu_node("2")), lambda rig: rig.delete("trainer")])
def test_an_out_of_sync_node_recovers(recover):
    rig = Rig(gpu_node("0"), TRAINER, pod("p"))
    rig.wait(2)
    recover(rig)
    assert rig.node_of("p") == "gpu"
    assert rig.nodes["gpu"].health == (NodeState.READY, "", rig.now)


def test_after_the_grace_period_one_dead_gpu_no_longer_idles_the_machine():
    rig = Rig(gpu_node("1"), TRAINER)
    rig.wait(100)
    rig.put(pod("p"))
    rig.wait(198)
    assert rig.node_of("p") is None
    rig.wait(4)
    assert rig.node_of("p") == "gpu"


def test_a_deleted_nodes_pods_stay_counted_in_case_it_returns():
    rig = Rig(node("a"), pod("resident", on="a", requests={"cpu": "4"}))
    rig.delete("a", "Node")
    rig.wait(2000)
    assert rig.nodes["a"].health.state == NodeState.GONE
    rig.put(node("a"), pod("p"))
    assert rig.pods["p"].cause == "Insufficient cpu"


def test_without_pods_a_gone_node_is_forgotten_and_an_unready_one_becomes_dormant():
    rig = Rig(node("gone"), node("down", ready="False"), node("fine"))
    rig.delete("gone", "Node")
    assert rig.nodes["gone"].idle_until == rig.now + 900
    rig.wait(898)
    assert [each.dormant for each in rig.nodes.values()] == [False] * 3
    rig.wait(4)
    assert {name: each.dormant for name, each in rig.nodes.items()} == {"down": True, "fine": False}
