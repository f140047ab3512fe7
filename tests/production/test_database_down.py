"""A minute without the database. It mostly waits, so it has a file of its own and runs beside the others."""

import itertools
import time
from collections import Counter, deque

from tests.builders import enabling, node, pod, policy, service
from tests.production.workload import BOUND, MIRROR, leader, placements
from tests.support.processes import wait_for

OUTAGE_SECONDS = 60
NODES, PODS_PER_NODE, PODS_A_ROUND = 10, 8, 40
ROOM = NODES * PODS_PER_NODE


class Churn:
    """The cluster is full, so each round's pods fit only where older ones have ended."""

    def __init__(self, plane):
        self._plane, self._numbers, self._running = plane, itertools.count(), deque()
        self.ever_placed = set()

    def round(self):
        new = [pod(f"job-{next(self._numbers)}", {"app": "web"}, requests={"cpu": "500m"}) for _ in range(PODS_A_ROUND)]
        self._plane.create_all(new)
        self._running += new
        while len(self._running) > ROOM:
            self._plane.delete(self._running.popleft())
        wait_for(lambda: all(on for _, on in placements(self._plane)), every=0.2)
        placed = placements(self._plane)
        assert max(Counter(on for _, on in placed).values()) <= PODS_PER_NODE
        self.ever_placed.update(placed)


def test_scheduling_goes_on_under_the_last_policy_and_every_decision_is_stored_afterwards(deployment, control_plane):
    control_plane.create_all(node(f"node-{number}") for number in range(NODES))
    control_plane.create_all([node("barred", {"barred": "yes"}), service("web", {"app": "web"})])
    barring = policy(enabling(NodeLabel={"absentLabels": ["barred"]}))
    web = deployment.web()
    worker = leader(deployment, f"--policy={deployment.policy_file(profiles=barring['profiles'])}")
    web.wait_until(lambda: web.status("/readyz") == 200)
    churn = Churn(control_plane)
    churn.round()
    wait_for(lambda: set(deployment.query(BOUND)) == churn.ever_placed)

    deployment.postgres.stop()
    churn.round()
    wait_for(lambda: worker.metric("berth_recorder_lag_seconds"))
    back_at = time.monotonic() + OUTAGE_SECONDS
    while time.monotonic() < back_at:
        churn.round()
        assert (web.status("/healthz"), web.status("/readyz"), worker.status("/readyz")) == (200, 503, 200)
        time.sleep(0.5)
    wait_for(lambda: worker.metric("berth_recorder_buffered_decisions") >= len(churn.ever_placed) - PODS_A_ROUND)
    assert worker.metric("berth_recorder_lag_seconds") >= OUTAGE_SECONDS

    deployment.postgres.start()
    churn.round()
    wait_for(lambda: sorted(deployment.query(BOUND)) == sorted(churn.ever_placed))
    wait_for(lambda: sorted(deployment.query(MIRROR)) == placements(control_plane))
    assert "barred" not in {on for _, on in churn.ever_placed}
    assert deployment.query("SELECT sum(bound) FROM scheduler_core_bucket") == [(len(churn.ever_placed),)]
    wait_for(lambda: ("web", ROOM) in deployment.query("SELECT name, pods FROM scheduler_core_servicerecord"))
    wait_for(lambda: web.status("/readyz") == 200)
    assert worker.metric("berth_dropped_decisions") == 0
