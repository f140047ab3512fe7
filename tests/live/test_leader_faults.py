"""Two whole Berths share a Lease, and the leader fails under load."""

import signal

from tests.builders import node, policy
from tests.commands import query
from tests.live.load import job
from tests.live.scenarios import lands
from tests.support.processes import wait_for
from tests.support.proxy import BIND, POD_WATCH

SHORT_LEASE = policy(leaderElection={"leaseDuration": "5s", "renewDeadline": "4s", "retryPeriod": "500ms"})


def leads(berth):
    return query(berth, "SELECT leading FROM scheduler_core_worker") == [(True,)]


def test_a_standby_whose_watch_lags_takes_over_from_a_killed_leader(control_plane, proxy, start_berth, load):
    leader = start_berth(f"--kubeconfig={control_plane.kubeconfig}", policy=SHORT_LEASE)
    wait_for(lambda: leads(leader))
    standby = start_berth(f"--kubeconfig={proxy.kubeconfig}", policy=SHORT_LEASE)
    wait_for(lambda: proxy.count(POD_WATCH))
    lag = proxy.inject(POD_WATCH, hold=True)
    load.start()

    leader.kill()
    wait_for(lambda: proxy.count(BIND))  # Of pods that its watch has never shown it.
    lag.end()
    load.settle()
    load.assert_mirrored_by(standby)


def test_a_leader_paused_past_its_lease_binds_no_more_and_stands_by(control_plane, proxy, start_berth, load):
    first = start_berth(f"--kubeconfig={proxy.kubeconfig}", policy=SHORT_LEASE)
    wait_for(lambda: leads(first))
    second = start_berth(f"--kubeconfig={control_plane.kubeconfig}", policy=SHORT_LEASE)
    load.start()
    busy = proxy.inject(BIND, status=429, retry_after=1)  # So that it is paused with binds in hand.
    wait_for(lambda: busy.hits > 5)

    identity = control_plane.lease_holder()
    first.signal_all(signal.SIGSTOP)
    load.settle()
    busy.end()
    binds = proxy.count(BIND)
    first.signal_all(signal.SIGCONT)
    wait_for(lambda: not leads(first))
    load.settle()
    # One may have been between its last look at the Lease and the socket.
    assert proxy.count(BIND) <= binds + 1

    assert second.stop() == 0
    wait_for(lambda: control_plane.lease_holder() == identity)  # The same worker, not one started in its place.
    waiting = next(each for each in control_plane.pods() if not each["spec"].get("nodeName"))
    control_plane.create(node("extra", allocatable={"cpu": "64"}))
    assert lands(control_plane, job(waiting["metadata"]["name"])) == "extra"
