"""A forecast from kubectl's dump, held against what the real controllers and kube-scheduler then do."""

import json
from collections import Counter

import pytest

from scheduler_core.advice.what_if.forecasting import simulate
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.files.dump import parse_dump
from scheduler_core.objects.kinds import KINDS
from tests.advising import DEFAULT, NOW, dump_of, quota, workload
from tests.builders import container, node
from tests.commands import run_berth
from tests.support.processes import wait_for

CLAIMS = [
    {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}},
    }
]


def web(kind, replicas=None, cpu="1", mode="old", **spec):
    """With fields that the API server rewrites or fills in, which must not look like a change."""
    main = container(
        {"cpu": cpu, "memory": "0.5Gi"}, env=[{"name": "MODE", "value": mode}], ports=[{"containerPort": 80}]
    )
    return workload(
        kind, "web", replicas, pod_spec={"schedulerName": "default-scheduler", "containers": [main]}, **spec
    )


CASES = {
    "unchanged": ([web("Deployment", 2)], web("Deployment", 2), []),
    "only-env": ([web("Deployment", 2, "3")], web("Deployment", 2, "3", "new"), ["stalled", "pending"]),
    "quota": ([quota(pods=3), web("Deployment", 1)], web("Deployment", 5), ["not-created"]),
    "ordered": ([web("StatefulSet", 2, "3")], web("StatefulSet", 5, "3"), ["stalled", "pending"]),
    "daemons": ([web("DaemonSet")], web("DaemonSet", cpu="5"), ["stalled", "pending"]),
    "immutable": ([web("StatefulSet", 1)], web("StatefulSet", 2, volumeClaimTemplates=CLAIMS), ["not-created"]),
}


@pytest.mark.parametrize("case", CASES)
def test_an_apply_ends_as_foretold(full_cluster, case):
    objects, change, troubles = CASES[case]
    for manifest in (node("a"), node("b"), *objects):
        full_cluster.create(manifest)
    wait_for(full_cluster.pods)
    full_cluster.wait_until_quiet()
    plurals = {name.partition(".")[0] for name in full_cluster.sh("kubectl api-resources -o name").stdout.split()}
    served = ",".join(kind.plural for kind in KINDS if kind.plural in plurals)
    dumped = full_cluster.sh(f"kubectl get {served} --all-namespaces -o json").stdout
    cluster = parse_dump([(dumped.encode(), "dump.json")])
    before = {pod.uid for pod in cluster.pods}

    told = simulate(cluster, DEFAULT, Scenario(), NOW, dump_of([change]))
    (full_cluster.folder / "change.json").write_text(json.dumps(change))
    full_cluster.sh("kubectl apply -f change.json")

    def ended_as_told():
        full_cluster.wait_until_quiet()
        new = [pod for pod in full_cluster.pods() if pod["metadata"]["uid"] not in before]
        placed = Counter("nodeName" in pod["spec"] for pod in new)
        return (placed[True], placed[False]) == (len(told.placed), len(told.pending))

    wait_for(ended_as_told)
    assert [trouble for trouble in told.adds if trouble != "incomplete"] == troubles


@pytest.mark.parametrize(("mode", "restarted"), [("old", 0), ("new", 1)])
def test_a_change_to_env_alone_is_seen_in_a_live_cluster(full_cluster, tmp_path, mode, restarted):
    full_cluster.create_all([node("a"), web("Deployment", 1)])
    wait_for(lambda: any(pod["status"]["phase"] == "Running" for pod in full_cluster.pods()))
    (change := tmp_path / "change.json").write_text(json.dumps(web("Deployment", 1, mode=mode)))

    done = run_berth(
        "simulate", f"--kubeconfig={full_cluster.kubeconfig}", f"--apply={change}", "--fail-on=any", "-ojson"
    )

    assert (done.returncode, len(json.loads(done.stdout)["placed"])) == (0, restarted)
