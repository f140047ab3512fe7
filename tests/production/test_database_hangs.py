"""A database that neither answers nor refuses."""

import pytest

from tests.builders import node
from tests.production.relay import Relay
from tests.production.workload import BOUND, MIRROR, leader, place, placements
from tests.support.processes import wait_for


@pytest.fixture
def relay(deployment):
    with Relay(deployment.postgres.port) as running:
        deployment.env["DATABASE_URL"] = f"postgres://berth@127.0.0.1:{running.port}/{deployment.database}"
        yield running


def test_scheduling_goes_on_and_connections_that_stay_silent_are_replaced(deployment, control_plane, relay):
    control_plane.create_all([node("a"), node("b")])
    web, worker = deployment.web(), leader(deployment)
    web.wait_until(lambda: web.status("/readyz") == 200)
    place(control_plane, "before", 10)
    wait_for(lambda: len(deployment.query(BOUND)) == 10)

    relay.fall_silent()
    place(control_plane, "meanwhile", 100)
    wait_for(lambda: worker.metric("berth_recorder_buffered_decisions") >= 100)
    assert (web.status("/healthz"), web.status("/readyz"), worker.status("/readyz")) == (200, 503, 200)

    relay.serve_new_connections()
    wait_for(lambda: sorted(deployment.query(BOUND)) == sorted(deployment.query(MIRROR)) == placements(control_plane))
    wait_for(lambda: web.status("/readyz") == 200)
    assert worker.metric("berth_dropped_decisions") == 0


def test_a_worker_still_stops_releases_the_lease_and_says_what_is_lost(deployment, control_plane, relay):
    control_plane.create(node("a"))
    worker = leader(deployment)
    relay.fall_silent()
    place(control_plane, "meanwhile", 20)

    assert worker.stop() == 0

    assert not control_plane.lease_holder()
    assert "20 decisions could not be stored" in worker.output
