import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from berth.cli import main
from tests.builders import GPU, enabling, node, pod, policy
from tests.forms import FORMS

EXAMPLES = Path(__file__).parents[3] / "docs/examples"
TAINT = {"key": "dedicated", "effect": "NoSchedule"}
CLUSTER = [node("b", taints=[TAINT]), node("a"), pod("old", on="a", requests={"cpu": 2.8})]
COMMAND = [sys.executable, "-m", "berth", "explain"]


def judged(explain, manifests, *arguments):
    status, out, _ = explain(manifests, "--output=json", *arguments)
    assert status == 0
    return json.loads(out)["pods"]


def test_json_lists_every_failed_rule_of_every_node(explain):
    [huge] = judged(explain, [*CLUSTER, pod("huge", requests={"cpu": 6})])
    assert huge.keys() >= {"namespace", "name", "message", "nodes", "fixes"}
    assert huge["message"] == "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s)."
    a, b = huge["nodes"]
    short = {"plugin": "NodeResourcesFit", "reason": "Insufficient cpu", "detail": "needs 6, 1.2 of 4 free"}
    assert a == {"name": "a", "scores": {}, "failed": [short]}
    assert [failure["plugin"] for failure in b["failed"]] == ["TaintToleration", "NodeResourcesFit"]


def test_each_pod_is_judged_alone(explain):
    pods = judged(explain, [*CLUSTER, pod("one", requests={"cpu": 1}), pod("two", requests={"cpu": 1})])
    assert [(found["nodes"][0]["failed"], found["nodes"][0]["scores"]["TaintToleration"]) for found in pods] == [
        ([], 300),
        ([], 300),
    ]


def test_only_berths_own_pods_are_judged_by_its_policy(explain):
    manifests = [node("a", ready="False"), pod("ours"), pod("theirs", schedulerName="default-scheduler")]
    assert [bool(found["nodes"][0]["failed"]) for found in judged(explain, manifests)] == [True, False]
    assert not judged(explain, manifests, "--policy", "stock")[0]["nodes"][0]["failed"]


def test_a_resource_that_the_policy_ignores_puts_no_node_out_of_sync(explain, tmp_path):
    file = tmp_path / "policy.json"
    file.write_text(json.dumps(policy(enabling(NodeHealth={}, NodeResourcesFit={"ignoredResources": [GPU]}))))
    manifests = [node("a"), pod("old", on="a", requests={GPU: "1"}), pod("new")]
    assert judged(explain, manifests, "--policy", str(file))[0]["nodes"][0]["failed"] == []


def test_a_template_gets_its_claim_and_default_spreading(explain):
    spec = {
        "selector": {"matchLabels": {"app": "db"}},
        "template": pod("ignored", {"app": "db"}),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"storageClassName": "zonal"}}],
    }
    zonal = {"kind": "StorageClass", "metadata": {"name": "zonal"}, "provisioner": "disk.csi.example"}
    stateful = {"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}
    [db] = judged(explain, [*CLUSTER, stateful, zonal | {"volumeBindingMode": "WaitForFirstConsumer"}])
    assert (db["name"], db["nodes"][0]["scores"]["PodTopologySpread"]) == ("db-0", 200)


@pytest.mark.parametrize("wanted", ["default/two", "two"])
def test_one_pod(explain, wanted):
    assert [found["name"] for found in judged(explain, [*CLUSTER, pod("one"), pod("two")], "--pod", wanted)] == ["two"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--pod", "default/webb"], "no such pod or workload; did you mean default/web?"),
        (["--pod", "web"], "several namespaces have that name"),
        (["--policy", "pakc"], "pakc: No such file"),
        (["--context", "prod"], "--context needs --kubeconfig"),
        (["absent.yaml"], "absent.yaml: No such file"),
    ],
)
def test_bad_input_exits_2_with_one_line(explain, arguments, message):
    status, out, err = explain([*CLUSTER, pod("web"), pod("web", meta={"namespace": "shop"})], *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("output", ["text", "json"])
@pytest.mark.parametrize("cpu", ["1", "broken"])
def test_no_control_character_reaches_the_terminal(explain, output, cpu):
    sly = "x\x1b[2J\x9b\r\n\x7fy"
    manifests = [node(sly, taints=[TAINT | {"key": sly}]), pod(sly, schedulerName=sly, requests={"cpu": cpu})]
    _, out, err = explain(manifests, "--output", output)
    assert "[2J" in out + err
    assert all(line.isprintable() for line in (out + err).split("\n"))


def test_it_reads_a_pipe_and_imports_neither_django_nor_kubernetes():
    dump = FORMS["yaml-powershell"]([*CLUSTER, pod("web")])
    done = subprocess.run([COMMAND[0], "-X", "importtime", *COMMAND[1:]], input=dump, capture_output=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert done.stdout.startswith(b"default/web fits on 1 of 2 nodes, best on a.")
    assert imported & {"django", "kubernetes", "celery", "numpy"} == {"numpy"}


def test_a_reader_may_stop_reading():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "-"], **pipes) as process:
        process.stdout.close()
        process.stdin.write((EXAMPLES / "cluster.yaml").read_bytes())
        process.stdin.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 0)


def test_an_empty_pipe_is_not_an_empty_cluster():
    done = subprocess.run([*COMMAND, "-"], input=b"", capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (2, b"berth: standard input: there are no Kubernetes objects in it\n")


def test_the_example_in_the_docs_is_what_it_prints(capsys):
    assert main(["explain", str(EXAMPLES / "cluster.yaml"), "--pod", "shop/checkout"]) == 0
    shown = re.search(r"yaml --pod shop/checkout\n(.*?)```", (EXAMPLES.parent / "explain.md").read_text(), re.DOTALL)[1]
    printed = iter(capsys.readouterr().out.splitlines())
    assert all(line in printed for line in shown.splitlines())
