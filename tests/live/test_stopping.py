"""What a stop finishes, and what outlasts a restart."""

import signal
import time

import pytest

from scheduler_core.sources.kube.api import OPEN_BINDS
from tests.builders import manifest, node, pod
from tests.commands import children_of, has_ended, query, run_berth
from tests.gang_builders import gang, gpu_nodes
from tests.live.scenarios import lands
from tests.support.processes import PATIENCE, wait_for
from tests.support.proxy import BIND

EVENT = "POST .*/events"
WAITING = "Waiting for the worker"


@pytest.fixture
def with_slow_events(control_plane, proxy, start_berth):
    """Returns a Berth that has bound so many pods, and whose events go out at 16 a second."""

    def start(pods):
        control_plane.create(node("a", allocatable={"pods": "1000"}))
        control_plane.create_all(pod(f"web-{index}", requests={}) for index in range(pods))
        held = proxy.inject(EVENT, hold=True)
        proxy.inject(EVENT, delay=1)
        berth = start_berth(f"--kubeconfig={proxy.kubeconfig}")
        wait_for(lambda: all(each["spec"].get("nodeName") for each in control_plane.pods()), every=0.3)
        held.end()
        return berth

    return start


def test_a_stop_waits_for_every_decision_and_event_and_says_so(control_plane, with_slow_events):
    berth = with_slow_events(pods=110)
    berth.signal_all(signal.SIGTERM)
    berth.popen.terminate()  # As `uv run` passes the signal on.
    assert berth.popen.wait(PATIENCE) == 0
    assert WAITING in berth.output
    assert len(control_plane.events("Scheduled")) == 110
    assert query(berth, "SELECT count(*) FROM scheduler_core_decisionrecord WHERE outcome = 'bound'") == [(110,)]


def test_a_stop_finishes_a_gang_with_more_members_than_binds_may_be_open(control_plane, proxy, start_berth):
    berth = start_berth(f"--kubeconfig={proxy.kubeconfig}")
    held = proxy.inject(BIND, hold=True)
    control_plane.create_all([*gpu_nodes(1, gpus=1000), *gang("job", OPEN_BINDS + 1, 1)])
    wait_for(lambda: held.hits)
    berth.popen.terminate()
    time.sleep(0.4)  # Were the binds to end before the stop begins, the test would pass and prove nothing.
    held.end()
    assert berth.popen.wait(PATIENCE) == 0
    assert all(each["spec"].get("nodeName") for each in control_plane.pods())


def test_a_second_signal_cuts_the_stop_short_but_the_decisions_came_first(control_plane, with_slow_events):
    berth = with_slow_events(pods=300)
    children = children_of(berth)
    berth.popen.terminate()
    berth.wait_until(
        lambda: WAITING in berth.output and query(berth, "SELECT 1 FROM scheduler_core_worker WHERE stopped")
    )
    assert not control_plane.lease_holder()

    berth.signal_all(signal.SIGINT)
    berth.popen.wait(PATIENCE)
    assert "Stopping at once" in berth.output
    assert all(map(has_ended, children.values()))
    assert len(control_plane.events("Scheduled")) < 300
    assert query(berth, "SELECT count(*) FROM scheduler_core_decisionrecord WHERE outcome = 'bound'") == [(300,)]


def test_a_stop_gives_up_events_that_the_server_does_not_take(control_plane, proxy, start_berth):
    control_plane.create_all([node("a"), pod("web")])
    proxy.inject(EVENT, hold=True)
    berth = start_berth(f"--kubeconfig={proxy.kubeconfig}")
    wait_for(lambda: proxy.count(EVENT))
    assert berth.stop() == 0
    assert "1 events are not sent" in berth.output


def set_pause(berth, pause):
    script = (
        "from django.db.transaction import atomic; from scheduler_core.models.policy import Pause, set_pause; "
        f"atomic(set_pause)(Pause({pause!r}), 'admin')"
    )
    done = run_berth("shell", "--no-imports", "--command", script, env={"BERTH_DATA_DIR": str(berth.data_dir)})
    assert done.returncode == 0, done.stderr


def test_a_pause_outlasts_a_restart(control_plane, start_berth, tmp_path):
    def restart(berth):
        assert berth.stop() == 0
        return start_berth(f"--kubeconfig={control_plane.kubeconfig}", folder=tmp_path)

    def has_queued(berth, name):
        return query(berth, f"SELECT 1 FROM scheduler_core_podrecord WHERE name = '{name}'")

    control_plane.create(manifest("PriorityClass", "high", value=9))
    control_plane.create_all([node("a"), victim := pod("victim", on="a", requests={"cpu": "3"})])
    berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}", folder=tmp_path)
    set_pause(berth, "binding")
    berth.wait_until(lambda: "Paused: binding" in berth.output)
    control_plane.create_all([pod("small"), urgent := pod("urgent", requests={"cpu": "3"}, priorityClassName="high")])

    berth = restart(berth)
    control_plane.create(pod("later"))
    berth.wait_until(lambda: has_queued(berth, "later"))  # Only a leader records, so it has had the others to try.
    assert not [call for call in control_plane.calls() if call.resource.startswith("pods/") or call.verb == "delete"]

    set_pause(berth, "preemption")
    berth = restart(berth)
    assert lands(control_plane, pod("small")) == "a"
    wait_for(lambda: control_plane.refusal_of(urgent))
    control_plane.create(pod("last"))
    assert lands(control_plane, pod("last")) == "a"
    assert not control_plane.calls("delete")

    set_pause(berth, "")
    wait_for(lambda: control_plane.get(victim)["metadata"].get("deletionTimestamp"))
