"""The text of a fix's command. tests/live/test_fix_commands.py runs commands against a cluster."""

import json
import subprocess

import pytest

from scheduler_core.advice.adviser import Adviser
from scheduler_core.advice.fixes.script import ListItems, json_word
from scheduler_core.cluster.cluster import Cluster
from tests.advising import DEFAULT, advised, deployment, dump_of, member, taint
from tests.builders import container, decode, manifest, node, owned_by, pod
from tests.random_cluster import RandomCluster

AWKWARD = ["a; touch no", "$(touch no)", "it's `touch no`", '"; touch no; "', "a\ntouch no", "%s \\", "--all"]


def shell(script, folder=None):
    return subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", AWKWARD)
def test_a_name_reaches_kubectl_as_one_operand_whatever_it_holds(name):
    command = advised(pod("p"), node(name, unschedulable=True)).fixes[0].command

    echoed = shell(f'kubectl() {{ printf "%s\\0" "$@"; }}; {command}').stdout

    assert echoed.split("\0")[:-1] == ["uncordon", *(["--"] if name.startswith("-") else []), name]


@pytest.mark.parametrize("text", AWKWARD)
@pytest.mark.parametrize("kind", [None, "Job", "StatefulSet"])
def test_no_text_of_a_pod_is_run_by_the_shell(kind, text, tmp_path):
    meta = {"namespace": text, "uid": text} | (owned_by(kind, text, text) if kind else {})
    subject = pod(text, {"controller-uid": text}, meta=meta, containers=[container({"cpu": "5"}, text)])
    command = advised(subject, node("a", taints=[taint(text)])).fixes[0].command

    # With no check able to stop it, every step runs.
    done = shell("kubectl() { :; }\n" + command.replace(">&2; false; }", ">&2; }", 1), tmp_path)

    assert done.returncode == 0, done.stderr
    assert all(file.name.startswith("berth-") for file in tmp_path.iterdir())


@pytest.mark.parametrize("text", AWKWARD)
def test_json_keeps_its_text_and_takes_in_live_items(text):
    word = json_word({text: [ListItems("items"), text]})

    assert json.loads(shell(f"items='1,2,'; printf %s {word}").stdout) == {text: [1, 2, text]}


def test_every_command_is_valid_shell_and_names_the_cluster_in_each_call():
    commands = ""
    for seed in range(10):
        cluster = Cluster.of(dump_of(RandomCluster(seed).manifests()).objects)
        adviser = Adviser(cluster, DEFAULT, cluster_flags=("--kubeconfig=/my config", "--context=prod"))
        commands += "".join(f"{fix.command}\n" for one in cluster.pending_pods() for fix in adviser.advise(one).fixes)

    assert subprocess.run(["sh", "-n"], input=commands, text=True, check=False).returncode == 0
    assert commands.count("kubectl ") == commands.count("'--kubeconfig=/my config' --context=prod") > 0


def paused(workload):
    workload["spec"]["paused"] = True
    return workload


@pytest.mark.parametrize(
    ("owner", "others", "reason"),
    [
        (owned_by("Spark", "run"), [], "Make the change in Spark run"),
        (owned_by("Job", "run"), [manifest("Job", "run", meta=owned_by("JobSet", "all"))], "belongs to JobSet all"),
        (owned_by("ReplicaSet", "web-v1"), [paused(deployment("web", 1, "5"))], "Deployment web is paused"),
        (owned_by("ReplicaSet", "web-v1"), [deployment("web", 1, "4")], "lacks the setting to change"),
    ],
)
def test_there_is_no_command_where_a_patch_would_not_reach_the_pod(owner, others, reason):
    subject = pod("p", {"pod-template-hash": "v1"}, requests={"cpu": "5"}, meta=owner)

    fix = advised(subject, node("a"), *others).fixes[0]

    assert (fix.command, reason in fix.gives_up) == ("", True)


def test_a_manifest_is_not_patched_into_a_workload_that_runs_another_template():
    cluster = Cluster.of(map(decode, [node("a"), member("web", 0, on="a")]))

    fix = Adviser(cluster, DEFAULT).advise(decode(member("web", "new", cpu="5")), template=True).fixes[0]

    assert (fix.command, fix.changes[0].kind) == ("", "Deployment")


def test_a_manifest_is_not_taken_for_the_template_of_a_live_pod():
    live = member("web", 0, cpu="5")
    live["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"

    fix = advised(live, node("a"), deployment("web", 1, "4")).fixes[0]

    assert "kubectl patch deployment web" in fix.command
