"""The answer from evidence, and the notes on what lies behind it."""

import random

import msgspec
import pytest

from scheduler_core.advice.diagnosis.explanation import Explanation
from scheduler_core.advice.diagnosis.notes import Notes
from scheduler_core.advice.diagnosis.refusal import refusal_answer
from scheduler_core.advice.diagnosis.workload_status import WorkloadTracker
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.reporting.evidence import Evidence
from scheduler_core.engine.reporting.reports import PodReport, PodState
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.quantity import format_amounts, parse_quantity
from scheduler_core.objects.storage import SELECTED_NODE
from scheduler_core.policy.loading import parse_policy
from tests.advising import taint, workload
from tests.builders import GPU, decode, node, owned_by, pod, pod_term, policy, requirement
from tests.storage_builders import claim, late_class, mounts, volume

POLICY = parse_policy(policy())
MASTER, CONTROL_PLANE = (f"node-role.kubernetes.io/{role}" for role in ("master", "control-plane"))
HEAD = node("head", {CONTROL_PLANE: ""}, taints=[taint(CONTROL_PLANE)])
ARCH = "kubernetes.io/arch"
FARGATE = "eks.amazonaws.com/compute-type"
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
ALL, DATA = {"cpu": "4"}, {"volumes": mounts("data")}


def verdict_on(subject, *others):
    subject = decode(subject)
    return judge(subject, POLICY.profile_for(subject), Cluster.of([*map(decode, others), subject]))


def notes(subject, *others):
    verdict = verdict_on(subject, *others)
    return " ".join(Notes(verdict.cluster, POLICY).on(verdict.pod, None if verdict.fits else verdict.failed))


def stored_answer(verdict, edit=lambda fields: None):
    explanation = Explanation.of(verdict)
    edit(fields := msgspec.to_builtins(explanation.evidence, builtin_types=[bytes]))
    evidence = msgspec.msgpack.decode(msgspec.msgpack.encode(fields), type=Evidence)
    return refusal_answer(Explanation(evidence, explanation.roster), verdict.cause)


SELECTS_A = verdict_on(pod("p", requests={"cpu": 5}, nodeSelector={HOSTNAME: "a"}), node("a"), node("b"), node("c"))


def test_the_answer_needs_only_what_is_stored():
    assert stored_answer(SELECTS_A).in_one_line == (
        "It fits on none of 3 nodes. On a, the one node that it selects: "
        "Insufficient cpu: needs 5 cpu; the most free is 4, on a; even empty, that node has 4."
    )


def test_evidence_without_codes_or_numbers_gets_an_answer():
    def as_released(fields):
        del fields["narrowed"]
        kept = ("plugin", "reason", "count", "packed_nodes")
        fields["refusals"] = [{name: one[name] for name in kept} for one in fields["refusals"]]

    assert stored_answer(SELECTS_A, as_released).obstacles == ("Insufficient cpu: needs 5, 4 of 4 free",)


def test_the_title_follows_the_code_and_an_unknown_code_shows_the_reason():
    def reworded(code):
        def edit(fields):
            for one in (fields["refusals"][0], *fields["misses"][0]["failed"]):
                one["reason"] = "node(s) were shy"
            fields["refusals"][0]["code"] = code

        return stored_answer(verdict_on(pod("p"), node("a", taints=[taint("x")])), edit).obstacles[0]

    assert reworded("taint") == "Taint not tolerated: does not tolerate x:NoSchedule"
    assert reworded("example.com/shy") == "Node is shy: does not tolerate x:NoSchedule"


def test_amounts_that_differ_never_print_the_same():
    verdict = verdict_on(pod("p", requests={"memory": "15361Mi"}), node("a", allocatable={"memory": "15Gi"}))
    assert "needs 15361Mi memory; the most free is 15360Mi" in stored_answer(verdict).obstacles[0]
    assert verdict.failures(0)[0].detail == "needs 15361Mi, 15360Mi of 15360Mi free"
    chance = random.Random(1)
    for _ in range(2000):
        base = chance.randrange(1 << chance.randrange(1, 45))
        amounts = [base + chance.randrange(1 << chance.randrange(25)) for _ in range(3)]
        texts = format_amounts("memory", *amounts)
        assert len(set(texts)) == len(set(amounts))
        assert sorted(texts, key=lambda text: parse_quantity("memory", text)) == [
            text for _, text in sorted(zip(amounts, texts, strict=True))
        ]


