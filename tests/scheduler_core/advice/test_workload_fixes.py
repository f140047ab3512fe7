"""Fixes are judged by what becomes of the whole workload, and not of one pod."""

import pytest

from scheduler_core.advice.adviser import Adviser
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.workloads import WorkloadRef
from tests.advising import DEFAULT, advised, deployment, member, summaries, taint
from tests.builders import GPU, container, decode, manifest, node, owned_by, pod, pod_term

MASTER, CONTROL_PLANE = "node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"
HEAD = node("head", {CONTROL_PLANE: ""}, taints=[taint(CONTROL_PLANE)])


def live(workload, **meta):
    workload["metadata"] |= {"uid": "web-uid"} | meta
    return workload


def old_pod(node_name, **spec):
    labels = {"app": "web", "pod-template-hash": "v0"}
    spec = {"requests": {"cpu": "1"}} | spec
    return pod(f"old-{node_name}", labels, on=node_name, meta=owned_by("ReplicaSet", "web-v0"), **spec)


@pytest.mark.parametrize("is_seen", [True, False])
@pytest.mark.parametrize(
    "spec",
    [
        {"containers": [container({"cpu": "3"})]},
        {"containers": [container(ports=[{"containerPort": 443, "hostPort": 443}])]},
        {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}},
    ],
    ids=["room", "host port", "anti-affinity"],
)
def test_a_rollout_that_its_own_pods_keep_out_may_stop_one(spec, is_seen):
    cluster = [*map(node, "abc"), *(old_pod(name, **spec) for name in "abc")]

    cluster += [live(deployment("web", 3, **spec))] * is_seen

    fix, *others = advised(member("web", "new", **spec), *cluster).fixes

    assert fix.summary == "Set maxUnavailable to 1 in the strategy of Deployment web"
    assert fix.changes[0].patch == {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}
    assert "restart, perhaps on other nodes: old-a, old-b, old-c." in fix.gives_up
    assert not any("strategy" in other.summary for other in others)


def test_a_request_is_lowered_until_every_replica_fits():
    nodes = node("a", allocatable={"cpu": "8"}), node("b", allocatable={"cpu": "3"})
    stateful_set = live(deployment("db", 3, "9") | {"kind": "StatefulSet"})

    found = summaries(member("db", 0, "9", kind="StatefulSet"), stateful_set, *nodes)

    assert found == ["Add 3 nodes like b, with 9 cpu allocatable", "Lower the cpu request from 9 to 3"]


def test_a_fix_that_stops_every_running_replica_comes_after_a_new_node():
    assert summaries(member("web", 1, "4"), member("web", 0, "4", on="a"), node("a")) == [
        "Add a node like a",
        "Lower the cpu request from 4 to 2, and change the strategy of Deployment web to Recreate",
    ]


def test_a_rollout_stops_no_more_running_replicas_than_it_must():
    running = [member("web", index, "1500m", on=name) for index, name in enumerate("aabbcc")]
    first, *waiting = (member("web", index, "1500m") for index in range(6, 9))

    found = summaries(first, *waiting, *running, live(deployment("web", 9, "1500m")), *map(node, "abc"))

    assert "from 1.5 to 1.333, and set maxUnavailable to 4 " in found[0]  # Three are down already.


@pytest.mark.parametrize(("cpu", "first"), [("8", "Lower the cpu request"), ("9", "Add a node")])
def test_a_cut_of_more_than_half_comes_after_a_new_node(cpu, first):
    assert summaries(pod("p", requests={"cpu": cpu}), node("a"))[0].startswith(first)


@pytest.mark.parametrize(("cpu", "machines"), [("64", ["Add a node like a, with 64 cpu allocatable"]), ("500", [])])
def test_no_giant_machine_is_advised_for_a_missing_unit(cpu, machines):
    assert summaries(pod("p", requests={"cpu": cpu}), node("a")) == [f"Correct cpu from {cpu} to {cpu}m", *machines]


def test_as_many_nodes_are_uncordoned_as_the_workload_needs():
    nodes = [node(name, unschedulable=True) for name in "abc"]

    assert summaries(member("web", 0, "3"), member("web", 1, "3"), *nodes)[0] == "Uncordon a, and uncordon b"


