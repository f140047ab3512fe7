import numpy as np
import pytest

from scheduler_core.cluster.usage import Usage
from scheduler_core.objects.quantity import CPU
from tests.builders import decode, pod

NODES = 40


@pytest.mark.parametrize("seed", range(20))
def test_a_derived_value_is_current_whichever_rows_were_asked_for_before(seed, monkeypatch):
    monkeypatch.setattr("scheduler_core.cluster.usage.LONGEST_LOG", 50)
    dice, usage, shape = np.random.default_rng(seed), Usage(NODES), decode(pod("p", requests={CPU: "1"})).shape
    for _ in range(400):
        row, factor = int(dice.integers(NODES)), int(dice.integers(1, 3))
        match dice.integers(4):
            case 0:
                usage.add(row, shape, 1)
            case 1:
                usage.set_allocatable(row, {CPU: int(dice.integers(100_000))})
            case _:
                rows = np.sort(dice.choice(NODES, dice.choice([1, 1, 1, 2, NODES]), replace=False))
                found = usage.derive(factor, lambda at, factor=factor: usage.free(CPU)[at] * factor, rows)
                assert np.atleast_1d(found).tolist() == (usage.free(CPU)[rows] * factor).tolist()


def test_asking_about_one_node_works_out_nothing_for_another_that_changed():
    usage, computed = Usage(NODES), []

    def compute(at):
        computed.append(at)
        return usage.free(CPU)[at] + 0

    for row in range(NODES):
        assert usage.derive("free", compute, np.array([row])) == 0
        usage.set_allocatable(row, {CPU: 1000})
    assert computed == [slice(None)]
