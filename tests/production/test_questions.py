"""From a page over Valkey to a standby, and back through PostgreSQL."""

import secrets
import signal
from urllib.parse import urlencode

from tests.builders import enabling, node, policy
from tests.production.workload import leader
from tests.shop import replica
from tests.support.processes import wait_for

WARM_STANDBYS = 'SELECT 1 FROM scheduler_core_worker WHERE synced AND NOT "leading"'
ANSWERS = "SELECT kind, state, error FROM scheduler_core_question WHERE state IN ('done', 'failed') ORDER BY id"
# No test is this long, so the standby stays one while the leader is paused.
LONG_LEASE = {"leaseDuration": "600s", "renewDeadline": "500s"}


def post(web, cookie, path, **fields):
    """Returns the address to which it leads."""
    token = secrets.token_hex(16)
    headers = {"Cookie": f"{cookie}; csrftoken={token}", "Content-Type": "application/x-www-form-urlencoded"}
    response = web.request(path, "POST", body=urlencode(fields | {"csrfmiddlewaretoken": token}), headers=headers)
    assert response.status == 302, response.data.decode()
    return response.headers["Location"]


def test_a_warm_standby_answers_a_what_if_and_a_preview(deployment, control_plane):
    control_plane.create_all([node("a", {"old": "yes"}), node("b", {"old": "yes"}), replica("web", 0, on="a")])
    web = deployment.web()
    first = leader(deployment, f"--policy={deployment.policy_file(leaderElection=LONG_LEASE)}")
    first.signal_all(signal.SIGSTOP)  # So that any answer is the standby's, once its last wait for a task has run out.
    wait_for(lambda: not deployment.valkey.client.info("clients")["blocked_clients"])
    standby = deployment.worker()
    standby.wait_until(lambda: deployment.query(WARM_STANDBYS))
    barring = policy(enabling(NodeLabel={"absentLabels": ["old"]}))
    record = f"from scheduler_core.models import PolicyRevision; PolicyRevision.record({barring}, comment='No old')"
    assert deployment.run("shell", "--no-imports", "--command", record).returncode == 0
    web.wait_until(lambda: web.status("/readyz") == 200)
    cookie = web.log_in()

    forecast = post(web, cookie, "/what-if/", drain="a")
    standby.wait_until(lambda: deployment.query(ANSWERS))
    web.page("/admin/scheduler_core/policyrevision/2/", cookie)
    standby.wait_until(lambda: len(deployment.query(ANSWERS)) == 2)

    assert deployment.query(ANSWERS) == [("what-if", "done", ""), ("preview", "done", "")]
    assert "1 pod would need a node, and it would find one." in web.page(forecast, cookie)
    assert "Running pods that it could not place again" in web.page("/previews/1/2/", cookie)
    assert standby.metric("leader_election_master_status") == 0
    assert control_plane.node_of(replica("web", 0)) == "a"
