import copy
import runpy

import pytest

from dashboard.settings import access
from scheduler_core.errors import BadInput
from scheduler_core.policy.loading import parse_policy
from scheduler_core.policy.pool import REQUIRED, confined_to
from tests.builders import node, pod, policy
from tests.judging import configured, judged

POOL = {"pool": "berth", "tier": ""}
NODES = [
    node("a", POOL | {"disk": "ssd"}),
    node("b", POOL),
    node("half", {"pool": "berth"}),
    node("out", {"disk": "ssd"}),
]
SSD = {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}
OUT_BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["out"]}]}


def requiring(*terms):
    return configured(NodeAffinity={"addedAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}})


@pytest.mark.parametrize(
    ("profile", "fits"),
    [
        ({}, ["a", "b"]),
        ({"plugins": None, "pluginConfig": [{"name": "NodeAffinity", "args": None}]}, ["a", "b"]),
        ({"plugins": {"multiPoint": {"disabled": [{"name": "NodeAffinity"}]}}}, ["a", "b"]),
        ({"plugins": {"filter": {"disabled": [{"name": "*"}]}}}, ["a", "b"]),
        (requiring(SSD), ["a"]),
        (requiring(SSD, OUT_BY_NAME, {}), ["a"]),
        (requiring(), []),
    ],
)
def test_a_profile_can_narrow_the_pool_but_not_leave_it(profile, fits):
    document = policy(profile, profile | {"schedulerName": "second"})
    before = copy.deepcopy(document)
    confined = confined_to(POOL, parse_policy(document))
    for each in confined.document["profiles"]:
        assert judged(pod("web"), *NODES, profile=each | {"schedulerName": "berth"}).fits == fits
    assert document == before
    assert confined_to(POOL, confined) is confined


def test_the_profile_of_a_policy_that_lists_none_is_confined_too():
    (profile,) = confined_to(POOL, parse_policy(policy() | {"profiles": []})).document["profiles"]
    assert judged(pod("web"), *NODES, profile=profile).fits == ["a", "b"]


def test_the_setting(monkeypatch):
    monkeypatch.setenv("BERTH_NODE_POOL", "pool=berth, tier=,")
    assert runpy.run_path(access.__file__)["BERTH_NODE_POOL"] == POOL
    for wrong in ("berth", "pool: berth", "pool!=shared", "pool=a,pool=b"):
        monkeypatch.setenv("BERTH_NODE_POOL", wrong)
        with pytest.raises(BadInput, match="BERTH_NODE_POOL must"):
            runpy.run_path(access.__file__)
