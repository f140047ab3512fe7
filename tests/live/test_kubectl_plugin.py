"""`kubectl berth` and `berth dump`, with the real kubectl and a real cluster."""

import json
import os

import pytest

from scheduler_core.files.dump import parse_dump
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.releases import ServerVersion
from scheduler_core.sources.kube.checks import list_everything
from scheduler_core.sources.kube.target import Target
from tests.advising import deployment, event
from tests.builders import container, manifest, node, pod
from tests.commands import complaint, query, run_berth
from tests.live.roles import kubeconfig_allowed_to, reading
from tests.support.berth import BERTH
from tests.support.processes import wait_for
from tests.support.programs import program

SECRET = "hunter2"
STOCK = {"schedulerName": "default-scheduler"}
MAIN = container({"cpu": "1"}, env=[{"name": "PASSWORD", "value": SECRET}], args=[f"--token={SECRET}"])
WEB = deployment("web", 2, containers=[MAIN], volumes=[{"name": "scratch", "emptyDir": {}}], **STOCK)
WEB["metadata"] |= {"namespace": "shop", "annotations": {"note": SECRET}}


@pytest.fixture(scope="module")
def cluster(shared_full_cluster):
    cluster = shared_full_cluster
    cluster.namespace("shop")
    for each in (
        node("a"),
        node("b"),
        WEB,
        pod("big", requests={"cpu": "6"}, **STOCK),
        pod("huge", requests={"cpu": "9"}, meta={"namespace": "shop"}, **STOCK),
        manifest("LimitRange", "floor", spec={"limits": [{"type": "Container", "min": {"cpu": "10m"}}]}),
        event("big", "NotTriggerScaleUp", "max node group size reached"),
    ):
        cluster.create(each)
    path = "/apis/apps/v1/namespaces/shop/deployments/web"
    wait_for(lambda: cluster.request("GET", path)["status"].get("availableReplicas") == 2)
    cluster.wait_until_quiet(1)
    return cluster


@pytest.fixture
def kubectl(cluster, tmp_path):
    def run(arguments, **env):
        path = os.pathsep.join(map(str, (BERTH.parent, program("kubectl").parent, os.defpath)))
        return cluster.sh(f"kubectl berth {arguments}", folder=tmp_path, env={"PATH": path} | env)

    return run


def explained(done):
    assert done.returncode == 0, done.stderr
    return {each["name"]: each for each in json.loads(done.stdout)["pods"]}


def test_a_dump_has_no_secret_and_reads_back_as_the_cluster(cluster, kubectl):
    done = kubectl("dump")

    dump = parse_dump([(done.stdout.encode(), "dump")])
    assert (done.returncode, done.stderr) == (0, "")
    assert SECRET not in done.stdout
    assert dump.objects == [*list_everything(Target(cluster.kubeconfig)).objects, ServerVersion.of("v1.34.3")]
    assert dump.kinds == {kind.__name__ for kind in KINDS}
    assert [one.message for one in dump.autoscaler_events] == ["max node group size reached"]


@pytest.mark.parametrize(
    "question", ["simulate --drain a -ojson", "simulate --apply web.json -ojson", "capacity -ojson"]
)
def test_a_dump_gives_the_answer_that_the_cluster_gives(kubectl, tmp_path, question):
    resized = deployment("web", 3, "250m", **STOCK) | {"metadata": WEB["metadata"]}
    (tmp_path / "web.json").write_text(json.dumps(resized))
    (tmp_path / "dump.json").write_text(kubectl("dump").stdout)

    live, dumped = kubectl(question), run_berth(*question.split(), "dump.json", cwd=tmp_path)

    assert json.loads(live.stdout) == json.loads(dumped.stdout)
    assert not json.loads(dumped.stdout).get("incomplete")


def test_the_dashboard_runs_on_a_dump(kubectl, start_berth, tmp_path):
    (dump := tmp_path / "dump.json").write_text(kubectl("dump").stdout)

    berth = start_berth(f"--from={dump}")

    wait_for(lambda: len(query(berth, "SELECT 1 FROM scheduler_core_podrecord")) == 4)


def test_a_dump_remembers_what_it_could_not_list(cluster, tmp_path):
    narrow = kubeconfig_allowed_to(cluster, "narrow", reading("pods", "nodes"))

    done = run_berth("dump", f"--kubeconfig={narrow}")
    answer = run_berth("simulate", "-", "--drain=a", "--drain=b", "--fail-on=incomplete", input=done.stdout)

    assert "poddisruptionbudgets" in done.stderr
    assert answer.returncode == 3
    assert "may lack poddisruptionbudgets" in answer.stdout


def test_the_files_of_kubeconfig_are_merged_as_kubectl_merges_them(cluster, kubectl, tmp_path):
    config = json.loads(cluster.kubeconfig.read_text())
    (tmp_path / "second").mkdir()
    (tmp_path / "second" / "ca.crt").write_bytes(cluster.certificate.read_bytes())
    config["clusters"][0]["cluster"]["certificate-authority"] = "ca.crt"
    config["users"][0]["user"]["token"] = "the first file's user counts"
    shop = {"name": "shop", "context": {"cluster": "test", "user": "test", "namespace": "shop"}}
    users = [{"name": "test", "user": {"token": cluster.token}}]
    (tmp_path / "first").write_text(json.dumps({"current-context": "shop", "contexts": [shop], "users": users}))
    (tmp_path / "second" / "config").write_text(json.dumps(config))
    (tmp_path / "empty").touch()
    env = {"KUBECONFIG": os.pathsep.join(("absent", "empty", "first", "", "second/config"))}

    assert cluster.sh("kubectl get pod huge", folder=tmp_path, env=env).returncode == 0
    in_shop = explained(kubectl("explain -ojson", **env))
    assert list(in_shop) == ["huge"]
    assert " --context=shop" in in_shop["huge"]["fixes"][-1]["command"]
    assert list(explained(kubectl("-n default explain -ojson", **env))) == ["big"]
    assert list(explained(kubectl("explain -A -ojson", **env))) == ["big", "huge"]
    assert list(explained(kubectl("--context test explain -ojson", **env))) == ["big", "huge"]
    assert "Deployment shop/web" in kubectl("simulate --scale web=3", **env).stdout
    assert "default/web" in complaint(kubectl("simulate --scale web=3 -n default", **env))


def test_it_only_reads(cluster, kubectl):
    before = len(cluster.calls())

    assert kubectl("simulate --drain a").returncode == kubectl("explain").returncode == 0
    assert "has no command up" in complaint(kubectl("up"))
    assert {call.verb for call in cluster.calls()[before:]} == {"list"}


def test_only_the_plugin_takes_the_cluster_from_the_environment(cluster, kubectl, tmp_path):
    assert "Name a cluster" in complaint(run_berth("dump", env={"KUBECONFIG": str(cluster.kubeconfig)}))
    assert f"{tmp_path}/.kube/config" in complaint(kubectl("dump", KUBECONFIG="", HOME=str(tmp_path)))
