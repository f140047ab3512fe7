import numpy as np
import pytest

from scheduler_core.cluster.arrays import lowest


@pytest.mark.parametrize("kinds", [1, 2, 10, 10_000])
def test_lowest_agrees_with_a_stable_sort(kinds):
    dice = np.random.default_rng(kinds)
    for _ in range(100):
        values = dice.integers(-kinds, 0, size=dice.integers(2, 300))
        count = int(dice.integers(1, len(values)))
        found, expected = lowest(values, count), values.argsort(kind="stable")[:count]
        assert sorted(found) == sorted(expected)
        assert found[-1] == expected[-1]
