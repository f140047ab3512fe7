"""Berth beside the real kube-scheduler, which gives freed room to the victim's replacement."""

import json

import pytest

from tests.advising import workload
from tests.builders import manifest, node, pod, policy
from tests.judging import configured
from tests.support.processes import wait_for


@pytest.fixture
def contest(full_cluster, start_berth, tmp_path):
    """kube-scheduler's Deployment fills the only node, and an urgent pod of Berth's wants the room."""

    def start(profile):
        theirs = workload("Deployment", "web", 1, "3", pod_spec={"schedulerName": "default-scheduler"})
        full_cluster.create_all([manifest("PriorityClass", "urgent", value=1000), node("only"), theirs])
        wait_for(lambda: '"nodeName"' in json.dumps(full_cluster.request("GET", "/api/v1/pods")))
        (file := tmp_path / "policy.json").write_text(json.dumps(policy(profile)))
        start_berth("--kubeconfig", full_cluster.kubeconfig, "--policy", file)
        return full_cluster.create(pod("trial", requests={"cpu": "3"}, priorityClassName="urgent"))

    return start


def message_of(cluster, waiting):
    return (cluster.condition(waiting, "PodScheduled") or {}).get("message", "")


def evictions(cluster):
    return [call for call in cluster.calls("delete", "pods") if call.user == "berth"]


def test_by_default_berth_evicts_nothing_and_names_the_other_scheduler(full_cluster, contest):
    waiting = contest({})
    wait_for(lambda: "Evicting pods of default-scheduler would make room" in message_of(full_cluster, waiting))
    assert evictions(full_cluster) == []


def test_if_allowed_it_evicts_once(full_cluster, contest):
    waiting = contest(configured(DefaultPreemption={"ownPodsOnly": False}))
    # Either scheduler may be the first to see the room.
    wait_for(
        lambda: full_cluster.get(waiting)["spec"].get("nodeName") or "on hold" in message_of(full_cluster, waiting)
    )
    full_cluster.wait_until_quiet()
    assert len(evictions(full_cluster)) == 1
