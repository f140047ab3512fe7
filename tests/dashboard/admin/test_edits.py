import random

import pytest

from dashboard.admin.policy import edits
from scheduler_core.plugins.registry import PLUGINS
from tests.dashboard.admin.policies import random_profile

SCORING = {"preScore", "score"}


@pytest.mark.parametrize("seed", range(20))
def test_a_switch_or_weight_has_the_wanted_effect_and_no_other(seed):
    dice = random.Random(seed)
    profile = random_profile(dice, "berth")
    for name in dice.sample(sorted(PLUGINS.keys() - {"PrioritySort", "DefaultBinder"}), 8):
        points = set(PLUGINS[name].points)
        flipped = dice.choice([points, points - SCORING, points & SCORING]) or points
        on = dice.choice([flipped, set()])
        before = edits.enabled(profile)
        edits.switch(profile, name, on, flipped - on)
        if "score" in on:
            edits.set_weight(profile, name, 9)
        after = edits.enabled(profile)

        for point in before:
            assert (name in after[point]) == (point in on if point in flipped else name in before[point])
            assert others(after[point], name) == others(before[point], name)
        assert after["score"].get(name) == (
            9 if "score" in on else None if "score" in flipped else before["score"].get(name)
        )


def others(weights, name):
    return [entry for entry in weights.items() if entry[0] != name]


@pytest.mark.parametrize(("name", "first"), [("NodeLabel", True), ("TaintToleration", False)])
def test_switching_back_leaves_no_trace(name, first):
    profile, points = {}, set(PLUGINS[name].points)
    edits.switch(profile, name, *((points, set()) if first else (set(), points)))
    assert profile == {"plugins": {"multiPoint": {"enabled" if first else "disabled": [{"name": name}]}}}
    edits.switch(profile, name, *((set(), points) if first else (points, set())))
    assert profile == {}
