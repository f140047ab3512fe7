"""Faults of the database, the broker and the worker, each with real processes."""

import contextlib
from pathlib import Path

from tests.builders import node, pod
from tests.production.workload import BOUND, MIRROR, leader, place, placements
from tests.support.processes import wait_for


@contextlib.contextmanager
def no_space_for(deployment, table):
    """Stands in for a full disk, which takes privileges to mount.

    The file of a table that is still empty becomes a link to /dev/full, so PostgreSQL gets the kernel's ENOSPC
    when it extends the table. Other tables and the WAL keep their room. With no room for the WAL it would stop.
    """
    ((folder, path),) = deployment.query(f"SELECT current_setting('data_directory'), pg_relation_filepath('{table}')")
    file = Path(folder, path)
    assert file.stat().st_size == 0
    aside = file.rename(file.with_name("aside"))
    file.symlink_to("/dev/full")
    try:
        yield
    finally:
        aside.replace(file)


def test_while_the_databases_disk_is_full_scheduling_goes_on_and_decisions_wait(deployment, control_plane):
    control_plane.create_all([node("a"), node("b")])
    with no_space_for(deployment, "scheduler_core_decisionrecord"):
        web, worker = deployment.web(), leader(deployment)
        place(control_plane, "first", 50)
        worker.wait_until(lambda: "No space left on device" in worker.output)
        place(control_plane, "meanwhile", 50)
        wait_for(lambda: worker.metric("berth_recorder_buffered_decisions") == 100)
        web.wait_until(lambda: web.status("/readyz") == 200)
        assert deployment.query(BOUND) == []

    wait_for(lambda: sorted(deployment.query(BOUND)) == sorted(deployment.query(MIRROR)) == placements(control_plane))
    assert deployment.query("SELECT sum(bound) FROM scheduler_core_bucket") == [(100,)]
    assert (worker.metric("berth_dropped_decisions"), worker.metric("berth_unstorable_records")) == (0, 0)


def test_while_the_broker_is_down_recording_goes_on_and_pages_come_back(deployment, control_plane):
    def broker_problem():
        return deployment.query("SELECT broker_problem FROM scheduler_core_worker")[0][0]

    control_plane.create(node("a"))
    web, worker = deployment.web(), leader(deployment)
    web.wait_until(lambda: web.status("/readyz") == 200)
    cookie = web.log_in()

    deployment.valkey.stop()
    wait_for(broker_problem)
    place(control_plane, "meanwhile", 50)
    wait_for(lambda: sorted(deployment.query(BOUND)) == placements(control_plane))
    assert "The broker cannot be reached" in web.page("/", cookie)

    deployment.valkey.start()
    wait_for(lambda: not broker_problem())
    with web.websocket(cookie), deployment.valkey.client.pubsub(ignore_subscribe_messages=True) as listener:
        ((channel, pages),) = wait_for(lambda: deployment.valkey.listeners("*group*pages"))
        assert pages == 1
        listener.subscribe(channel)
        place(control_plane, "afterwards", 1)
        wait_for(listener.get_message)

    deployment.valkey.stop()
    assert (worker.stop(), web.stop()) == (0, 0)
    assert not control_plane.lease_holder()


def test_a_worker_that_is_stopped_in_a_burst_stores_every_bind_and_releases_the_lease(deployment, control_plane):
    control_plane.create_all(node(f"node-{number}") for number in range(10))
    control_plane.create_all(pod(f"pod-{number}", requests={"cpu": "10m"}) for number in range(400))
    worker = deployment.worker(f"--policy={deployment.policy_file(clientConnection={'qps': 50, 'burst': 10})}")
    worker.wait_until(lambda: deployment.query(BOUND))

    assert worker.stop() == 0

    bound = [(name, on) for name, on in placements(control_plane) if on]
    assert sorted(deployment.query(BOUND)) == bound
    assert not control_plane.lease_holder()


def test_after_a_worker_is_killed_the_next_mends_the_mirror(deployment, control_plane):
    control_plane.create_all([node("stays"), node("goes", unschedulable=True)])
    quick = {"leaseDuration": "5s", "renewDeadline": "4s", "retryPeriod": "500ms"}
    worker = leader(deployment, f"--policy={deployment.policy_file(leaderElection=quick)}")
    place(control_plane, "before", 20)
    wait_for(lambda: sorted(deployment.query(BOUND)) == sorted(deployment.query(MIRROR)) == placements(control_plane))

    worker.kill()
    control_plane.delete(pod("before-0"))
    control_plane.delete(node("goes"))
    leader(deployment)
    place(control_plane, "after", 20)

    wait_for(lambda: sorted(deployment.query(MIRROR)) == placements(control_plane))
    assert deployment.query("SELECT name FROM scheduler_core_noderecord") == [("stays",)]
    assert deployment.query("SELECT state FROM scheduler_core_nodetransition WHERE node = 'stays'") == [("Ready",)]
    wait_for(lambda: len(deployment.query(BOUND)) == 40)
