"""The Helm chart, rendered by helm and applied to a real API server. No kubelet runs, so the tests start its pods."""

import contextlib
import itertools
import json
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from scheduler_core.policy.loading import read_policy
from scheduler_core.policy.schema import LeaderElection
from scheduler_core.sources.kube.permissions import needed_permissions
from tests.builders import node, pod
from tests.live import scenarios
from tests.support.api_client import Refused
from tests.support.processes import wait_for
from tests.support.programs import program

CHART = Path(__file__).parents[2] / "deploy" / "chart"
POOL = {"example.com/pool": "berth"}
SCHEDULE = {"mode": "schedule", "secretName": "berth"}


def helm(**values):
    command = [program("helm"), "template", "berth", CHART, "--namespace=berth", "--kubeconfig=/dev/null", "--values=-"]
    values = {"image": {"repository": "registry.example.com/berth"}} | values
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(**values):
    done = helm(**values)
    assert done.returncode == 0, done.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each}


def pod_specs(chart):
    return {
        name: each["spec"]["template"]["spec"] for (kind, name), each in chart.items() if kind in ("Deployment", "Job")
    }


def install(plane, chart, folder):
    """Returns the service account's kubeconfig, and the policy file as it would be mounted."""
    restricted = {"name": "berth", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    with contextlib.suppress(Refused):  # It outlives a test.
        plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted})
    plane.create_all(chart.values())
    for name, spec in pod_specs(chart).items():
        path = "/api/v1/namespaces/berth/pods?dryRun=All&fieldValidation=Strict"
        plane.request("POST", path, {"metadata": {"name": name}, "spec": spec})
    (folder / "policy.yaml").write_text(chart["ConfigMap", "berth"]["data"]["policy.yaml"])
    user = {"token": plane.token_of(chart["ServiceAccount", "berth"])}
    return plane.write_kubeconfig(folder / "kubeconfig", user=user), folder / "policy.yaml"


def arguments(chart, name):
    return pod_specs(chart)[name]["containers"][0]["args"]


@pytest.mark.parametrize("values", [{}, SCHEDULE], ids=["observe", "schedule"])
def test_the_roles_grant_what_is_needed_and_no_more(values):
    granted = {
        (*combination, role["metadata"].get("namespace", ""))
        for role in render(**values).values()
        for rule in role.get("rules", ())
        for combination in itertools.product(
            rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
        )
    }
    needed = needed_permissions(LeaderElection(), observe=not values)
    assert granted == {(each.verb, each.group, each.resource, each.name, each.namespace) for each in needed}


def test_the_defaults_are_those_of_this_release():
    chart = render(env={"BERTH_RETENTION_DECISIONS": 2_000_000})
    assert yaml.safe_load(chart["ConfigMap", "berth"]["data"]["policy.yaml"]) == read_policy("default")
    (container,) = pod_specs(chart)["berth-observer"]["containers"]
    assert container["image"].endswith(f":{version('berth-scheduler')}")
    assert {"name": "BERTH_RETENTION_DECISIONS", "value": "2000000"} in container["env"]


def test_its_pods_depend_on_neither_berth_nor_a_live_worker():
    specs = pod_specs(render(**SCHEDULE)) | pod_specs(render())
    assert {spec["schedulerName"] for spec in specs.values()} == {"default-scheduler"}
    assert specs["berth-web"]["containers"][0]["readinessProbe"]["httpGet"]["path"] == "/healthz"
    assert specs["berth-web"]["automountServiceAccountToken"] is False


def test_a_locked_policy_is_followed_and_not_imported():
    (container,) = pod_specs(render(lockPolicy=True, **SCHEDULE))["berth-worker"]["containers"]
    assert {"name": "BERTH_POLICY_FILE", "value": "/etc/berth/policy.yaml"} in container["env"]
    assert not any(argument.startswith("--policy") for argument in container["args"])


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": {}}, "image.repository"),
        ({"mode": "bind"}, "mode"),
        ({"mode": "schedule"}, "secretName"),
        ({"pool": {"labels": POOL}}, "labels"),
        ({"observer": {"claimname": "kept"}}, "claimname"),
        ({"worker": {"replica": 5}}, "replica"),
        ({"image": {"repository": "berth", "tags": "new"}}, "tags"),
        ({"image": {"repository": "berth", "tag": 20261226}}, "string"),
        ({"pool": {"nodeLabels": POOL}, "policy": {"profiles": []}}, "lists its profiles"),
        (
            {"pool": {"nodeLabels": POOL}, "policy": {"profiles": [{"pluginConfig": [{"name": "NodeAffinity"}]}]}},
            "combined",
        ),
    ],
)
def test_wrong_values_are_named(values, complaint):
    done = helm(**values)
    assert done.returncode != 0
    assert complaint in done.stderr


def test_a_worker_does_its_whole_job_in_its_pool_with_the_charts_role(control_plane, deployment, tmp_path):
    chart = render(pool={"nodeLabels": POOL}, **SCHEDULE)
    deployment.kubeconfig, policy = install(control_plane, chart, tmp_path)
    assert arguments(chart, "berth-worker")[:2] == ["worker", "--in-cluster"]
    worker = deployment.worker(f"--policy={policy}")
    worker.wait_until(lambda: worker.status("/readyz") == 200)

    control_plane.create(node("outside", {"story": "pool"}))
    assert "scheduler-enforced node affinity" in scenarios.refuse(
        control_plane, pod("web", nodeSelector={"story": "pool"})
    )
    control_plane.create(node("inside", {"story": "pool"} | POOL))
    assert scenarios.lands(control_plane, pod("web")) == "inside"
    scenarios.binds_and_provisions_volumes(control_plane, POOL)
    scenarios.preempts_the_least_important(control_plane, POOL)

    assert worker.stop() == 0
    assert not control_plane.lease_holder()
    assert not [call for call in control_plane.calls() if call.status == 403]


def test_the_observer_sees_everything_with_the_charts_role(control_plane, start_berth, tmp_path):
    chart = render()
    kubeconfig, policy = install(control_plane, chart, tmp_path)
    assert arguments(chart, "berth-observer")[:2] == ["up", "--observe"]
    start_berth("--observe", f"--kubeconfig={kubeconfig}", f"--policy={policy}")
    wait_for(lambda: control_plane.calls("watch", "pods"))
    assert {call.status for call in control_plane.calls()} == {200}
