import pytest

from tests.advising import summaries
from tests.builders import owned_by
from tests.gang_builders import gang, gpu_nodes

OWNERS = [None, owned_by("Job", "train")]


def cordoned(nodes):
    return [each | {"spec": {"unschedulable": True}} for each in nodes]


@pytest.mark.parametrize("owner", OWNERS)
def test_a_member_that_fits_alone_gets_the_fix_for_the_one_that_does_not(owner):
    first, *others = gang("train", 4, meta=owner)
    found = summaries(first, *gpu_nodes(3), *cordoned(gpu_nodes(1, first=3)), *others)
    assert "uncordon node-3" in found[0].lower()


@pytest.mark.parametrize("owner", OWNERS)
@pytest.mark.parametrize("free", [0, 1])
def test_a_fix_that_places_less_than_the_minimum_is_not_offered(owner, free):
    first, *others = gang("train", free + 3, meta=owner)
    found = summaries(first, *cordoned(gpu_nodes(1)), *gpu_nodes(free, first=1), *others)
    assert not any(summary.lower().rstrip(".") == "uncordon node-0" for summary in found)
    assert any("add 3 nodes" in summary.lower() for summary in found)


def test_a_gang_that_takes_several_slices_to_place_gets_its_fix(caplog):
    """A fix is tried in a transaction, which stays open while the trial's scheduler yields."""
    first, *others = gang("train", 64)
    found = summaries(first, *gpu_nodes(63), *cordoned(gpu_nodes(1, first=63)), *others)
    assert "uncordon node-63" in found[0].lower() and not caplog.records
