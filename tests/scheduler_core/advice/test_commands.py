"""The kubectl line of a fix."""

import json
import shlex
import subprocess

import pytest

from scheduler_core.objects.affinity import PREFERRED, REQUIRED
from tests.advising import advised, member, taint
from tests.builders import GPU, container, node, owned_by, pod, pod_term, requirement


def words(subject, *manifests):
    return shlex.split(advised(subject, *manifests).fixes[0].command)


def patch_in(arguments):
    return json.loads(next(word for word in arguments if word.startswith("--patch=")).removeprefix("--patch="))


def test_it_aims_at_the_deployment_and_names_only_what_changes_in_a_container():
    subject = member("web", 0, containers=[container({GPU: "4", "cpu": "1"}), container({"cpu": "1"}, name="side")])

    line = words(subject, node("a", allocatable={GPU: "2"}))

    assert line[:5] == ["kubectl", "patch", "deployment", "web", "--namespace=default"]
    resources = {"requests": {GPU: "2"}, "limits": {GPU: "2"}}
    assert patch_in(line) == {
        "spec": {"template": {"spec": {"containers": [{"name": "main", "resources": resources}]}}}
    }


@pytest.mark.parametrize(
    ("meta", "ending"),
    [
        (None, "--dry-run=client --output=json | kubectl replace --force --filename=-"),
        (owned_by("StatefulSet", "db"), "&& kubectl delete pod p --namespace=default"),
        (owned_by("Job", "once"), "--dry-run=client --output=yaml"),
        (owned_by("Spark", "run"), "kubectl edit spark.apps run --namespace=default"),
    ],
)
def test_what_cannot_be_patched_in_place_is_made_anew(meta, ending):
    assert advised(pod("p", requests={"cpu": "5"}, meta=meta), node("a")).fixes[0].command.endswith(ending)


def test_a_template_gets_nothing_that_the_api_server_put_into_the_pod():
    injected = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    term = pod_term({"app": "absent"}, matchLabelKeys=["pod-template-hash"])
    term["labelSelector"]["matchExpressions"] = [requirement("pod-template-hash", "In", "v1")]
    spec = {"tolerations": [injected | {"tolerationSeconds": 300}], "affinity": {"podAffinity": {REQUIRED: [term]}}}

    patch = patch_in(words(member("web", 0, **spec), node("a", taints=[taint("spot")])))["spec"]["template"]["spec"]

    assert [one["key"] for one in patch["tolerations"]] == ["spot"]
    assert patch["affinity"]["podAffinity"][PREFERRED][0]["podAffinityTerm"]["labelSelector"]["matchExpressions"] == []


@pytest.mark.parametrize("name", ["a; echo no", "$(echo no)", "it's `here`", "--all"])
def test_a_name_reaches_kubectl_as_one_operand_whatever_it_holds(name):
    command = advised(pod("p"), node(name, unschedulable=True)).fixes[0].command

    echoed = subprocess.check_output(["sh", "-c", f'kubectl() {{ printf "%s\\n" "$@"; }}; {command}'], text=True)

    assert echoed.splitlines() == ["uncordon", *(["--"] if name.startswith("-") else []), name]
