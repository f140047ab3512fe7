"""The pages and API of workloads, from the engine through the recorder."""

from scheduler_core.models import WorkloadRecord
from scheduler_core.objects.affinity import REQUIRED
from tests.advising import deployment, quota, workload
from tests.builders import node, pod, pod_term
from tests.dashboard.reading import text
from tests.gang_builders import RACK, REQUIRED_TOPOLOGY, gang, gpu_nodes
from tests.stage import Stage
from tests.storage_builders import claim, late_class, mounts

API = "/workloads/default/deployment/api/"


def test_those_short_of_pods_come_first_with_their_cause(get):
    Stage(node("a"), deployment("all-there", 1), deployment("api", 5, cpu="1500m")).wait(5)

    first, second = get("/api/v1/workloads/").json()["items"]
    assert (first["name"], first["ready"], first["wanted"], second["short"]) == ("api", 2, 5, 0)
    assert first["causes"] == ["3 pods cannot be placed: Insufficient cpu"]
    assert text(get("/workloads/"), "answer") == "1 of 2 workloads is short of pods."
    assert first["causes"][0] in text(get("/workloads/"), "workloads")
    assert get("/api/v1/workloads/?short=true&kind=deployment").json()["count"] == 1
    assert "Insufficient cpu: needs 1.5 cpu; none is free" in text(get(API), "groups")


def test_a_row_follows_its_workload_and_goes_with_it(get):
    stage = Stage(node("a"), deployment("api", 5))
    stage.put(node("b"))
    stage.wait(15)
    assert text(get(API), "answer") == "It has 5 of 5 pods ready."

    stage.source.kubernetes.server.delete(stage.source.kubernetes.workloads()[0])
    stage.wait(40)
    assert (WorkloadRecord.objects.count(), get(API).status_code, get(f"/api/v1{API}").status_code) == (0, 404, 404)


def test_a_stuck_rollout_is_shown_with_its_strategy(get):
    apart = {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "api"})]}}}
    stage = Stage(node("a"), node("b"), deployment("api", 2, **apart))
    stage.wait(5)
    stage.put(deployment("api", 2, cpu="2", **apart))
    stage.wait(5)

    page = get(API)
    assert "since maxUnavailable allows none to be down" in text(page, "answer")
    assert "Newest template 1 pod, 0 ready Outdated 2 pods" in text(page, "rollout")


def test_a_worker_adds_the_fixes(shop, broker, get):
    path = "/workloads/default/replicaset/batch/"
    assert get(f"/api/v1{path}").json()["working"]
    broker.deliver()
    assert get(f"/api/v1{path}").json()["fixes"][0]["summary"] in text(get(path), "fixes")


def test_a_worker_finds_why_pods_were_never_made(shop, broker, get):
    shop.put(quota(pods="1"), workload("Job", "report", 3))
    path = "/workloads/default/job/report/"
    assert "3 pods have not been created" in text(get(path), "answer")
    broker.deliver()
    assert "refuses its new pods: exceeded quota: team" in text(get(path), "answer")
    assert "exceeded quota: team" in text(get("/workloads/"), "workloads")


def test_a_pod_that_is_pending_on_its_node_gets_a_note(shop, broker, get):
    shop.put(late_class("late"), claim("data", storage_class="late"), pod("keeper", on="a1", volumes=mounts("data")))
    get("/pods/default/keeper/")
    broker.deliver()
    assert "nodeName skips the scheduler" in text(get("/pods/default/keeper/"), "fixes")


def test_a_gang_has_a_page(get):
    Stage(*gpu_nodes(3), *gang("train", 4)).wait(2)
    page = get("/workloads/default/gang/train/")
    assert text(page, "answer").startswith("It has 0 of 4 pods ready.")
    assert "3 of 4 members fit" in text(page, "groups")
    assert text(get("/pods/default/train-0/"), "answer").startswith("It waits with its gang train")


def timeline(get, path=API):
    return [event["text"] for event in reversed(get(f"/api/v1{path}").json()["timeline"])]


def test_the_timeline_has_what_happened_and_not_each_pods_way_through_the_queue(get):
    stage = Stage(node("a"))
    stage.put(deployment("api", 2))
    stage.wait(15)
    stage.put(deployment("api", 5))
    stage.wait(15)
    stage.put(node("b"))
    stage.wait(15)
    stage.put(pod("urgent", requests={"cpu": "4"}, priority=9))
    stage.wait(60)
    assert timeline(get) == [
        "It appeared, wanting 2 pods.",
        "2 of 2 pods ready.",
        "Scaled from 2 to 5 pods.",
        "1 pod cannot be placed: Insufficient cpu",
        "5 of 5 pods ready.",
        "Berth preempted 1 pod to make room on b.",
        "Fell to 4 of 5 pods ready.",
        "1 pod cannot be placed: Insufficient cpu",
    ]


def test_a_new_leader_adds_nothing_to_the_timeline(get):
    stage = Stage(node("a"))
    stage.put(deployment("api", 5))
    stage.wait(15)
    before = timeline(get)
    stage.scheduler.stand_by()
    stage.scheduler.lead()
    stage.wait(15)
    assert timeline(get) == before == ["It appeared, wanting 5 pods.", "1 pod cannot be placed: Insufficient cpu"]


def test_a_gang_has_its_members_and_its_nearest_domains(get):
    stage = Stage(*gpu_nodes(5, per_rack=3), *gang("train", 4, annotations={REQUIRED_TOPOLOGY: RACK}))
    stage.wait(2)
    get("/workloads/default/gang/train/")
    stage.settle()
    found = get("/api/v1/workloads/default/gang/train/").json()
    assert [(one["value"], one["room_for"]) for one in found["domains"]] == [("rack-0", 3), ("rack-1", 2)]
    assert get("/api/v1/pods/?gang=train").json()["count"] == 4
