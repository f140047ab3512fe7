"""The Helm chart, rendered by helm and applied to a real API server. No kubelet runs, so the tests start its pods."""

import contextlib
import itertools
import json
import re
import socket
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import urllib3
import yaml

from scheduler_core.policy.loading import read_policy
from scheduler_core.policy.schema import LeaderElection
from scheduler_core.sources.kube.permissions import needed_permissions
from tests.builders import node, pod, policy
from tests.commands import run_berth
from tests.live import scenarios
from tests.support.api_client import Refused, collection_of
from tests.support.processes import free_port, wait_for
from tests.support.programs import program
from tests.support.visitor import ADMIN_PASSWORD

CHART = Path(__file__).parents[2] / "deploy" / "chart"
POOL = {"example.com/pool": "berth"}
SCHEDULE = {"mode": "schedule", "secretName": "berth"}


def helm(*flags, **values):
    command = [program("helm"), "template", "berth", CHART, "--namespace=berth", "--kubeconfig=/dev/null", "--values=-"]
    values = {"image": {"repository": "registry.example.com/berth"}} | values
    return subprocess.run([*command, *flags], input=json.dumps(values), capture_output=True, text=True)


def render(*flags, **values):
    done = helm(*flags, **values)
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
    plane.create_all(each for each in chart.values() if each["kind"] != "Job")
    if job := chart.get(("Job", "berth-migrate")):  # Only a controller could delete a real one afterwards.
        plane.request("POST", f"{collection_of(job)}?dryRun=All", job)
    for name, spec in pod_specs(chart).items():
        path = "/api/v1/namespaces/berth/pods?dryRun=All&fieldValidation=Strict"
        plane.request("POST", path, {"metadata": {"name": name}, "spec": spec})
    (folder / "policy.yaml").write_text(chart["ConfigMap", "berth"]["data"]["policy.yaml"])
    user = {"token": plane.token_of(chart["ServiceAccount", "berth"])}
    return plane.write_kubeconfig(folder / "kubeconfig", user=user), folder / "policy.yaml"


def arguments(chart, name):
    return pod_specs(chart)[name]["containers"][0]["args"]


def environment(chart, name):
    """Without what the user's Secret adds."""
    (container,) = pod_specs(chart)[name]["containers"]
    variables = {}
    for source in container["envFrom"] or ():
        if "configMapRef" in source:
            variables |= chart["ConfigMap", source["configMapRef"]["name"]]["data"]
    return variables | {each["name"]: each["value"] for each in container["env"]}


def set_password(env):
    """As the chart's notes say to."""
    done = run_berth("changepassword", "admin", env=env, input=f"{ADMIN_PASSWORD}\n" * 2, start_new_session=True)
    assert done.returncode == 0, done.stderr


def flow_of(plane, token, method, path):
    """The FlowSchema and the priority level that the server says it gave this request."""
    with urllib3.PoolManager(ca_certs=str(plane.certificate)) as pool:
        answer = pool.request(method, plane.server + path, json={}, headers={"Authorization": f"Bearer {token}"})
    schemas = plane.request("GET", "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas")["items"]
    (schema,) = (
        each for each in schemas if each["metadata"]["uid"] == answer.headers["X-Kubernetes-PF-FlowSchema-UID"]
    )
    return schema["metadata"]["name"], schema["spec"]["priorityLevelConfiguration"]["name"]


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


def test_only_workers_mount_the_extenders_secret():
    specs = pod_specs(render(**SCHEDULE, extenderSecretName="keys"))
    volume = {"name": "extenders", "secret": {"secretName": "keys"}}
    assert [name for name, spec in specs.items() if volume in spec.get("volumes", ())] == ["berth-worker"]
    assert specs["berth-worker"]["containers"][0]["volumeMounts"][-1]["mountPath"] == "/etc/berth-extenders"


def test_its_pods_depend_on_neither_berth_nor_a_live_worker():
    specs = pod_specs(render(**SCHEDULE)) | pod_specs(render())
    assert {spec["schedulerName"] for spec in specs.values()} == {"default-scheduler"}
    assert specs["berth-web"]["containers"][0]["readinessProbe"]["httpGet"]["path"] == "/healthz"
    assert specs["berth-web"]["automountServiceAccountToken"] is False


@pytest.mark.parametrize("values", [{}, SCHEDULE], ids=["observe", "schedule"])
def test_openshift_is_left_to_choose_the_user_and_the_groups(values):
    for chart in (render("--api-versions=security.openshift.io/v1", **values), render(openshift=True, **values)):
        assert not re.search(
            r"(runAsUser|runAsGroup|fsGroup|supplementalGroups|seLinuxOptions)\b", json.dumps(pod_specs(chart))
        )
    assert re.search(r"^USER [1-9]\d*:", (CHART.parent / "Dockerfile").read_text(), re.MULTILINE)  # For runAsNonRoot.


