import random

import pytest

from scheduler_core.advice.moving import Mover
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import HOSTNAME
from tests.advising import DEFAULT, member
from tests.builders import decode, manifest, node, owned_by, pod, pod_term


def mover_of(*manifests):
    return Mover(Cluster.of(map(decode, manifests)), DEFAULT)


def budget(name, allowed, **selector):
    return manifest("PodDisruptionBudget", name, spec={"selector": selector}, status={"disruptionsAllowed": allowed})


def room_for(waiting, *manifests):
    moves = mover_of(waiting, *manifests).make_room(decode(waiting))
    return moves and [(move.pod.name, move.from_node, move.to_node) for move in moves]


WEB = member("web", 0, on="a")
GUARDED = pod(
    "web-0", on="a", meta=owned_by("ReplicaSet", "web") | {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
)
OVER_QUOTA = manifest("ResourceQuota", "q", spec={"hard": {"pods": "1"}}, status={"used": {"pods": "2"}})
NAMES_NODE = manifest("ReplicaSet", "web-v1", spec={"template": {"spec": {"nodeName": "a"}}})


@pytest.mark.parametrize(
    ("manifests", "why"),
    [
        ([pod("bare", on="a")], "has no controller"),
        ([member("etl", 0, kind="Job", on="a")], "would lose its work"),
        ([member("run", 0, kind="Workflow", on="a")], "may not remake it"),
        ([member("agent", 0, kind="DaemonSet", on="a")], "belongs to its node"),
        ([GUARDED], "do-not-disrupt"),
        ([WEB, budget("all", 0)], "the budget all, which allows no eviction"),
        ([WEB, budget("one", 1), budget("two", 1, matchLabels={"app": "web"})], "several budgets: one, two"),
        ([WEB, OVER_QUOTA], "the quota q is exceeded"),
        ([WEB, NAMES_NODE], "names its node"),
    ],
)
def test_a_pod_that_would_not_come_back_or_may_not_go_is_pinned(manifests, why):
    assert why in mover_of(node("a"), *manifests).why_pinned(decode(manifests[0]))


def test_a_budget_with_room_or_for_other_pods_pins_nothing():
    mover = mover_of(node("a"), WEB, budget("web", 1), budget("db", 0, matchLabels={"app": "db"}))
    assert mover.why_pinned(decode(WEB)) == ""


def test_a_pod_that_the_scheduler_would_put_back_is_not_moved():
    mover = mover_of(node("a"), node("b"), WEB, pod("filler", requests={"cpu": "2"}, on="b"))

    assert mover.move(decode(WEB)) is None
    assert mover.cluster.usage.requested("cpu")[:2].tolist() == [1000, 2000]
    assert mover.move(decode(WEB), mover.cluster.nodes.named({"b"})).to_node == "b"


def test_room_is_made_with_the_fewest_moves():
    small = [member("small", index, "1", on="a") for index in range(2)]
    cluster = node("a"), node("b", allocatable={"cpu": "5"}), *small, member("large", 0, "2", on="b")

    assert room_for(pod("big", requests={"cpu": "4"}), *cluster) == [("large-0", "b", "a")]


def test_others_move_in_place_of_a_pod_that_has_nowhere_to_go():
    tied = member("tied", 0, "2", on="a", nodeSelector={HOSTNAME: "a"})
    small = [member("small", index, "1", on="a") for index in range(2)]
    others = [node(name, allocatable={"cpu": "1"}) for name in "bc"]

    moves = room_for(pod("big", requests={"cpu": "2"}), node("a"), *others, tied, *small)

    assert sorted(name for name, *_ in moves) == ["small-0", "small-1"]


def test_no_room_is_made_where_the_moved_pod_is_in_the_way_again():
    apart = {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"}, "rack")]}}
    assert room_for(pod("shy", affinity=apart), node("a", {"rack": "1"}), node("b", {"rack": "1"}), WEB) is None


@pytest.mark.parametrize("seed", range(40))
def test_no_move_can_be_left_out_and_no_node_is_overfilled(seed):
    chance, manifests = random.Random(seed), [node(name) for name in "abcd"]
    for name in "abcd":
        sizes = chance.choice([(5, 5, 10), (15, 10), (5, 5, 5, 5), (20,), (10, 10, 10)])
        manifests += [member(name, index, f"{size}00m", on=name) for index, size in enumerate(sizes)]
    waiting = decode(pod("big", requests={"cpu": chance.choice(["2500m", "3", "4"])}))
    mover = mover_of(*manifests)

    moves = mover.make_room(waiting)

    free = mover.cluster.usage.free("cpu")
    assert free.min() >= 0
    assert (waiting.uid in mover.cluster.reserved) == bool(moves)
    for move in moves or ():
        assert move.pod.requests["cpu"] > free[mover.cluster.nodes.row_of[move.from_node]]