def test_no_node_is_opened_where_a_pod_of_higher_priority_would_take_the_room():
    rival = pod("rival", requests={"cpu": "4"}, priority=10)

    assert summaries(pod("p", requests={"cpu": "4"}), rival, node("a", unschedulable=True)) == ["Add a node like a"]


@pytest.mark.parametrize("annotations", [{}, {"karpenter.sh/do-not-disrupt": "true"}])
def test_a_move_comes_before_a_cut_unless_the_pods_must_stay(annotations):
    cluster = [node(name, allocatable={GPU: "8"}) for name in "ab"]
    for name in "ab":
        meta = owned_by("ReplicaSet", name) | {"annotations": annotations}
        cluster.append(pod(f"notebook-{name}", requests={GPU: "1"}, on=name, meta=meta))

    found = summaries(pod("p", requests={GPU: "8"}), *cluster)

    move = [] if annotations else ["Move default/notebook-a off a"]
    assert found == [*move, "Add a node like a", f"Lower the {GPU} request from 8 to 7"]


@pytest.mark.parametrize(
    ("meta", "manager"),
    [
        ({"annotations": {"meta.helm.sh/release-name": "shop"}}, "the Helm release shop"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:x"}}, "the Argo CD application shop"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}, "the Flux Kustomization apps"),
        (owned_by("Grafana", "main"), "Grafana main"),
    ],
)
def test_whatever_would_put_a_patch_back_is_named_with_the_field(meta, manager):
    fix = advised(member("web", 0, "5"), live(deployment("web", 1, "5"), **meta), node("a")).fixes[0]

    assert (fix.command, f"belongs to {manager}," in fix.gives_up) == ("", True)
    assert "spec.template.spec.containers[main].resources.requests.cpu" in fix.gives_up


@pytest.mark.parametrize(
    ("spec", "first"),
    [
        ({"requests": {"cpu": "500"}}, "Correct cpu from 500 to 500m"),
        ({"requests": {"memory": "512Gi"}}, "Correct memory from 512Gi to 512Mi"),
        (
            {"nodeSelector": {CONTROL_PLANE: ""}, "tolerations": [{"key": MASTER, "operator": "Exists"}]},
            f"Tolerate the taint {CONTROL_PLANE}:NoSchedule",
        ),
        (
            {"nodeSelector": {MASTER: ""}, "tolerations": [{"operator": "Exists"}]},
            f"Change the selector {MASTER}= to {CONTROL_PLANE}=",
        ),
    ],
)
def test_a_likely_slip_is_undone_first(spec, first):
    assert summaries(pod("p", **spec), node("a"), HEAD)[0] == first


@pytest.mark.parametrize(
    "only", [HEAD, node("f", {"eks.amazonaws.com/compute-type": "fargate"}, taints=[taint("fargate")])]
)
def test_a_plain_worker_is_advised_where_no_node_can_be_copied(only):
    assert summaries(pod("p"), only) == ["Add a worker node, with 1 cpu allocatable"]


def limit_range(**rule):
    return manifest("LimitRange", "rules", spec={"limits": [{"type": "Container"} | rule]})


@pytest.mark.parametrize(
    ("spec", "other", "first"),
    [
        ({}, manifest("ResourceQuota", "team", spec={"hard": {"cpu": "2"}}), "Raise cpu from 2 to 3 in the quota team"),
        ({}, limit_range(min={"cpu": "1200m"}), "Set the cpu request to 1.2 in the container main"),
        (
            {"containers": [container({"memory": "256m"})]},
            limit_range(min={"memory": "4Mi"}),
            "Correct memory from 256m to 256Mi",
        ),
        (
            {"priorityClassName": "urgnt"},
            manifest("PriorityClass", "urgent", value=5),
            "Change the PriorityClass from urgnt to urgent",
        ),
        ({"serviceAccountName": "web"}, manifest("ServiceAccount", "default"), "Create the ServiceAccount web"),
    ],
)
def test_a_workload_whose_pods_are_never_made_gets_a_fix(spec, other, first):
    cluster = Cluster.of(map(decode, [node("a"), live(deployment("web", 3, **spec)), other]))

    fix = Adviser(cluster, DEFAULT, listed=[other["kind"]]).advise_workload(
        WorkloadRef("Deployment", "default", "web")
    )[0]

    assert (fix.summary, fix.nodes, bool(fix.command)) == (first, ["a"], True)
