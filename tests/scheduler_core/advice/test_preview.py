from scheduler_core.advice import preview as module
from scheduler_core.advice.preview import preview
from scheduler_core.objects.node import ZONE
from scheduler_core.policy.loading import load_policy, parse_policy
from tests.advising import DEFAULT, NOW, member
from tests.builders import decode, enabling, node, pod, policy, service

AUDITED_ONLY = parse_policy(policy(enabling(NodeLabel={"presentLabels": ["audited"]})))
NODES = [node("a", {ZONE: "a"}), node("b", {ZONE: "b"})]


def compared(active, candidate, *manifests):
    return preview([decode(one) for one in manifests], active, candidate, NOW)


def test_the_same_policy_makes_no_difference():
    found = compared(DEFAULT, DEFAULT, *NODES, service("web", {"app": "web"}), member("web", 0, on="a"), pod("p"))

    assert (found.newly_placed, found.newly_refused, found.moved, found.spread) == ([], [], 0, [])
    assert found.active == found.candidate


def test_pending_pods_that_only_one_policy_places_are_named_with_the_reason():
    [refused] = compared(DEFAULT, AUDITED_ONLY, node("a"), pod("p")).newly_refused
    [placed] = compared(AUDITED_ONLY, DEFAULT, node("a"), pod("p")).newly_placed

    assert refused == placed
    assert (placed.name, placed.node, placed.cause) == ("p", "a", "node(s) didn't have the requested labels")


def test_packing_uses_fewer_nodes_and_gives_up_the_spread():
    pods = [member("web", index, on="ab"[index % 2]) for index in range(4)]

    found = compared(DEFAULT, load_policy("pack"), *NODES, service("web", {"app": "web"}), *pods)

    assert (found.active.nodes_used, found.active.cpu, found.candidate.nodes_used, found.candidate.cpu) == (
        2,
        0.5,
        1,
        1,
    )
    assert [(one.before, list(one.after.values())) for one in found.spread] == [({"a": 2, "b": 2}, [4])]


def test_running_pods_that_could_not_come_back_are_named_and_other_schedulers_pods_stay():
    renamed = parse_policy(policy({"schedulerName": "other"}))

    found = compared(DEFAULT, renamed, *NODES, member("web", 0, on="a"), pod("x", on="a", schedulerName="volcano"))

    assert (found.running, [(one.name, one.cause) for one in found.displaced]) == (1, [("web-0", "No profile")])


def test_past_the_limit_only_whole_workloads_are_placed_afresh(monkeypatch):
    monkeypatch.setattr(module, "MOST_PLACED_AFRESH", 3)

    found = compared(DEFAULT, DEFAULT, *NODES, *(member(app, n, on="a") for app in ("x", "y") for n in range(2)))

    assert (found.running, found.placed_afresh) == (4, 2)
