"""`berth explain` on a real API server, and its idea of what that server does to a manifest."""

import json

from scheduler_core.files.dump import parse_dump
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.simulation.manifests import Manifests
from tests.advising import workload
from tests.builders import GPU, decode, node, pod, pod_term
from tests.commands import run_berth
from tests.support.processes import wait_for

TERM = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"], "mismatchLabelKeys": ["tier"]}
SPECS = [
    {"containers": [{"name": "a", "image": "a", "resources": {"limits": {"cpu": 0.5, "memory": "1Gi", GPU: 1}}}]},
    {"requests": {"cpu": 1}, "resources": {"limits": {"cpu": 4, "memory": "1Gi"}}},
    {"requests": {}, "resources": {"requests": {"cpu": 2}}},
    {"hostNetwork": True, "containers": [{"name": "a", "image": "a", "ports": [{"containerPort": 53}]}]},
    {"priorityClassName": "system-node-critical"},
    {"tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]},
    {"affinity": {"podAntiAffinity": {REQUIRED: [TERM]}}},
]


def test_a_manifest_is_read_as_the_api_server_stores_it(control_plane):
    def essence(found):
        return found.requests, found.priority, found.shape.host_ports, found.spec.tolerations, found.spec.affinity

    for index, spec in enumerate(SPECS):
        manifest = pod(f"p{index}", {"app": "web", "tier": "1"}, **spec)
        [read] = Manifests(parse_dump([(json.dumps(manifest).encode(), "manifest")]).objects, (), 0).pods
        assert essence(read) == essence(decode(control_plane.create(manifest))), spec


def test_it_judges_a_cluster_and_a_manifest_beside_it_and_writes_nothing(control_plane):
    control_plane.create_all([node("a"), pod("old", on="a", requests={"cpu": 3}), pod("waits", requests={"cpu": 2})])
    new = json.dumps(pod("new", requests={"cpu": 1}))
    done = run_berth("explain", "-", f"--kubeconfig={control_plane.kubeconfig}", "--output=json", input=new)
    assert (done.returncode, done.stderr) == (0, "")
    assert {found["name"]: found["message"] for found in json.loads(done.stdout)["pods"]} == {
        "new": "1/1 nodes are available.",
        "waits": "0/1 nodes are available: 1 Insufficient cpu.",
    }
    assert {call.verb for call in control_plane.calls()} == {"list"}


def test_it_says_why_real_controllers_are_short_of_pods(full_cluster):
    stock = {"schedulerName": "default-scheduler"}
    apart = stock | {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "edge"})]}}}
    full_cluster.create_all([node("a"), workload("Deployment", "edge", 1, pod_spec=apart)])
    wait_for(lambda: any(one["status"]["phase"] == "Running" for one in full_cluster.pods()))
    assert full_cluster.sh("kubectl rollout restart deployment edge").returncode == 0
    for kind in ("Deployment", "StatefulSet", "DaemonSet", "Job"):
        full_cluster.create(workload(kind, kind.lower(), pod_spec=stock | {"priorityClassName": "absent"}))
    full_cluster.wait_until_quiet()

    done = run_berth("explain", f"--kubeconfig={full_cluster.kubeconfig}", "--output=json")

    answer = json.loads(done.stdout)
    found = {one["name"]: one for one in answer["workloads"]}
    assert found.pop("edge")["rollout"]["outdated"] == 1
    assert any("waits for itself" in note for one in answer["pods"] for note in one["notes"])
    # Berth's own model of admission does not say "is forbidden", so these are the controllers' words.
    assert [name for name in sorted(found) if "is forbidden: no PriorityClass" in found[name]["refusal"]] == [
        "daemonset",
        "deployment",
        "job",
        "statefulset",
    ]
