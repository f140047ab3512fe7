import pytest

from scheduler_core.objects.affinity import PREFERRED, REQUIRED
from scheduler_core.objects.node import ZONE
from tests.builders import manifest, node, pod, pod_term
from tests.judging import configured, judged

DB, WEB = {"app": "db"}, {"app": "web"}
NODES = [node("a", {ZONE: "1"}), node("b", {ZONE: "1"}), node("c", {ZONE: "2"}), node("d")]
ELSEWHERE = [manifest("Namespace", "far", labels={"team": "x"}), pod("db", DB, on="a", meta={"namespace": "far"})]


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def rather(kind, weight, term):
    return {kind: {PREFERRED: [{"weight": weight, "podAffinityTerm": term}]}}


@pytest.mark.parametrize(
    ("affinity", "others", "fits"),
    [
        (near(pod_term(DB)), [pod("db", DB, on="a")], "a"),
        (near(pod_term(DB, ZONE)), [pod("db", DB, on="a")], "ab"),
        (near(pod_term(DB, ZONE)), [], ""),
        (near(pod_term(WEB, ZONE)), [], "abc"),
        (near(pod_term(WEB, ZONE)), [pod("first", WEB, on="c")], "c"),
        (near(pod_term(DB), pod_term({"x": "y"})), [pod("db", DB, on="a"), pod("x", {"x": "y"}, on="a")], ""),
        (apart(pod_term(DB, ZONE)), [pod("db", DB, on="a")], "cd"),
        (apart(pod_term(DB)), ELSEWHERE, "abcd"),
        (apart(pod_term(DB, namespaces=["far"])), ELSEWHERE, "bcd"),
        (apart(pod_term(DB, namespaceSelector={})), ELSEWHERE, "bcd"),
        (apart(pod_term(DB, namespaceSelector={"matchLabels": {"team": "x"}})), ELSEWHERE, "bcd"),
        (apart(pod_term(DB, namespaceSelector={"matchLabels": {"team": "y"}})), ELSEWHERE, "abcd"),
        (apart({"topologyKey": ZONE}), [pod("db", DB, on="a")], "abcd"),
        ({}, [pod("db", DB, on="a", affinity=apart(pod_term(WEB, ZONE)))], "cd"),
        ({}, [pod("db", DB, on="gone", affinity=apart(pod_term(WEB, ZONE)))], "abcd"),
    ],
)
def test_required_terms(affinity, others, fits):
    assert judged(pod("p", WEB, affinity=affinity), *NODES, *others).fits == list(fits)


def test_all_three_failures_are_listed_and_only_the_first_is_counted():
    subject = pod("p", WEB, affinity=near(pod_term({"app": "cache"})) | apart(pod_term(DB)))
    verdict = judged(subject, node("a"), pod("db", DB, on="a", affinity=apart(pod_term(WEB))))
    assert verdict.message == "0/1 nodes are available: 1 node(s) didn't match pod affinity rules."
    assert verdict.details("a") == [
        "no pod of app=cache is in kubernetes.io/hostname=a",
        "kubernetes.io/hostname=a holds 1 pod of app=db",
        "kubernetes.io/hostname=a holds 1 pod with anti-affinity to app=web",
    ]


def test_preferences_pull_and_push():
    affinity = rather("podAffinity", 30, pod_term(DB, ZONE)) | rather("podAntiAffinity", 40, pod_term(DB))
    verdict = judged(pod("p", WEB, affinity=affinity), *NODES, pod("db", DB, on="a"))
    assert verdict.scores("InterPodAffinity") == {"a": 0, "b": 200, "c": 50, "d": 50}


@pytest.mark.parametrize(
    ("args", "scores"),
    [
        ({}, {"a": 20, "c": 200}),
        ({"hardPodAffinityWeight": 20}, {"a": 200, "c": 100}),
        ({"hardPodAffinityWeight": 0}, {"c": 200}),
        ({"ignorePreferredTermsOfExistingPods": True}, {}),
    ],
)
def test_placed_pods_draw_the_pods_that_they_name(args, scores):
    needy = pod("needy", on="a", affinity=near(pod_term(WEB)))
    fond = pod("fond", on="c", affinity=rather("podAffinity", 10, pod_term(WEB)))
    verdict = judged(pod("p", WEB), *NODES, needy, fond, profile=configured(InterPodAffinity=args))
    assert {name: score for name, score in verdict.scores("InterPodAffinity").items() if score} == scores


def test_a_preference_that_no_pod_answers_skips_the_pod():
    assert judged(pod("p", affinity=rather("podAffinity", 9, pod_term(DB))), *NODES).scores("InterPodAffinity") == {}
