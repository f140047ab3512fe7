"""What advice reads from a real API server: an autoscaler's events, and the cluster for a forecast."""

import json

import pytest

from scheduler_core.errors import BadInput
from scheduler_core.sources.kube.object_events import read_autoscaler_events
from scheduler_core.sources.kube.target import Target
from tests.advising import event
from tests.builders import decode, node, owned_by, pod
from tests.commands import run_berth
from tests.live.roles import kubeconfig_allowed_to, reading


def admitted_node(control_plane, manifest):
    """With no node controller here, the taint that admission gives a new node would stay."""
    control_plane.create(manifest)
    return control_plane.patch(manifest, {"spec": {"taints": manifest["spec"].get("taints")}})


def test_an_autoscalers_events_are_read_for_the_one_pod_where_the_role_allows(control_plane):
    subject = control_plane.create(pod("big", requests={"cpu": "9"}))
    control_plane.create_all([event("big", "TriggeredScaleUp", "pool 1->2"), event("other", "Nominated", "not its")])
    without_events = kubeconfig_allowed_to(control_plane, "no-events", reading("pods", "nodes"))

    explained = run_berth("explain", f"--kubeconfig={control_plane.kubeconfig}")

    assert "Its autoscaler said (TriggeredScaleUp): pool 1->2" in explained.stdout
    with pytest.raises(BadInput, match="events is forbidden"):
        read_autoscaler_events(Target(without_events), decode(subject))


def test_simulate_reads_a_cluster_and_writes_nothing(control_plane):
    for name in "ab":
        admitted_node(control_plane, node(name))
    control_plane.create(pod("web-1", meta=owned_by("ReplicaSet", "web"), on="a"))

    done = run_berth("simulate", f"--kubeconfig={control_plane.kubeconfig}", "--drain=a", "--output=json")

    assert [(fate["from_node"], fate["node"]) for fate in json.loads(done.stdout)["placed"]] == [("a", "b")]
    assert {call.verb for call in control_plane.calls()} == {"list"}
