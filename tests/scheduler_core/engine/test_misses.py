import numpy as np
import pytest

from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.nearest_misses import nearest_rows
from scheduler_core.framework.results import Rejection

NODES = 60


def random_failure(dice, present):
    nodes, gap = present & (dice.random(NODES) < dice.choice([0.1, 0.5, 1])), dice.integers(5, size=NODES) / 4
    return FailedFilter(None, Rejection(nodes, "", str, gap=(lambda: gap) if dice.integers(2) else None), nodes)


def plainly_ranked(failed, meant_for):
    """What each refused row sorts by, and the rules that each row fails."""

    def miss(failure, row):
        return failure.rejection.gap()[row] if failure.rejection.gap else 1 + failure.nodes.sum() / NODES

    rules = {row: tuple(index for index, each in enumerate(failed) if each.nodes[row]) for row in range(NODES)}
    rank = {
        row: (not meant_for[row], len(own), round(sum(miss(failed[index], row) for index in own), 9))
        for row, own in rules.items()
        if own
    }
    return rank, rules


@pytest.mark.parametrize("seed", range(40))
def test_the_nearest_misses_are_the_nearest_of_each_way_of_failing_and_then_the_nearest_of_all(seed):
    dice, limit = np.random.default_rng(seed), 10
    present, meant_for = dice.random(NODES) < 0.9, dice.random(NODES) < dice.choice([0.1, 1])
    failed = [random_failure(dice, present) for _ in range(dice.integers(1, 4))]
    rank, rules = plainly_ranked(failed, meant_for)
    in_order = sorted(rank, key=rank.get)
    foremost = {rules[row]: row for row in reversed(in_order)}.values()
    expected = sorted(in_order, key=lambda row: row not in foremost)[:limit]

    found = nearest_rows(failed, np.logical_or.reduce([each.nodes for each in failed]), meant_for, limit)

    assert [rank[row] for row in found] == sorted(rank[row] for row in expected)
    assert {rules[row] for row in found} == {rules[row] for row in rank}
    assert len(set(found)) == len(found)
