import pytest

from scheduler_core.objects.node import HOSTNAME, ZONE
from tests.builders import manifest, node, owned_by, pod, service, spread
from tests.judging import configured, judged

WEB = {"app": "web"}
ZONES = [node("a", {ZONE: "a"}), node("b", {ZONE: "b"})]
TAINTED = node("c", {ZONE: "c"}, taints=[{"key": "t", "effect": "NoSchedule"}])


def web(*nodes, labels=WEB, **fields):
    return [pod(f"web-{index}", labels, on=name, **fields) for index, name in enumerate(nodes)]


def spreading(labels=WEB, pod_fields=None, **rule):
    return pod("p", labels, topologySpreadConstraints=[spread(WEB, ZONE, **rule)], **pod_fields or {})


@pytest.mark.parametrize(
    ("subject", "others", "fits"),
    [
        (spreading(), web("a"), "b"),
        (spreading(), web("a", "b"), "ab"),
        (spreading(maxSkew=2), web("a"), "ab"),
        (spreading(labels={}), web("a"), "ab"),
        (spreading(minDomains=3), web("a", "b"), ""),
        (spreading(), web("a", meta={"namespace": "elsewhere"}), "ab"),
        (spreading(), web("a", meta={"deletionTimestamp": "2026-01-01T00:00:00Z"}), "ab"),
        (spreading(), [TAINTED, *web("a", "b")], ""),
        (spreading(nodeTaintsPolicy="Honor"), [TAINTED, *web("a", "b")], "ab"),
        (spreading(pod_fields={"nodeSelector": {ZONE: "a"}}), web("a"), "a"),
        (spreading(pod_fields={"nodeSelector": {ZONE: "a"}}, nodeAffinityPolicy="Ignore"), web("a"), ""),
        (spreading(WEB | {"rev": "2"}, matchLabelKeys=["rev"]), web("a", labels=WEB | {"rev": "1"}), "ab"),
        (spreading(labelSelector={}), web("a", "a"), "ab"),
    ],
)
def test_hard_constraints(subject, others, fits):
    assert judged(subject, *ZONES, *others).fits == list(fits)


def test_a_refusal_gives_the_counts_or_the_missing_label():
    verdict = judged(spreading(), *ZONES, node("bare"), *web("a"))
    assert verdict.details("a") == [
        f"{ZONE}=a would hold 2 pods of app=web while the emptiest holds 0, and maxSkew is 1"
    ]
    assert verdict.reasons("bare") == ["node(s) didn't match pod topology spread constraints (missing required label)"]


def test_a_soft_constraint_scores_and_gives_an_unlabelled_node_nothing():
    verdict = judged(spreading(hard=False), *ZONES, node("bare"), *web("a", "a", "a", "b"))
    assert verdict.scores("PodTopologySpread") == {"a": 50, "b": 200, "bare": 0}


@pytest.mark.parametrize(
    ("group", "meta"),
    [
        (service("web", WEB), {}),
        (manifest("ReplicaSet", "web", spec={"selector": {"matchLabels": WEB}}), owned_by("ReplicaSet", "web")),
        (manifest("StatefulSet", "web", spec={"selector": {"matchLabels": WEB}}), owned_by("StatefulSet", "web")),
        (manifest("ReplicationController", "web", spec={"selector": WEB}), owned_by("ReplicationController", "web")),
    ],
)
def test_the_pods_of_a_service_or_controller_spread_by_default(group, meta):
    assert judged(pod("p", WEB, meta=meta), *ZONES, group, *web("a")).scores("PodTopologySpread") == {
        "a": 132,
        "b": 200,
    }


def test_a_pod_of_no_group_is_skipped():
    assert judged(pod("p", WEB), *ZONES, *web("a")).scores("PodTopologySpread") == {}


def test_a_policy_can_make_the_default_hard():
    rule = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    profile = configured(PodTopologySpread={"defaultingType": "List", "defaultConstraints": [rule]})
    assert judged(pod("p", WEB), *ZONES, service("web", WEB), *web("a"), profile=profile).fits == ["b"]