def local_volume(host):
    disk = volume("disk", claim="data")
    term = {"matchExpressions": [requirement(HOSTNAME, "In", host)]}
    disk["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return disk


@pytest.mark.parametrize(
    ("spec", "others", "words"),
    [
        ({"requests": {"cpu": "500"}}, [], "Was 500m meant?"),
        ({"requests": {"memory": "256m"}}, [], "Was 256Mi meant?"),
        ({"requests": {"memory": "256"}}, [], "is 256 bytes. Was 256Mi meant?"),
        ({"requests": {"memory": "512Gi"}}, [], "Was 512Mi meant?"),
        (
            {"nodeSelector": {MASTER: ""}},
            [HEAD],
            f"{MASTER} in its node selector, and this cluster's nodes have {CONTROL_PLANE}",
        ),
        (
            {"nodeSelector": {CONTROL_PLANE: ""}, "tolerations": [{"key": MASTER, "operator": "Exists"}]},
            [HEAD],
            f"{MASTER} in its toleration",
        ),
        ({"requests": {GPU: 1}}, [node("g", allocatable={f"{GPU}.shared": 4})], f"the node g offers {GPU}.shared"),
        ({"requests": {GPU: 1}}, [node("g", allocatable={"amd.com/gpu": 4})], "offers amd.com/gpu"),
        (DATA, [claim("data", storage_class="fast"), late_class("slow")], "fast, which does not exist"),
        (DATA, [claim("data", storage_class="fast"), late_class("slow")], "The classes that exist: slow."),
        (DATA, [claim("data", storage_class=None)], "names no StorageClass and there is no default"),
        (DATA, [claim("date")], "Did you mean date?"),
        (
            DATA,
            [claim("data", volume="disk"), local_volume("old")],
            "only the node old can reach, and that node is gone",
        ),
        (
            DATA,
            [claim("data", storage_class="late", meta={"annotations": {SELECTED_NODE: "old"}}), late_class("late")],
            f"remove its annotation {SELECTED_NODE}",
        ),
        (
            {},
            [pod("x", on="a", requests=ALL, meta=DELETED)],
            "fits on a once default/x, which is being deleted, has gone",
        ),
        ({"status": {"nominatedNodeName": "a"}}, [pod("x", on="a", requests=ALL)], "nomination to a is stale"),
        ({"status": {"nominatedNodeName": "z"}}, [pod("x", on="a", requests=ALL)], "stale: that node is gone"),
        ({"status": {"nominatedNodeName": "a"}}, [pod("x", on="a", requests=ALL, meta=DELETED)], "Wait for default/x"),
    ],
)
def test_notes(spec, others, words):
    assert words in notes(pod("p", **spec), node("a"), *others)


@pytest.mark.parametrize(
    ("spec", "others"),
    [
        ({"requests": {"cpu": "8"}}, []),
        ({"requests": {"memory": "32Gi"}}, []),
        ({"requests": {"cpu": "5"}}, [pod("x", on="a", meta=DELETED)]),
        ({"requests": {"cpu": "5"}}, [HEAD]),
    ],
)
def test_an_ordinary_refusal_gets_no_note(spec, others):
    assert notes(pod("p", **spec), node("a"), *others) == ""


def test_clusters_without_an_ordinary_worker():
    assert "has no worker node" in notes(pod("p"), HEAD)
    assert "Fargate profile" in notes(pod("p"), node("f", {FARGATE: "fargate"}, taints=[taint(FARGATE, "fargate")]))


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("node.kubernetes.io/disk-pressure", "a is short of disk space."),
        ("CriticalAddonsOnly", "Other pods need another pool."),
        ("karpenter.sh/disrupted", "which a controller sets while a node starts or leaves."),
    ],
)
def test_a_taint_that_no_fix_may_touch_is_explained(key, words):
    assert words in notes(pod("p"), node("a", taints=[taint(key)]))


@pytest.mark.parametrize(
    ("selector", "meant"),
    [({"pool": "genral"}, True), ({"pol": "general"}, True), ({"pool": "gpu"}, False), ({ARCH: "arm64"}, False)],
)
def test_a_misspelt_label_is_named(selector, meant):
    said = notes(pod("p", nodeSelector=selector), node("a", {"pool": "general", ARCH: "amd64"}))
    assert ("Was pool=general meant?" in said, "meant?" in said) == (meant, meant)


