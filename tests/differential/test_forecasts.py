"""Forecasts against the real controllers, on a few seeds. `benchmarks.differential` plays 200."""

import time

import msgspec
import pytest

from tests.builders import node, pod
from tests.differential.changes import Change
from tests.differential.forecasts import VERDICT, Game, compare, mix_of, play, real_end
from tests.differential.player import Player

# Between them they have every change and every verdict, wherever kube-scheduler puts their first pods.
SEEDS = [357, 402, 405, 416, 421, 432, 477, 499, 523, 538, 561, 585]


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    with Player(tmp_path_factory.mktemp("player")) as player:
        return {game.seed: game for game in play(player, SEEDS, time.time)}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_real_cluster_ends_as_forecast(games, seed):
    assert compare(games[seed]).differences == {}


def test_the_seeds_have_every_verdict(games):
    verdicts = {"goes through", "blocked", "lost", "not-created", "pending", "preempted", "stalled"}

    assert set(mix_of(map(real_end, games.values()))) == verdicts


def test_a_wrong_forecast_is_a_difference_and_no_tie(games):
    """The real cluster played a drain that moved nothing, and Berth is asked about a new pod."""
    other = Change("create", "", manifest=pod("new", {"app": "new"}, requests={"cpu": "99"}))

    comparison = compare(msgspec.structs.replace(games[357], change=other))

    assert (comparison.tied, set(comparison.differences)) == (set(), {"Pod new", VERDICT})


def test_only_what_depends_on_the_choice_between_equal_nodes_is_left_out():
    def placed(name, on):
        return pod(name, {"app": name, "version": "1"}, requests={"cpu": "1"}, on=on) | {"status": {"phase": "Running"}}

    nodes = [node(name, allocatable={"cpu": "1"}) for name in ("node-a", "node-b")]
    objects = [*nodes, placed("left", "node-a"), placed("right", "node-b")]
    for obj in objects:
        obj["metadata"]["uid"] = f"uid-{obj['metadata']['name']}"
    change = Change("create", "", manifest=pod("urgent", {"app": "urgent"}, requests={"cpu": "1"}, priority=10))

    comparison = compare(Game(0, change, 0, objects, objects, [], "", 0))

    assert comparison.tied == {"Pod left", "Pod right"}
