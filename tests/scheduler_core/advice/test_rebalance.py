import random
from collections import Counter

import pytest

from scheduler_core.objects.affinity import PREFERRED
from scheduler_core.objects.node import ZONE
from tests.advising import budget, forecast, member
from tests.builders import node, pod, pod_term, spread

ZONES = [node(f"{zone}{index}", {ZONE: zone}) for zone in "abc" for index in (1, 2)]


def replicas(app, places, cpu="100m", hard=False, **spec):
    rules = [spread({"app": app}, ZONE, hard=hard)]
    return [member(app, n, cpu, on=on, topologySpreadConstraints=rules, **spec) for n, on in enumerate(places)]


def rebalanced(*manifests):
    return forecast(list(manifests), rebalance=True)


@pytest.mark.parametrize("hard", [False, True])
def test_a_workload_returns_to_a_zone_that_has_come_back(hard):
    answer = rebalanced(
        *ZONES,
        *replicas("web", ["a1", "a1", "a2", "b1", "b2", "b2"], hard=hard),
        budget("web", "web", maxUnavailable=1),
    )

    assert [(move.from_node, move.node[0]) for move in answer.moves] == [("a1", "c"), ("b2", "c")]
    assert (answer.verdict, answer.adds) == ("Rebalancing takes 2 moves.", [])


def test_a_spread_within_its_skew_is_left_alone():
    answer = rebalanced(*ZONES, *replicas("web", ["a1", "a1", "b1", "c1"]))
    assert (answer.moves, answer.verdict) == ([], "No move would help.")


def test_a_budget_that_allows_nothing_holds_and_a_note_says_what_stays_uneven():
    answer = rebalanced(*ZONES, *replicas("web", ["a1"] * 3), budget("web", "web", minAvailable=3))
    assert answer.moves == []
    assert f"Deployment default/web over {ZONE}" in answer.notes[0]


def test_a_preference_to_be_apart_counts_as_a_spread():
    apart = {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": pod_term({"app": "web"})}]}}
    answer = rebalanced(node("a"), node("b"), *(member("web", n, on="a", affinity=apart) for n in range(2)))
    assert [(move.from_node, move.node) for move in answer.moves] == [("a", "b")]


def test_scattered_pods_are_gathered_so_that_a_large_one_gets_in():
    cluster = node("a"), node("b"), member("x", 0, on="a"), member("y", 0, on="b"), pod("big", requests={"cpu": "4"})

    answer = rebalanced(*cluster)

    assert [(move.name, move.node, move.message) for move in answer.moves] == [
        ("x-0", "b", "Makes room for default/big.")
    ]
    assert {one.name: one.node for one in answer.placed} == {"big": "a", "x-0": "b"}
    assert (answer.pending, answer.notes) == ([], [])


def test_room_is_not_made_at_the_cost_of_a_spread():
    nodes = node("a1", {ZONE: "a"}), node("b1", {ZONE: "b"})
    assert rebalanced(*nodes, *replicas("web", ["a1", "b1"], "1"), pod("big", requests={"cpu": "4"})).moves == []


@pytest.mark.parametrize("seed", range(30))
def test_moves_lower_the_skew_and_none_can_be_left_out(seed):
    chance = random.Random(seed)
    places = {app: chance.choices(["a1", "a2", "a1", "b1", "b2", "c1"], k=chance.randint(2, 9)) for app in "pqr"}
    cluster = [each for app in places for each in replicas(app, places[app], hard=chance.random() < 0.5)]

    answer = rebalanced(*ZONES, *cluster)

    def skew(app, moves):
        moved = {move.name: move.node for move in moves}
        counts = Counter(moved.get(f"{app}-{n}", on)[0] for n, on in enumerate(places[app]))
        return max(max(counts.values()) - min(counts[zone] for zone in "abc"), 1)

    assert (answer.pending, answer.blocked) == ([], [])
    assert [skew(app, answer.moves) for app in places] == [1, 1, 1]
    for move in answer.moves:
        assert skew(move.name[0], [other for other in answer.moves if other is not move]) > 1
