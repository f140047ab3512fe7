import json

import pytest

from tests.builders import enabling, node, pod, policy
from tests.gang_builders import gang, gpu_nodes, gpu_pod, native_group
from tests.judging import configured

STOCK = {"schedulerName": "default-scheduler"}


def tainted(version):
    status = {"nodeInfo": {"kubeletVersion": version}}
    return [node("a", status=status, taints=[{"key": "spot", "effect": "NoSchedule"}]), pod("p")]


@pytest.mark.parametrize(
    ("kubelet", "flags", "names_the_taint"),
    [
        ("v1.33.4", [], True),
        ("", [], False),
        ("", ["--kubernetes-version=1.33"], True),
        ("v1.33.4", ["--kubernetes-version=v1.35.0"], False),
    ],
)
def test_the_flag_decides_and_else_the_kubelets(explain, kubelet, flags, names_the_taint):
    (answer,) = json.loads(explain(tainted(kubelet), "--output=json", *flags)[1])["pods"]
    assert ("{spot: }" in answer["message"]) == names_the_taint


def test_a_newer_release_is_judged_with_a_warning(explain):
    status, out, err = explain(tainted("v1.39.0"))
    assert (status, bool(out)) == (0, True)
    assert "Kubernetes 1.39 is newer than the releases that Berth knows" in err


def test_a_version_that_is_none_is_refused(explain):
    status, _, err = explain(tainted(""), "--kubernetes-version=35")
    assert status == 2 and "'35' is not a version of Kubernetes" in err


@pytest.mark.parametrize(
    ("profile", "heeds_labels"),
    [
        ({}, False),
        (STOCK | configured(DynamicResources={"filterTimeout": "10s"}), False),
        (STOCK | enabling(NodeHealth={}), True),
        (STOCK | configured(GangScheduling={}), True),
    ],
)
def test_kube_scheduler_is_foretold_to_heed_only_its_own_gangs(explain, tmp_path, profile, heeds_labels):
    (tmp_path / "policy.json").write_text(json.dumps(policy(profile)))
    native = [gpu_pod(f"native-{i}", schedulingGroup={"podGroupName": "job"}, **STOCK) for i in range(2)]
    cluster = [*gpu_nodes(1), native_group("job", 2), *native, *gang("labelled", 2, **STOCK)]
    answers = json.loads(explain(cluster, "--output=json", f"--policy={tmp_path / 'policy.json'}")[1])["pods"]
    waiting = {answer["name"].partition("-")[0] for answer in answers if "gang" in answer["summary"]}
    assert waiting == ({"native", "labelled"} if heeds_labels else {"native"})
