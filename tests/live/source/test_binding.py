import time

import pytest

from scheduler_core.engine.ports import Reply, Result
from scheduler_core.sources.kube import clients, pod_writes
from tests.builders import pod
from tests.live.source.harness import as_pod
from tests.support.processes import PATIENCE, wait_for
from tests.support.proxy import BIND, LEASE


@pytest.fixture
def web(control_plane):
    return as_pod(control_plane.create(pod("web")))


def test_a_bind_is_one_request(control_plane, proxy, leader, web):
    assert leader.write("bind", web, "a").result is Result.DONE
    assert control_plane.node_of(pod("web")) == "a"
    assert proxy.count(".*/pods/web") == 1


def test_a_pod_that_changed_meanwhile_is_still_bound(control_plane, leader, web):
    control_plane.patch(pod("web"), {"metadata": {"annotations": {"seen": "yes"}}})
    assert leader.write("bind", web, "a").result is Result.DONE
    assert control_plane.node_of(pod("web")) == "a"


def test_a_deleted_pod_is_obsolete(control_plane, leader, web):
    control_plane.delete(pod("web"))
    assert leader.write("bind", web, "a").result is Result.OBSOLETE


def test_a_new_pod_of_the_same_name_is_left_alone(control_plane, leader, web):
    control_plane.delete(pod("web"))
    control_plane.create(pod("web"))
    assert leader.write("bind", web, "a").result is Result.OBSOLETE
    assert control_plane.node_of(pod("web")) is None


def test_a_pod_that_another_has_bound_is_obsolete(control_plane, leader, web):
    control_plane.bind(pod("web"), "b")
    assert leader.write("bind", web, "a").result is Result.OBSOLETE


@pytest.mark.parametrize(
    "fault",
    [{"arrives": True}, {"arrives": True, "status": 500}, {}, {"status": 504}, {"status": 429, "retry_after": 1}],
    ids=["answer lost", "500 after writing", "request lost", "504", "429"],
)
def test_a_bind_gets_through_a_passing_fault(control_plane, proxy, leader, web, fault):
    proxy.inject(BIND, times=1, **fault)
    proxy.inject("GET .*/pods/web", times=2, status=503)
    assert leader.write("bind", web, "a").result is Result.DONE
    assert control_plane.node_of(pod("web")) == "a"


def test_a_bind_that_hangs_is_sent_again(control_plane, proxy, start_source, web, monkeypatch):
    monkeypatch.setattr(clients, "SERVER_TIMEOUT_SECONDS", 2)
    proxy.inject(BIND, hold=True, times=1)
    assert start_source().wait_to_lead().write("bind", web, "a").result is Result.DONE
    assert control_plane.node_of(pod("web")) == "a"


@pytest.mark.parametrize("status", [408, 500, 502, 503])
def test_a_bind_that_was_given_up_on_may_still_land(control_plane, proxy, leader, web, status, monkeypatch):
    monkeypatch.setattr(clients, "SERVER_TIMEOUT_SECONDS", 3)
    gateway = proxy.inject(BIND, status=status)
    reply = leader.start_write("bind", web, "a")
    wait_for(lambda: gateway.hits == proxy.count("GET .*/pods/web") == pod_writes.ATTEMPTS)
    time.sleep(0.5)  # For the last read to be answered.
    control_plane.bind(pod("web"), "a")
    assert reply.result(PATIENCE).result is Result.DONE


def test_a_bind_that_is_never_answered_fails_in_the_end(proxy, leader, web, monkeypatch):
    monkeypatch.setattr(clients, "SERVER_TIMEOUT_SECONDS", 1)
    proxy.inject(BIND, status=502)
    assert leader.write("bind", web, "a") == Reply(Result.FAILED, "injected 502")


@pytest.mark.parametrize("status", [400, 403, 409])
def test_a_denied_bind_fails_with_the_reason(proxy, leader, web, status):
    denial = proxy.inject(BIND, status=status)
    assert leader.write("bind", web, "a") == Reply(Result.FAILED, f"injected {status}")
    assert denial.hits == 1


def test_the_server_gives_up_a_bind_before_another_worker_can_lead(proxy, leader, web):
    def timeouts():
        return [int(line.rpartition("=")[2].removesuffix("ms")) for line in proxy.requests if "/binding" in line]

    busy = proxy.inject(BIND, status=429, retry_after=1)
    proxy.inject(LEASE, status=500)
    reply = leader.start_write("bind", web, "a")
    wait_for(lambda: busy.hits and timeouts()[-1] < 11_000)  # The Lease of 15 s was renewed over 4 s ago.
    assert max(timeouts()) <= clients.SERVER_TIMEOUT_SECONDS * 1000
    busy.end()
    reply.result(PATIENCE)


def test_the_queue_of_binds_is_bounded_and_the_rate_limited(control_plane, proxy, start_source):
    pods = [as_pod(each) for each in control_plane.create_all(pod(f"web-{index}") for index in range(3))]
    leader = start_source(qps=0.001, burst=2).wait_to_lead()
    replies = [leader.start_write("bind", each, "a") for each in pods]
    assert [reply.result(PATIENCE).result for reply in replies[:2]] == [Result.DONE] * 2
    wait_for(lambda: not leader.source.api.can_bind)
    leader.stop()
    assert replies[2].result().result is Result.FAILED
    assert proxy.count(BIND) == 2