@pytest.mark.parametrize(("needed", "scattered"), [(4, True), (7, False)])
def test_devices_that_are_free_on_several_nodes(needed, scattered):
    cluster = [node(name, allocatable={GPU: 8}) for name in "ab"]
    cluster += [pod(name, on=name, requests={GPU: 5}) for name in "ab"]
    said = notes(pod("p", requests={GPU: needed}), *cluster)
    assert (f"has 6 {GPU} free, but spread over 2 nodes" in said) == scattered


def test_a_stateful_set_would_make_the_same_claim_again():
    member = pod("db-0", volumes=mounts("data-db-0"), meta=owned_by("StatefulSet", "db"))
    assert "--cascade=orphan" in notes(member, node("a"), claim("data-db-0", storage_class="gone"))
    assert "--cascade" not in notes(pod("p", **DATA), node("a"), claim("data", storage_class="gone"))


def test_an_affinity_whose_pods_are_elsewhere_or_nowhere():
    near = pod("p", affinity={"podAffinity": {REQUIRED: [pod_term({"app": "redis"})]}})
    elsewhere = pod("redis", {"app": "redis"}, on="a", meta={"namespace": "cache"})

    assert "If the pod cache/redis is meant" in notes(near, node("a"), elsewhere)
    assert "Start that pod first" in notes(near, node("a"))
    assert notes(near, node("a"), node("b"), pod("redis", {"app": "redis"}, on="a", requests=ALL)) == ""


def test_more_replicas_than_an_anti_affinity_has_nodes_for():
    def web(name, **spec):
        return pod(name, {"app": "web"}, affinity={"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}, **spec)

    cluster = node("a"), node("b"), web("x", on="a")

    assert "The pod can use 2 nodes, and each has such a pod" in notes(web("p"), *cluster, web("y", on="b"))
    assert notes(web("p"), *cluster, pod("y", on="b", requests=ALL)) == ""


def test_a_spread_that_points_at_a_node_that_takes_no_pod():
    rule = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    spread = pod("p", {"app": "web"}, topologySpreadConstraints=[rule | pod_term({"app": "web"})])
    cluster = node("a"), pod("x", {"app": "web"}, on="a")

    tainted = notes(spread, *cluster, node("b", taints=[taint("other")]))
    full = notes(spread, *cluster, node("b"), pod("y", on="b", requests=ALL))

    assert "only on b, where something else stops it: Taint not tolerated. With nodeTaintsPolicy: Honor" in tainted
    assert full.endswith("only on b, where something else stops it: Insufficient cpu.")


def replica(name, revision, **spec):
    return pod(name, {"pod-template-hash": revision}, meta=owned_by("ReplicaSet", f"web-{revision}"), **spec)


@pytest.mark.parametrize(("unavailable", "stuck"), [(0, True), (1, False)])
def test_a_rollout_is_blamed_only_if_it_may_stop_no_old_pod(unavailable, stuck):
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    web = workload("Deployment", "web", 1, strategy={"rollingUpdate": {"maxUnavailable": unavailable}})
    said = notes(replica("new", "v2"), node("a"), replica("old", "v1", on="a", requests=ALL, status=ready), web)
    assert ("waits for itself" in said) == stuck


def test_a_tracker_that_follows_changes_agrees_with_one_built_afresh():
    def counts(tracker, into):
        for ref, status in tracker.changes():
            groups = status and sorted((one.state, one.ready, one.pods) for one in status.groups)
            into[ref] = status and (status.wanted, status.pods, status.ready, groups)
        return {ref: value for ref, value in into.items() if value}

    chance, following, pods, seen = random.Random(2), WorkloadTracker(), {}, {}
    for _ in range(400):
        name, state = f"p{chance.randrange(12)}", chance.choice(list(PodState))
        if chance.random() < 0.4:
            pods.pop(name, None)
            following.remove_pod(name)
        else:
            subject = decode(pod(name, meta=owned_by("Job", chance.choice("abc"))))
            pods[name] = PodReport(subject, state, "", ()), state is PodState.RUNNING
            following.set_pod(name, *pods[name])
        fresh = WorkloadTracker()
        for uid, reported in pods.items():
            fresh.set_pod(uid, *reported)
        assert counts(following, seen) == counts(fresh, {})
