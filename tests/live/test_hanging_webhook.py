"""Writes that hang on one namespace's admission webhook hold up no other namespace's."""

import contextlib
from collections import Counter

import pytest

from scheduler_core.engine.ports import Event, Result, StatusUpdate
from scheduler_core.sources.kube import clients
from tests.builders import manifest, node, pod
from tests.live.scenarios import lands
from tests.live.source.harness import RunningSource, as_pod
from tests.support.api_client import Refused
from tests.support.processes import wait_for
from tests.support.webhook import HangingWebhook

SLOW = "behind-a-webhook"
FULL = StatusUpdate("Unschedulable", "Full.")


@pytest.fixture
def slow_pods(control_plane):
    def create(count):
        pods = (pod(f"slow-{index}", requests={}, meta={"namespace": SLOW}) for index in range(count))
        return list(map(as_pod, control_plane.create_all(pods)))

    with contextlib.suppress(Refused):  # A namespace outlasts a test.
        control_plane.create(manifest("Namespace", SLOW))
    yield create
    control_plane.request("DELETE", f"/apis/events.k8s.io/v1/namespaces/{SLOW}/events")


@pytest.fixture
def leader(control_plane, monkeypatch):
    monkeypatch.setattr(clients, "SERVER_TIMEOUT_SECONDS", 60)  # So that no write gets out of the way by failing.
    source = RunningSource(control_plane.kubeconfig)
    yield source.wait_to_lead()
    source.stop()


def test_a_pod_is_bound_while_many_binds_hang(control_plane, start_berth, slow_pods):
    control_plane.create(node("a", allocatable={"pods": "1000"}))
    slow_pods(450)  # More than the queue of binds takes.
    with HangingWebhook(control_plane, [SLOW], ["pods/binding"]) as webhook:
        berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}", wait=False)
        wait_for(lambda: len(webhook.hanging) >= 32)
        control_plane.create(pod("web"))
        assert lands(control_plane, pod("web")) == "a"
        assert set(Counter(webhook.hanging).values()) == {1}, "A bind that hung had to time out first"
        assert len(webhook.hanging) == 32
        webhook.released.set()
        wait_for(lambda: all(each["spec"].get("nodeName") for each in control_plane.pods()), every=0.5)
    berth.stop()


def test_statuses_evictions_and_events_pass_those_that_hang(control_plane, leader, slow_pods):
    web, victim = map(as_pod, control_plane.create_all([pod("web"), pod("victim", on="a")]))
    pods, emit = slow_pods(40), leader.source.api.emit
    with HangingWebhook(control_plane, [SLOW], ["pods/status", "events"]) as webhook:
        hanging = []
        for each in pods:
            hanging += [leader.start_write("write_status", each, FULL, urgent) for urgent in (True, False)]
            hanging.append(leader.start_write("evict", each, web))
            leader.call(emit, Event(each, "FailedScheduling", "slow", "berth"))
        wait_for(lambda: len(webhook.hanging) >= 8 + 4 + 4 + 16)

        for urgent in (True, False):
            assert leader.write("write_status", web, FULL, urgent).result is Result.DONE
        assert leader.write("evict", victim, web).result is Result.DONE
        leader.call(emit, Event(web, "Scheduled", "placed", "berth"))
        wait_for(lambda: control_plane.events("Scheduled"))
        assert not any(reply.done() for reply in hanging)
    leader.stop()


def test_a_webhook_that_times_out_leaves_no_doubt(control_plane, leader, slow_pods):
    (slow,) = slow_pods(1)
    with HangingWebhook(control_plane, [SLOW], ["pods/binding"], timeout=1) as webhook:
        reply = leader.write("bind", slow, "a")
        assert (reply.result, len(webhook.hanging)) == (Result.FAILED, 1)
        assert "failed calling webhook" in reply.error
