import threading

from scheduler_core.engine.ports import Result
from tests.builders import pod
from tests.live.source.harness import as_pod
from tests.support.processes import PATIENCE, wait_for
from tests.support.proxy import BIND, LEASE

QUICK = {"lease_duration": "3s", "renew_deadline": "2s", "retry_period": "300ms"}
ENDLESS = {"lease_duration": "1h", "renew_deadline": "30m"}


def test_a_stop_finishes_binds_and_hands_over_without_waiting(control_plane, proxy, start_source):
    leader = start_source(**ENDLESS).wait_to_lead()
    standby = start_source(**ENDLESS)
    wait_for(lambda: standby.status.synced and standby.status.leader == leader.source.identity)
    assert not standby.cache.terms

    reply = leader.start_write("bind", as_pod(control_plane.create(pod("web"))), "a")
    leader.stop()
    assert reply.result().result is Result.DONE
    assert standby.wait_to_lead().cache.terms[0]["web"].spec.node_name == "a"
    assert control_plane.lease_holder() == standby.source.identity


def test_a_standby_says_once_whom_it_waits_for(control_plane, proxy, start_source, caplog):
    caplog.set_level("INFO", "scheduler_core.sources.kube.lease")
    leader = start_source(control_plane.kubeconfig, **ENDLESS).wait_to_lead()
    standby = start_source(**ENDLESS, retry_period="300ms")
    wait_for(lambda: proxy.count(LEASE) >= 4)
    said = f"{leader.source.identity} holds the Lease kube-system/berth, so {standby.source.identity} stands by."
    assert [message for message in caplog.messages if "holds the Lease" in message] == [said]


def test_a_leader_that_cannot_renew_stops_before_another_starts(control_plane, proxy, start_source):
    leader = start_source(**QUICK).wait_to_lead()
    standby = start_source(control_plane.kubeconfig, **QUICK)
    overlap = []
    lead = standby.cache.lead
    standby.cache.lead = lambda: (overlap.append(leader.cache.leading), lead())
    silence = proxy.inject(LEASE, hold=True)
    standby.wait_to_lead()
    assert overlap == [False]

    silence.end()
    standby.stop()
    leader.wait_to_lead()


def test_a_leader_that_wakes_up_past_its_lease_sends_no_bind(control_plane, proxy, start_source):
    web = as_pod(control_plane.create(pod("web")))
    leader = start_source(**QUICK).wait_to_lead()
    leader.call((awake := threading.Event()).wait)
    reply = leader.start_write("bind", web, "a")
    standby = start_source(control_plane.kubeconfig, **QUICK).wait_to_lead()
    awake.set()
    assert reply.result(PATIENCE).result is Result.FAILED
    assert not proxy.count(BIND)
    wait_for(lambda: leader.status.leader == standby.source.identity)


def test_a_renewal_whose_answer_was_lost_does_not_end_the_term(proxy, start_source):
    leader = start_source(retry_period="200ms", **ENDLESS).wait_to_lead()
    lost = proxy.inject("PUT .*/leases", arrives=True, status=500, times=1)
    wait_for(lambda: lost.hits)
    renewals = proxy.count("PUT .*/leases")
    wait_for(lambda: proxy.count("PUT .*/leases") > renewals + 3)
    assert len(leader.cache.terms) == 1
    assert leader.cache.leading


def test_a_stop_with_a_bind_still_open_keeps_the_lease(control_plane, proxy, leader):
    stuck = proxy.inject(BIND, hold=True)
    leader.start_write("bind", as_pod(control_plane.create(pod("web"))), "a")
    wait_for(lambda: stuck.hits)
    leader.stop()
    assert control_plane.lease_holder() == leader.source.identity