def test_the_observers_data_outlives_its_pod_and_the_release():
    def volume(chart):
        return next(each for each in pod_specs(chart)["berth-observer"]["volumes"] if each["name"] == "data")

    chart = render()
    claim = chart["PersistentVolumeClaim", volume(chart)["persistentVolumeClaim"]["claimName"]]
    assert claim["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert pod_specs(chart)["berth-observer"]["securityContext"]["fsGroup"]

    own, ephemeral = render(observer={"claimName": "mine"}), render(observer={"ephemeral": True})
    assert volume(own)["persistentVolumeClaim"] == {"claimName": "mine"}
    assert "emptyDir" in volume(ephemeral)
    assert "PersistentVolumeClaim" not in {kind for kind, _ in own | ephemeral}


def test_the_migration_logs_no_password(postgres):
    chart, database = render(**SCHEDULE), postgres.create_database()
    env = environment(chart, "berth-migrate") | {"DATABASE_URL": postgres.url(database), "BERTH_SECRET_KEY": "a" * 64}
    assert "berth changepassword admin" in run_berth(*arguments(chart, "berth-migrate"), env=env).stdout
    assert postgres.query("SELECT password LIKE '!%' FROM auth_user", database) == [(True,)]  # Django's mark for none.
    set_password(env)
    assert postgres.query("SELECT password LIKE '!%' FROM auth_user", database) == [(False,)]


def test_lease_renewals_do_not_queue_behind_binds(control_plane, tmp_path):
    elected = policy(leaderElection={"resourceNamespace": "berth"})
    install(control_plane, chart := render(policy=elected, **SCHEDULE), tmp_path)
    token = control_plane.token_of(chart["ServiceAccount", "berth"])
    lease = "/apis/coordination.k8s.io/v1/namespaces/berth/leases/berth"
    wait_for(lambda: flow_of(control_plane, token, "PUT", lease) == ("berth.berth", "leader-election"))
    bind = "/api/v1/namespaces/default/pods/web/binding"
    assert flow_of(control_plane, token, "POST", bind) == ("service-accounts", "workload-low")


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
    deployment.kubeconfig, policy_file = install(control_plane, chart, tmp_path)
    assert arguments(chart, "berth-worker")[:2] == ["worker", "--in-cluster"]
    worker = deployment.worker(f"--policy={policy_file}", **environment(chart, "berth-worker"))
    worker.wait_until(lambda: worker.status("/readyz") == 200)

    control_plane.create(node("outside", {"story": "pool"}))
    assert "scheduler-enforced node affinity" in scenarios.refuse(
        control_plane, pod("web", nodeSelector={"story": "pool"})
    )
    control_plane.create(node("inside", {"story": "pool"} | POOL))
    assert scenarios.lands(control_plane, pod("web")) == "inside"
    scenarios.binds_and_provisions_volumes(control_plane, POOL)
    scenarios.preempts_the_least_important(control_plane, POOL)

    without_pool = f"Controls.locked().activate(PolicyRevision.record({policy()!r}, comment='No pool'))"
    code = f"from django.db import transaction\nwith transaction.atomic(): {without_pool}"
    assert deployment.run("shell", "-c", code).returncode == 0
    wait_for(lambda: worker.metric("berth_policy_revision") == 2)
    control_plane.create(node("also-outside", {"story": "edit"}))
    wait_for(lambda: worker.metric("berth_nodes") == len(control_plane.nodes()))
    assert "scheduler-enforced" in scenarios.refuse(control_plane, pod("later", nodeSelector={"story": "edit"}))

    assert worker.stop() == 0
    assert not control_plane.lease_holder()
    assert not [call for call in control_plane.calls() if call.status == 403]


def test_the_observer_sees_everything_with_the_charts_role(control_plane, start_berth, tmp_path):
    chart = render()
    kubeconfig, policy_file = install(control_plane, chart, tmp_path)
    assert arguments(chart, "berth-observer")[:2] == ["up", "--observe"]
    start_berth("--observe", f"--kubeconfig={kubeconfig}", f"--policy={policy_file}")
    wait_for(lambda: control_plane.calls("watch", "pods"))
    assert {call.status for call in control_plane.calls()} == {200}


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="This machine has no IPv6")
def test_the_observer_answers_in_both_ip_versions_and_logs_no_password(start_berth):
    chart, metrics_port = render(), free_port()
    flags = [each for each in arguments(chart, "berth-observer") if each.startswith(("--host", "--no-"))]
    env = environment(chart, "berth-observer") | {"BERTH_ADMIN_PASSWORD": ""}
    berth = start_berth(*flags, f"--metrics-port={metrics_port}", env=env)
    for address, port in itertools.product(["127.0.0.1", "[::1]"], [berth.port, metrics_port]):
        assert urllib3.request("GET", f"http://{address}:{port}/healthz", headers={"Host": "[fd00::7]"}).status == 200
    assert berth.request("/login/", headers={"Host": "berth.berth.svc"}).status == 200

    berth.wait_until(lambda: "berth changepassword admin" in berth.output)
    set_password({"BERTH_DATA_DIR": str(berth.data_dir)})
    assert berth.log_in()


def test_every_pod_listens_in_both_ip_versions():
    specs = pod_specs(render(**SCHEDULE)) | pod_specs(render())
    for container in (spec["containers"][0] for spec in specs.values()):
        assert ("--host=::" in container["args"]) == ("ports" in container)
