"""What a stop finishes, and what outlasts a restart."""

import signal

import pytest

from tests.builders import node, pod
from tests.commands import children_of, has_ended, query
from tests.live.scenarios import lands
from tests.support.processes import PATIENCE, wait_for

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


def test_a_second_signal_cuts_the_stop_short_but_the_decisions_came_first(control_plane, with_slow_events):
    berth = with_slow_events(pods=300)
    children = children_of(berth)
    berth.popen.terminate()
    berth.wait_until(lambda: WAITING in berth.output and query(berth, "SELECT 1 FROM scheduler_core_worker WHERE stopped"))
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
