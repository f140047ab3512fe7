import msgspec
import pytest

from scheduler_core.objects.base import NO_ANNOTATIONS
from scheduler_core.objects.workloads import count_of
from tests.builders import container, decode, manifest, owned_by, pod

SECRET = {"env": [{"name": "KEY", "value": "hunter2"}], "command": ["run", "hunter2"]}
NOTES = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
TEMPLATE = {"metadata": NOTES, "spec": {"containers": [container({"cpu": "1"}, **SECRET)]}}


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"])
def test_a_template_keeps_its_requests_and_no_secret(kind):
    spec = {"jobTemplate": {"spec": {"template": TEMPLATE}}} if kind == "CronJob" else {"template": TEMPLATE}
    workload = decode(manifest(kind, "web", meta=NOTES, spec=spec))

    assert workload.spec.template.spec.containers[0].resources.requests == {"cpu": "1"}
    assert b"hunter2" not in msgspec.json.encode(workload)


def test_annotations_that_berth_does_not_read_take_no_memory():
    assert decode(pod("p", meta=NOTES)).metadata.annotations is NO_ANNOTATIONS
    guarded = decode(pod("p", meta={"annotations": {"karpenter.sh/do-not-disrupt": "true"}}))
    assert guarded.metadata.annotations.do_not_disrupt == "true"


@pytest.mark.parametrize(("replicas", "containers"), [(0, 0), (1, 1)])
def test_an_old_replica_set_keeps_no_template(replicas, containers):
    spec = {"replicas": replicas, "template": TEMPLATE}
    replica_set = decode(manifest("ReplicaSet", "web-1", meta=owned_by("Deployment", "web"), spec=spec))
    assert len(replica_set.spec.template.spec.containers) == containers


def test_a_pod_names_its_empty_dirs_and_keeps_them_from_the_volume_rules():
    found = decode(pod("p", volumes=[{"name": "cache", "emptyDir": {}}])).placed_on("a")
    assert (found.spec.empty_dirs, found.spec.volumes) == (("cache",), ())


@pytest.mark.parametrize(("value", "up", "down"), [(2, 2, 2), ("25%", 3, 2), ("50%", 5, 5), ("0%", 0, 0)])
def test_percentages_of_ten(value, up, down):
    assert (count_of(value, 10, round_up=True), count_of(value, 10, round_up=False)) == (up, down)
