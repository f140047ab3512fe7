"""Workloads that are short of pods, in text and JSON."""

import json

import pytest

from scheduler_core.objects.affinity import REQUIRED
from tests.advising import quota, taint, workload
from tests.builders import manifest, named, node, node_affinity, owned_by, pod, pod_term
from tests.gang_builders import gang, gpu_nodes, gpu_pod
from tests.rig import Rig
from tests.storage_builders import claim, late_class, mounts

NODES = [node("a"), node("b")]
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
APART = {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}}
EXCEEDED = 'pods "web-v1-x" is forbidden: exceeded quota: team'
FAILURE = {"conditions": [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": EXCEEDED}]}


def stored(kind, name, *arguments, status=None, **spec):
    return workload(kind, name, *arguments, meta={"uid": f"{kind}-{name}"}, **spec) | {"status": status or {}}


def member(name, on=None, kind="ReplicaSet", owner="web-v1", cpu="1", status=None, **spec):
    labels = {"app": owner.partition("-")[0]} | ({"pod-template-hash": owner[-2:]} if kind == "ReplicaSet" else {})
    meta, status = owned_by(kind, owner) | {"uid": name}, status or (READY if on else None)
    return pod(name, labels, on=on, requests={"cpu": cpu}, meta=meta, status=status, **spec)


@pytest.fixture
def as_json(explain):
    return lambda manifests, *arguments: json.loads(explain(manifests, "-o", "json", *arguments)[1])


WEB = [member("web-1", "a"), member("web-2", "b")]


def test_the_controllers_own_refusal_is_quoted(text, as_json):
    manifests = [*NODES, *WEB, stored("Deployment", "web", 5, status=FAILURE)]

    assert text(manifests).splitlines()[:2] == [
        "Deployment default/web has 2 of 5 pods ready.",
        f"  The API server refuses its new pods: {EXCEEDED}",
    ]
    (found,) = as_json(manifests)["workloads"]
    assert (found["kind"], found["short"], found["not_created"], found["refusal"]) == ("Deployment", 3, 3, EXCEEDED)


@pytest.mark.parametrize("kind", ["Job", "StatefulSet", "DaemonSet"])
def test_other_controllers_are_quoted_from_their_latest_event(text, kind):
    def event(message, day):
        about = {"kind": kind, "namespace": "default", "name": "web"}
        fields = {"reason": "FailedCreate", "message": message, "lastTimestamp": f"2026-01-0{day}T00:00:00Z"}
        return {"apiVersion": "v1", "kind": "Event", "metadata": {"name": message}, "involvedObject": about} | fields

    out = text([*NODES, *WEB, stored(kind, "web"), event("a webhook denies it", 2), event("an older one", 1)])

    assert "refuses its new pods: a webhook denies it" in out
    assert "from the template" not in out


@pytest.mark.parametrize(
    ("spec", "others", "words"),
    [
        ({}, [quota(pods="2")], "exceeded quota: team"),
        ({"serviceAccountName": "robot"}, [manifest("ServiceAccount", "default", meta={"uid": "1"})], '"robot" not'),
        ({"priorityClassName": "high"}, [manifest("PriorityClass", "low", meta={"uid": "1"}, value=1)], "name high"),
    ],
)
def test_without_an_event_admission_gives_the_reason(as_json, spec, others, words):
    pods = [member(f"web-{index}", "a", "Job", "web") for index in range(2)]
    (found,) = as_json([*NODES, *pods, *others, stored("Job", "web", 4, pod_spec=spec)])["workloads"]
    assert words in found["refusal"]


def test_a_stateful_set_waits_for_the_pod_before(text):
    out = text([*NODES, stored("StatefulSet", "db", 3), member("db-0", None, "StatefulSet", "db", cpu="9")])
    assert out.splitlines()[1:3] == [
        "  1 pod cannot be placed: Insufficient cpu",
        "  2 pods have not been created: a StatefulSet starts its pods in order, and db-0 is not ready",
    ]


def test_a_daemon_set_names_the_nodes_that_it_leaves_out(text):
    manifests = [node("a"), node("gpu", taints=[taint("gpu")]), stored("DaemonSet", "logs")]
    manifests.append(member("logs-a", "a", "DaemonSet", "logs"))
    assert text(manifests).startswith("No pod is pending")
    assert "no pod for 1 node (gpu), since it does not tolerate gpu:NoSchedule" in text(manifests, "--pod=logs")


def test_a_rollout_that_waits_for_itself(text, as_json):
    pods = [member("old-a", "a", **APART), member("old-b", "b", **APART), member("new", owner="web-v2", **APART)]
    manifests = [*NODES, *pods, stored("Deployment", "web", 2, pod_spec=APART)]

    assert text(manifests).startswith("Deployment default/web has 2 of 2 pods ready, none of them with the newest")
    found = as_json(manifests)
    assert found["workloads"][0]["rollout"] | {"outdated": 2, "max_unavailable": 0} == found["workloads"][0]["rollout"]
    assert "25% of 2 replicas rounds down to 0" in found["pods"][0]["notes"][0]


@pytest.mark.parametrize("status", [{}, {"replicas": 2}])
def test_whole_workloads_and_those_whose_pods_were_left_out_are_not_listed(as_json, status):
    pods = WEB[:1] if status else WEB
    assert as_json([*NODES, *pods, stored("Deployment", "web", 2, status=status)])["workloads"] == []


@pytest.mark.parametrize("name", ["web", "default/web", "default/deployment/web"])
@pytest.mark.parametrize("listed", [[], [stored("Deployment", "web", 3)]])
def test_a_workloads_name_selects_its_pending_pods(as_json, name, listed):
    found = as_json([*NODES, *WEB, *listed, member("web-3", cpu="9"), pod("other")], "--pod", name)
    assert ([one["name"] for one in found["pods"]], found["workloads"][0]["short"]) == (["web-3"], 1)


def test_a_cron_jobs_name_selects_the_pods_of_its_jobs(as_json):
    job = workload("Job", "backup-1", meta=owned_by("CronJob", "backup") | {"uid": "1"})
    cron_job = manifest("CronJob", "backup", meta={"uid": "2"}, spec={"jobTemplate": {"spec": job["spec"]}})
    found = as_json([*NODES, cron_job, job, member("run", None, "Job", "backup-1", cpu="9")], "--pod=backup")
    assert [one["name"] for one in found["pods"] + found["workloads"]] == ["run", "backup-1", "backup"]


@pytest.mark.parametrize(
    ("cpu", "strategy", "answer"),
    [
        ("2", {}, "has a node for 2 of 2 pods."),
        ("3500m", {}, "stalls in its rollout, with 2 outdated pods left."),
        ("3500m", {"type": "Recreate"}, "has a node for 2 of 2 pods."),
        ("9", {"type": "Recreate"}, "has a node for 0 of 2 pods."),
    ],
)
def test_a_manifest_for_a_running_workload_comes_first(text, cpu, strategy, answer):
    others = [pod(f"other-{index}", requests={"cpu": 9}) for index in range(3)]
    out = text([*NODES, *WEB, *others, workload("Deployment", "web", 2, cpu, strategy=strategy)])
    assert out.startswith(f"With its manifest applied, Deployment default/web {answer}")
    assert ("template of a Deployment) fits on none" in out) == ("2 of 2" not in answer)


def test_a_pod_that_is_pending_on_its_node(text, as_json):
    keeper = pod("keeper", on="a", volumes=mounts("data"))
    manifests = [*NODES, late_class("late"), claim("data", storage_class="late"), keeper, pod("plain", on="b")]
    assert text(manifests).startswith("default/keeper is on a, and has not started.\n  The claim default/data will")
    assert [one["name"] for one in as_json(manifests)["not_started"]] == ["keeper"]


def test_what_a_kubelet_says_is_passed_on(text):
    pulling = {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}
    out = text([*NODES, stored("Deployment", "web", 2), WEB[0], member("web-2", "b", status=pulling)])
    assert "1 pod has a node, and has not started: ImagePullBackOff" in out


@pytest.mark.parametrize(("cpu", "most", "names"), [("9", 2, ["n8", "n7"]), ("8", 2, ["n8", "n7"]), ("1", 0, [])])
def test_nodes_bounds_the_list_to_the_best_and_the_nearest(as_json, cpu, most, names):
    nodes = [node(f"n{size}", allocatable={"cpu": size}) for size in range(1, 9)]
    (found,) = as_json([*nodes, pod("p", requests={"cpu": cpu})], f"--nodes={most}")["pods"]
    assert ([one["name"] for one in found["nodes"]], found["feasible"]) == (names, 9 - int(cpu))


def test_a_pod_that_a_gangs_kept_room_holds_up_is_not_said_to_have_another_scheduler(text):
    rig = Rig(*gpu_nodes(2), gpu_pod("running", on="node-0"), *gang("train", 2))
    rig.wait(320)
    rig.put(gpu_pod("late"))
    said = {"type": "PodScheduled", "status": "False", "message": rig.statuses("late")[-1].message}
    out = text([*gpu_nodes(2), rig.manifests["Pod", "running"], gpu_pod("late", status={"conditions": [said]})])
    assert "kept on 1 node for gang default/train" in out and "waits for that gang" in out and "--policy" not in out


def test_members_that_fit_alone_wait_with_their_gang(text, as_json):
    manifests = [*gpu_nodes(3), *gang("train", 4)]
    out, found = text(manifests), as_json(manifests)
    assert "waits with its gang train, which needs 4 pods at once:\n  3 of 4 members fit" in out
    assert "best on" not in out
    assert (found["pods"][0]["cause"], found["workloads"][0]["kind"]) == ("Insufficient nvidia.com/gpu", "gang")


def test_a_workload_that_a_quota_holds_back_gets_a_fix(text, as_json):
    manifests = [*NODES, *WEB, quota(pods="2"), stored("Deployment", "web", 3, status=FAILURE)]
    assert as_json(manifests)["workloads"][0]["fixes"][0]["summary"] in text(manifests)


def test_a_replica_set_whose_deployment_was_deleted_still_has_its_pods(text):
    orphan = stored("ReplicaSet", "web-v1", 2)
    orphan["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = "v1"
    assert text([*NODES, *WEB, orphan]).startswith("No pod is pending")


@pytest.mark.parametrize(("scheduler", "ignored"), [("default-scheduler", True), ("volcano", False), ("berth", False)])
def test_a_gang_that_its_scheduler_ignores_is_named(text, scheduler, ignored):
    out = text([*gpu_nodes(3), *gang("train", 4, schedulerName=scheduler)])
    assert ("in the gang train, which needs 4 pods at once. Its scheduler" in out) == ignored


def test_missing_pods_point_to_the_events_of_whatever_creates_them(text):
    out = text([*NODES, *WEB, stored("Deployment", "web", 3)])
    assert "`kubectl get events --field-selector reason=FailedCreate -n default`" in out


def test_a_daemon_sets_pods_are_not_said_to_change_nodes(text):
    def agent(name, on=None):
        return member(f"agent-{name}", on, "DaemonSet", "agent", affinity=node_affinity(named(name)))

    busy = pod("busy", on="a", requests={"cpu": "3200m"})
    out = text([*NODES, busy, agent("a"), agent("b", "b"), stored("DaemonSet", "agent")])
    assert "These running pods of DaemonSet agent restart: agent-b." in out
