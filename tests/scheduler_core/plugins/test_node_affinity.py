import pytest

from tests.builders import named, node, node_affinity, pod, requirement
from tests.judging import configured, judged

NODES = [node("a", {"disk": "ssd", "gen": "9"}), node("b", {"disk": "ssd", "gen": "10"}), node("c", {"gen": "x"})]


def labels(*expression):
    return {"matchExpressions": [requirement(*expression)]}


SSD = labels("disk", "In", "ssd")


@pytest.mark.parametrize(
    ("terms", "fits"),
    [
        ([SSD], "ab"),
        ([labels("disk", "NotIn", "ssd")], "c"),
        ([labels("disk", "Exists")], "ab"),
        ([labels("disk", "DoesNotExist")], "c"),
        ([labels("gen", "Gt", "9")], "b"),
        ([labels("gen", "Lt", "10")], "a"),
        ([named("c")], "c"),
        ([named("c", "NotIn")], "ab"),
        ([named("absent")], ""),
        ([named("a", "NotIn") | SSD], "b"),
        ([named("c") | SSD], ""),
        ([named("c") | SSD, named("a")], "a"),
        ([named("c"), labels("gen", "In", "9")], "ac"),
        ([{}], ""),
        ([{}, named("b")], "b"),
    ],
)
def test_requirements_are_anded_and_terms_ored(terms, fits):
    assert judged(pod("p", affinity=node_affinity(*terms)), *NODES).fits == list(fits)


def test_the_node_selector_holds_as_well():
    verdict = judged(pod("p", nodeSelector={"disk": "ssd"}, affinity=node_affinity(named("a", "NotIn"))), *NODES)
    assert verdict.fits == ["b"]
    assert verdict.details("c") == ["wants disk=ssd, node has no such label"]
    assert verdict.details("a") == ["wants metadata.name!=a, node has a"]


def test_a_pinned_pod_is_refused_for_what_ails_its_node():
    verdict = judged(pod("p", requests={"cpu": "9"}, affinity=node_affinity(named("a"))), *NODES)
    assert verdict.message == (
        "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    )
    assert verdict.cause == "Insufficient cpu"
    assert verdict.details("b") == ["is pinned to a", "needs 9, 4 of 4 free"]


def test_a_term_that_names_two_nodes_conflicts():
    both = {"matchFields": named("a")["matchFields"] + named("b")["matchFields"]}
    assert judged(pod("p", affinity=node_affinity(both)), *NODES).message.endswith(": pod affinity terms conflict.")


def test_preferences_are_scored_against_the_best_node():
    preferred = [(30, SSD), (10, labels("gen", "In", "9")), (50, {})]
    scores = judged(pod("p", affinity=node_affinity(preferred=preferred)), *NODES).scores("NodeAffinity")
    assert scores == {"a": 200, "b": 150, "c": 0}
    assert judged(pod("p"), *NODES).scores("NodeAffinity") == {}


def test_a_profile_can_add_an_affinity_to_every_pod():
    profile = configured(NodeAffinity={"addedAffinity": node_affinity(SSD)["nodeAffinity"]})
    verdict = judged(pod("p", nodeSelector={"gen": "9"}), *NODES, profile=profile)
    assert verdict.fits == ["a"]
    assert len(verdict.reasons("c")) == 2
    assert "1 node(s) didn't match scheduler-enforced node affinity" in verdict.message
