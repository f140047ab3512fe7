"""The pages' SQL that differs between SQLite and PostgreSQL."""

import json

from scheduler_core.objects.node import ZONE
from tests.builders import node, service
from tests.shop import replica
from tests.support.processes import PATIENCE


def test_the_pages_work_on_postgresql(deployment, control_plane):
    stuck = [replica("batch", index, {"1": "true"}, requests={"cpu": "9"}) for index in range(3)]
    control_plane.create_all([node("a", {ZONE: "east"}), service("web", {"app": "web"}), replica("web", 0), *stuck])
    web, worker = deployment.web(), deployment.worker()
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
    with web.websocket(cookie) as socket:
        assert socket.recv(PATIENCE) == "changed"
