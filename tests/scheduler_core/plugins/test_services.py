"""Berth's own plugins for Services and labels."""

import pytest

from tests.builders import enabling, node, pod, service
from tests.judging import judged

WEB = {"app": "web"}
NODES = [node("a1", {"rack": "a"}), node("a2", {"rack": "a"}), node("b1", {"rack": "b"}), node("bare")]
CLUSTER = [*NODES, service("web", WEB)]
SPREADING, RACKS = enabling(ServiceSpreading={}), enabling(ServiceAntiAffinity={"label": "rack"})
ONE_RACK = enabling(ServiceAffinity={"affinityLabels": ["rack"]})


def peers(*nodes, labels=WEB, **fields):
    return [pod(f"web-{index}", labels, on=name, **fields) for index, name in enumerate(nodes)]


def spreading_scores(subject, *others, profile=SPREADING):
    return judged(subject, *CLUSTER, *others, profile=profile).scores("ServiceSpreading")


def test_spreading_scores_against_the_fullest_feasible_node():
    others = [node("off", unschedulable=True), *peers("a1", "a1", "a1", "a2", *["off"] * 9)]
    assert spreading_scores(pod("p", WEB), *others) == {"a1": 0, "a2": 66, "b1": 100, "bare": 100}


@pytest.mark.parametrize(
    "fields",
    [
        {"meta": {"namespace": "elsewhere"}},
        {"meta": {"deletionTimestamp": "2026-01-01T00:00:00Z"}},
        {"status": {"phase": "Succeeded"}},
        {"labels": {"app": "other"}},
    ],
)
def test_who_is_no_peer(fields):
    assert set(spreading_scores(pod("p", WEB), *peers("a1", **fields)).values()) == {100}


def test_a_peer_is_selected_by_all_of_the_pods_services():
    canary = WEB | {"track": "canary"}
    others = [service("canary", {"track": "canary"}), *peers("a1"), pod("twin", canary, on="b1")]
    assert spreading_scores(pod("p", canary), *others) == {"a1": 100, "a2": 100, "b1": 0, "bare": 100}


def test_match_label_keys_spread_a_revision_by_itself():
    profile = enabling(ServiceSpreading={"matchLabelKeys": ["rev"]})
    others = [*peers("a1", labels=WEB | {"rev": "1"}), pod("new", WEB | {"rev": "2"}, on="b1")]
    scores = spreading_scores(pod("p", WEB | {"rev": "2"}), *others, profile=profile)
    assert (scores["a1"], scores["b1"]) == (100, 0)


def test_a_pod_without_a_service_is_skipped():
    assert spreading_scores(pod("p"), service("selects-nothing", {})) == {}
    assert judged(pod("p"), *CLUSTER, profile=RACKS).scores("ServiceAntiAffinity") == {}


@pytest.mark.parametrize(
    ("hosts", "a", "b"), [([], 100, 100), (["a1", "a2", "b1"], 33, 66), (["a1", "bare"], 50, 100), (["b1"], 100, 0)]
)
def test_anti_affinity_scores_the_share_of_peers_elsewhere(hosts, a, b):
    scores = judged(pod("p", WEB), *CLUSTER, *peers(*hosts), profile=RACKS).scores("ServiceAntiAffinity")
    assert scores == {"a1": a, "a2": a, "b1": b, "bare": 0}


def born(name, year, on):
    return pod(name, WEB, on=on, meta={"creationTimestamp": f"{year}-01-01T00:00:00Z"})


@pytest.mark.parametrize(
    ("selector", "others", "fits"),
    [
        ({}, [], ["a1", "a2", "b1", "bare"]),
        ({}, peers("a2"), ["a1", "a2"]),
        ({}, [born("young", 2025, "a1"), born("old", 2020, "b1")], ["b1"]),
        ({}, [born("young", 2025, "a1"), born("old", 2020, "bare")], ["a1", "a2", "b1", "bare"]),
        ({}, [born("young", 2025, "a1"), born("old", 2020, "gone")], ["a1", "a2"]),
        ({"rack": "b"}, peers("a1"), ["b1"]),
    ],
)
def test_service_affinity_follows_the_selector_and_else_the_oldest_peer(selector, others, fits):
    assert judged(pod("p", WEB, nodeSelector=selector), *CLUSTER, *others, profile=ONE_RACK).fits == fits


def test_node_label_filters_on_presence_and_scores_the_share_of_wishes():
    profile = enabling(
        NodeLabel={
            "presentLabels": ["rack"],
            "absentLabels": ["retiring"],
            "presentLabelsPreference": ["ssd", "fast"],
            "absentLabelsPreference": ["spot"],
        }
    )
    nodes = [
        node("good", {"rack": "", "ssd": "no"}),
        node("poor", {"rack": "a", "spot": "1"}),
        node("old", {"rack": "a", "retiring": ""}),
        node("bare"),
    ]
    verdict = judged(pod("p"), *nodes, profile=profile)
    assert verdict.scores("NodeLabel") == {"good": 66, "poor": 0}
    assert verdict.details("old") == ["the policy forbids the label retiring"]
