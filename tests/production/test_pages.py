"""The pages' SQL that differs between SQLite and PostgreSQL."""

import json

import urllib3

from scheduler_core.objects.node import ZONE
from tests.builders import container, enabling, manifest, node, pod, service
from tests.shop import replica
from tests.support.processes import PATIENCE
from tests.two_teams import SECRET, THEIRS, within

IDLE = {"name": "idle", "namespaces": ["idle"], "guarantee": {"cpu": "4"}}


def test_the_pages_work_on_postgresql(deployment, control_plane):
    stuck = [replica("batch", index, {"1": "true"}, requests={"cpu": "9"}) for index in range(3)]
    control_plane.create_all([node("a", {ZONE: "east"}), service("web", {"app": "web"}), replica("web", 0), *stuck])
    policy = deployment.policy_file(profiles=[{"schedulerName": "berth"} | enabling(Queues={"queues": [IDLE]})])
    web, worker = deployment.web(), deployment.worker(f"--policy={policy}")
    web.wait_until(lambda: web.status("/readyz") == 200)
    cookie = web.log_in()

    def items(path):
        return json.loads(web.page(f"/api/v1/{path}", cookie))["items"]

    worker.wait_until(lambda: len(items("decisions/")) >= 4 and len(items("status-updates/")) == 3)
    assert [group["pods"] for group in items("pod-groups/?selector=1=true,!app2,tier!=db")] == [3]
    assert [one["name"] for one in items("decisions/?node=a&outcome=bound&revision=1")] == ["web-0"]
    expected = {
        "/": "3 pods cannot be placed",
        "/?period=week": "Placed: 1",
        "/workloads/default/replicaset/batch/": "Timeline",
        "/queues/": "3 pods wait in 1 of 2 queues",
        "/queues/idle/": "default borrows 100m cpu from idle",
        "/queues/default/": "batch-2",
        "/pods/": "batch-2",
        "/pods/?state=all&sort=-age": "web-0",
        "/pods/default/batch-0/": "Insufficient cpu",
        "/nodes/": "east",
        "/nodes/?color=cpu&sort=-memory&group=none": "% of cpu requested",
        "/nodes/a/": "web-0",
        "/services/": "No ready pod",
        "/services/default/web/": "east",
        "/decisions/?pod=default/web-0&outcome=bound": "Placed",
        "/status-updates/": "batch-0",
    }
    for path, words in expected.items():
        assert words in web.page(path, cookie), path
    worker.wait_until(lambda: "numbers are current" in web.page("/pods/default/batch-0/", cookie))
    with web.websocket(cookie) as socket:
        assert socket.recv(PATIENCE) == "changed"


def test_a_sign_on_group_limits_pages_exports_and_advice(deployment, control_plane):
    port = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
    theirs = within(THEIRS, pod(SECRET, containers=port))
    control_plane.create_all([node("a"), manifest("Namespace", THEIRS), *theirs])
    sign_on = {
        "BERTH_SSO_HEADER": "X-User",
        "BERTH_SSO_GROUPS_HEADER": "X-Groups",
        "BERTH_TRUSTED_PROXIES": "127.0.0.1",
    }
    web, worker = deployment.web(**sign_on), deployment.worker()
    worker.wait_until(lambda: control_plane.node_of(theirs[0]))
    control_plane.create(pod("ours", containers=port))
    web.wait_until(lambda: web.status("/readyz") == 200)
    grant = """(name, whole_cluster, namespaces) VALUES ('sellers', false, '["default"]') RETURNING id"""
    deployment.query(f"INSERT INTO scheduler_core_groupgrant {grant}")

    def get(path, groups="sellers"):
        return urllib3.request("GET", web.url + path, headers={"X-User": "tess", "X-Groups": groups}, timeout=PATIENCE)

    worker.wait_until(lambda: b"is taken by another team's pod" in get("/api/v1/pods/default/ours/").data)
    worker.wait_until(lambda: get("/api/v1/backlog/").json()["refused"] == 1)
    for path in (
        "/decisions/?format=csv",
        "/decisions/?outcome=unschedulable&revision=1",
        "/decisions/?pod=default/ours",
        "/pods/?state=all&q=o",
        "/pods/?cause=node(s)+didn't+have+free+ports+for+the+requested+pod+ports",
    ):
        assert (b"ours" in (page := get(path).data), SECRET.encode() in page) == (True, False), path
    assert get("/pods/", groups="others").status == 403
