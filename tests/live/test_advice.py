"""A fix's command under the real kubectl, and an autoscaler's events from the real API server."""

import json
import subprocess

import pytest

from scheduler_core.errors import BadInput
from scheduler_core.objects.affinity import PREFERRED, REQUIRED
from scheduler_core.objects.node import ZONE
from scheduler_core.sources.kube.pod_events import read_autoscaler_events
from scheduler_core.sources.kube.target import Target
from tests.advising import advised, deployment, event, taint
from tests.builders import GPU, container, decode, node, owned_by, pod, pod_term, spread
from tests.commands import run_berth
from tests.live.roles import kubeconfig_allowed_to, reading
from tests.support.programs import program

SECRET = [{"name": "TOKEN", "value": "kept"}]


@pytest.fixture
def shell(control_plane, tmp_path):
    path = f"{program('kubectl').parent}:/usr/bin:/bin"
    environment = {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(control_plane.kubeconfig)}
    return lambda line: subprocess.run(line, shell=True, env=environment, check=True, timeout=120)


def admitted_node(control_plane, manifest):
    """With no node controller here, the taint that admission gives a new node would stay."""
    control_plane.create(manifest)
    return control_plane.patch(manifest, {"spec": {"taints": manifest["spec"].get("taints")}})


def test_a_deployment_is_patched_in_every_way_at_once_and_keeps_all_else(control_plane, shell):
    port = [{"containerPort": 80, "hostPort": 80, "name": "http"}]
    spec = {
        "containers": [container({"cpu": "9", GPU: "4"}, env=SECRET, ports=port), container({"cpu": "100m"}, "side")],
        "nodeSelector": {"pool": "genral"},
        "affinity": {"podAffinity": {REQUIRED: [pod_term({"tier": "absent"}, matchLabelKeys=["app"])]}},
        "topologySpreadConstraints": [spread({"app": "web"}, "rack"), spread({"app": "web"}, ZONE, hard=False)],
    }
    control_plane.create(workload := deployment("web", 1, **spec))
    meta, labels = owned_by("ReplicaSet", "web-v1"), {"app": "web", "pod-template-hash": "v1"}
    subject = control_plane.create(pod("web-1", labels, meta=meta, **spec))
    cluster = [
        node("a", {"pool": "general"}, allocatable={GPU: "2"}, taints=[taint("spot")]),
        pod("x", containers=[container(ports=port)], on="a"),
    ]

    shell(next(fix for fix in advised(subject, *cluster).fixes if fix.nodes == ["a"]).command)

    template = control_plane.get(workload)["spec"]["template"]["spec"]
    main = template["containers"][0]
    assert (main["env"], main["ports"][0]["name"], len(template["containers"])) == (SECRET, "http", 2)
    assert list(template["affinity"]["podAffinity"]) == [PREFERRED]
    successor = control_plane.create(pod("web-2", labels, meta=meta, **template))
    advice = advised(successor, *cluster)
    assert (advice.fixes, advice.notes) == ([], [])


def test_a_bare_pod_is_made_anew_and_a_node_is_opened_up(control_plane, shell):
    closed = admitted_node(control_plane, node("a", taints=[taint("team", "ml")], unschedulable=True))
    subject = control_plane.create(
        pod("p", containers=[container({"cpu": "5"}, env=SECRET)], nodeSelector={"d": "ssd"})
    )
    fixes = advised(subject, closed).fixes

    shell(next(fix.command for fix in fixes if "taint node" in fix.command and "label node" in fix.command))

    made_anew = control_plane.get(subject)
    assert made_anew["spec"]["containers"][0]["env"] == SECRET
    assert advised(made_anew, control_plane.get(closed)).fixes == []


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
