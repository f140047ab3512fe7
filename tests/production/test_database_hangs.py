"""A database that neither answers nor refuses."""

import psycopg
import pytest
from django.db import OperationalError, connection

from scheduler_core.worker import watchdog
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


def test_a_worker_that_stops_replaces_its_silent_connection_and_loses_nothing(deployment, control_plane, relay):
    control_plane.create(node("a"))
    worker = leader(deployment)
    place(control_plane, "before", 1)
    wait_for(lambda: deployment.query(BOUND))  # So the recorder has its connection.
    relay.fall_silent()
    place(control_plane, "meanwhile", 20)
    wait_for(lambda: worker.metric("berth_recorder_lag_seconds") > 2)  # So a flush is under way.
    relay.serve_new_connections()

    assert worker.stop() == 0

    assert sorted(deployment.query(BOUND)) == placements(control_plane)
    assert deployment.query("SELECT stopped FROM scheduler_core_worker") == [(True,)]


def test_a_last_flush_that_gets_no_answer_is_given_up(deployment, control_plane, postgres):
    control_plane.create(node("a"))
    worker = leader(deployment)
    with psycopg.connect(postgres.url(deployment.database)) as other:
        other.execute("LOCK scheduler_core_decisionrecord")
        place(control_plane, "meanwhile", 20)

        assert worker.stop() == 0

    assert "20 decisions could not be stored" in worker.output


def test_the_watchdog_waits_longer_after_each_cut_but_only_up_to_a_limit(django_on_postgres, monkeypatch):
    for name, seconds in {"TIMEOUT_SECONDS": 0.1, "LONGEST_TIMEOUT_SECONDS": 0.2, "LOOK_SECONDS": 0.01}.items():
        monkeypatch.setattr(watchdog, name, seconds)

    with watchdog.Watchdog() as dog:
        for _ in range(6):  # Doubled so often, its timeout would outlast the query.
            connection.close()
            cursor = connection.cursor()
            with pytest.raises(OperationalError), dog.watching():
                cursor.execute("SELECT pg_sleep(2)")


def test_a_second_signal_ends_a_worker_that_waits_for_its_database(deployment, control_plane, relay):
    control_plane.create(node("a"))
    worker = leader(deployment)
    relay.fall_silent()
    place(control_plane, "meanwhile", 1)

    wait_for(lambda: worker.popen.terminate() or worker.popen.poll() is not None)

    assert (worker.popen.returncode, "Stopping at once" in worker.output) == (1, True)
