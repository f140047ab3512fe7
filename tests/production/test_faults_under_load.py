"""A worker or the broker fails while more pods arrive than fit."""

from tests.production.workload import BOUND, MIRROR, leader, placements
from tests.support.processes import wait_for
from tests.support.proxy import BIND, POD_WATCH

QPS = 20


def bound(plane):
    return [(name, on) for name, on in placements(plane) if on]


def test_a_stopped_leader_hands_over_to_a_standby_whose_watch_lags(deployment, control_plane, proxy, load):
    endless = {"leaseDuration": "1h", "renewDeadline": "30m"}  # So that only a release lets the standby in.
    first = leader(deployment, f"--policy={deployment.policy_file(leaderElection=endless)}")
    deployment.kubeconfig = proxy.kubeconfig
    standby = deployment.worker()
    standby.wait_until(lambda: standby.status("/readyz") == 200)
    lag = proxy.inject(POD_WATCH, hold=True)
    load.start()

    assert first.stop() == 0
    standby.wait_until(lambda: proxy.count(BIND))  # Of pods that its watch has never shown it.
    lag.end()
    load.settle()
    wait_for(lambda: sorted(deployment.query(BOUND)) == bound(control_plane))
    wait_for(lambda: sorted(deployment.query(MIRROR)) == placements(control_plane))


def test_a_leader_killed_in_a_burst_loses_no_more_than_a_seconds_binds(deployment, control_plane, load):
    quick = {"leaseDuration": "5s", "renewDeadline": "4s", "retryPeriod": "500ms"}
    slow = deployment.policy_file(leaderElection=quick, clientConnection={"qps": QPS, "burst": 1})
    first = leader(deployment, f"--policy={slow}")
    load.start()
    load.wait_for_binds(4 * QPS)

    first.kill()
    leader(deployment, f"--policy={deployment.policy_file(leaderElection=quick)}")
    load.settle()
    wait_for(lambda: sorted(deployment.query(MIRROR)) == placements(control_plane))
    wait_for(lambda: len(set(bound(control_plane)) - set(deployment.query(BOUND))) <= QPS)
    assert set(deployment.query(BOUND)) <= set(bound(control_plane))


def test_without_the_broker_every_pod_is_placed_or_refused_and_recorded(deployment, control_plane, load):
    worker = leader(deployment)
    load.start()
    deployment.valkey.stop()
    wait_for(lambda: not worker.metric("berth_broker_reachable"))

    load.settle()
    wait_for(lambda: sorted(deployment.query(BOUND)) == bound(control_plane))
    wait_for(lambda: sorted(deployment.query(MIRROR)) == placements(control_plane))
