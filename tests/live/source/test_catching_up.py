"""A new leader must know all that its predecessor wrote, and should not read a long list to be sure of it."""

import pytest

from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube import drift, listing
from tests.builders import node, pod
from tests.storage_builders import claim, volume
from tests.support.control_plane import ControlPlane
from tests.support.processes import wait_for
from tests.support.proxy import POD_WATCH, WATCH

PODS = 40
LATER_PAGE = r"GET /api/v1/pods\?.*continue="


@pytest.fixture(scope="module")
def shared_control_plane(tmp_path_factory):
    # The API server asks a newer etcd for its progress at each consistent read. The tests' etcd must tell it unasked.
    flags = {"experimental-watch-progress-notify-interval": "200ms"}
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), flags) as plane:
        yield plane


@pytest.fixture
def standby(control_plane, start_source):
    control_plane.create_all(pod(f"old-{index}") for index in range(PODS))
    leader = start_source(control_plane.kubeconfig).wait_to_lead()
    source = start_source()
    wait_for(lambda: source.status.synced)
    source.predecessor = leader
    return source


@pytest.fixture
def take_over(standby, monkeypatch):
    """Returns the pods that the standby knew as it began to lead. Each is a page of the list."""

    def run():
        monkeypatch.setattr(listing, "PAGE_SIZE", 1)
        standby.predecessor.stop()
        return standby.wait_to_lead().cache.terms[0]

    return run


def test_a_quiet_watch_that_is_current_ends_the_list_early(control_plane, proxy, standby, take_over):
    control_plane.create(node("a"))  # The server's version moves on, and no pod event tells of it.
    proxy.inject(LATER_PAGE, delay=0.5)
    assert len(take_over()) == PODS
    assert proxy.count(LATER_PAGE) < PODS / 2

    control_plane.create(pod("afterwards"))
    wait_for(lambda: "afterwards" in standby.cache.names())


def test_a_stuck_connection_is_replaced_and_its_changes_come_first(control_plane, proxy, take_over):
    stuck = proxy.inject(POD_WATCH, hold=True, times=1)
    control_plane.bind(pod("old-0"), "a")
    wait_for(lambda: stuck.hits)
    proxy.inject(LATER_PAGE, delay=0.5)
    assert take_over()["old-0"].spec.node_name == "a"
    assert proxy.count(LATER_PAGE) < PODS / 2


def test_watches_that_lag_leave_it_to_the_whole_list(control_plane, proxy, standby, take_over):
    lag = proxy.inject(WATCH, hold=True)
    control_plane.create_all([pod("unseen", on="a"), volume("disk"), claim("data")])
    control_plane.bind(pod("old-9"), "a")
    control_plane.delete(pod("old-0"))
    proxy.inject(LATER_PAGE, delay=0.1)

    known = take_over()
    assert {name for name, each in known.items() if each.spec.node_name} == {"unseen", "old-9"}
    assert "old-0" not in known
    assert standby.cache.names("PersistentVolume") == {"disk"}
    assert standby.cache.names("PersistentVolumeClaim") == {"data"}
    assert proxy.count(r"GET /api/v1/nodes\?limit") == 1

    lag.end()
    control_plane.create(pod("afterwards"))
    wait_for(lambda: "afterwards" in standby.cache.names())


def test_a_bind_that_the_watch_lost_is_found_after_a_short_catch_up(
    control_plane, proxy, standby, take_over, monkeypatch
):
    monkeypatch.setattr(drift, "SETTLE_SECONDS", 0.1)
    proxy.inject(POD_WATCH, drop="old-39")
    proxy.inject(LATER_PAGE, delay=0.5)
    control_plane.bind(pod("old-39"), "a")
    control_plane.create(pod("later"))
    wait_for(lambda: "later" in standby.cache.names())
    assert not take_over()["old-39"].spec.node_name
    wait_for(lambda: standby.status.drift)
    wait_for(lambda: standby.cache.objects["Pod"]["old-39"].spec.node_name == "a")


def test_a_list_that_fails_is_made_again(control_plane, proxy, take_over):
    proxy.inject(POD_WATCH, hold=True)
    control_plane.create(pod("unseen", on="a"))
    expired = proxy.inject(LATER_PAGE, status=410, times=1)
    assert "unseen" in take_over()
    assert expired.hits


@pytest.mark.parametrize("version", ["9" * 12, "opaque"], ids=["from before a restore of etcd", "not a number"])
def test_a_version_that_proves_nothing_is_not_believed(control_plane, proxy, standby, take_over, version):
    proxy.inject(POD_WATCH, hold=True)
    control_plane.create(pod("unseen", on="a"))
    standby.source._watchers[Pod].version = version
    assert "unseen" in take_over()


def test_pods_are_listed_while_the_lease_cannot_be_read(proxy, start_source):
    proxy.inject("GET .*/leases/", status=429, retry_after=60)
    source = start_source()
    wait_for(lambda: source.status.synced, 30)
    assert not source.cache.leading


def test_a_source_that_leads_from_its_start_lists_pods_once_and_after_it_took_the_lease(
    proxy, start_source, monkeypatch
):
    monkeypatch.setattr("scheduler_core.sources.kube.source.FIRST_LEASE_SECONDS", 60)
    start_source().wait_to_lead()
    lines = [line.split("?")[0] for line in proxy.requests if "watch=" not in line]
    assert lines.count("GET /api/v1/pods") == 1
    assert any(line.startswith(("POST", "PUT")) for line in lines[: lines.index("GET /api/v1/pods")])
