import pytest

from tests.builders import GPU, container, node, pod
from tests.judging import configured, judged

HALF_FULL = [node("busy"), pod("q", on="busy", requests={"cpu": "2", "memory": "2Gi"}), node("idle")]
QUARTER = pod("p", requests={"cpu": "1", "memory": "4Gi"})


def test_every_lacking_resource_is_given_with_its_numbers():
    small = node("a", allocatable={"pods": "1"})
    verdict = judged(pod("p", requests={"cpu": "6", GPU: "1"}), small, pod("q", on="a", requests={"cpu": "2800m"}))
    assert verdict.message == (
        "0/1 nodes are available: 1 Insufficient cpu, 1 Insufficient nvidia.com/gpu, 1 Too many pods."
    )
    assert verdict.details("a") == ["holds 1 of 1 pods", "needs 6, 1.2 of 4 free", "needs 1, 0 of 0 free"]


def test_an_overdrawn_node_shows_nothing_free_and_takes_a_pod_that_asks_for_none():
    overdrawn = node("a"), pod("q", on="a", requests={"cpu": "9"})
    assert judged(pod("p"), *overdrawn).details("a") == ["needs 100m, 0 of 4 free"]
    assert judged(pod("p", requests={}), *overdrawn).fits == ["a"]


@pytest.mark.parametrize(
    ("fields", "fits"),
    [
        ({"status": {"phase": "Succeeded"}}, ["a"]),
        ({"status": {"phase": "Failed"}}, ["a"]),
        ({"meta": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, []),
        ({"schedulerName": "another"}, []),
    ],
)
def test_who_holds_room(fields, fits):
    assert judged(pod("p"), node("a"), pod("q", on="a", requests={"cpu": "4"}, **fields)).fits == fits


@pytest.mark.parametrize("args", [{"ignoredResources": [GPU, "cpu"]}, {"ignoredResourceGroups": ["nvidia.com"]}])
def test_only_extended_resources_can_be_ignored(args):
    verdict = judged(pod("p", requests={GPU: "1", "cpu": "5"}), node("a"), profile=configured(NodeResourcesFit=args))
    assert verdict.reasons("a") == ["Insufficient cpu"]


PEAK_AT_HALF = {"shape": [{"utilization": u, "score": s} for u, s in ((0, 0), (50, 10), (100, 1))]}


@pytest.mark.parametrize(
    ("strategy", "scores"),
    [
        ({}, {"busy": 43, "idle": 75}),
        ({"type": "MostAllocated"}, {"busy": 56, "idle": 25}),
        ({"resources": [{"name": "cpu", "weight": 3}, {"name": "memory"}, {"name": GPU}]}, {"busy": 34, "idle": 75}),
        ({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": PEAK_AT_HALF}, {"busy": 65, "idle": 50}),
    ],
)
def test_scoring_strategies(strategy, scores):
    profile = configured(NodeResourcesFit={"scoringStrategy": strategy})
    assert judged(QUARTER, *HALF_FULL, profile=profile).scores("NodeResourcesFit") == scores


def test_balance_is_scored_unless_the_pod_requests_nothing():
    assert judged(QUARTER, *HALF_FULL).scores("NodeResourcesBalancedAllocation") == {"busy": 81, "idle": 100}
    assert judged(pod("p", requests={}), *HALF_FULL).scores("NodeResourcesBalancedAllocation") == {}


def test_balance_over_three_resources_is_their_standard_deviation():
    profile = configured(NodeResourcesBalancedAllocation={"resources": [{"name": n} for n in ("cpu", "memory", GPU)]})
    wanting = pod("p", requests={"cpu": "1", "memory": "4Gi", GPU: "1"})
    verdict = judged(wanting, node("a", allocatable={GPU: "1"}), profile=profile)
    assert verdict.scores("NodeResourcesBalancedAllocation") == {"a": 64}


def test_an_image_counts_by_its_size_and_by_how_many_nodes_hold_it():
    holder = node("a", images=[{"names": ["registry:5000/big:latest"], "sizeBytes": 1000 << 20}])
    wanting = pod("p", containers=[container(image="registry:5000/big")])
    assert judged(wanting, holder, node("b")).scores("ImageLocality") == {"a": 48, "b": 0}
