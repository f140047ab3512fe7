import json

import pytest

from scheduler_core.files.dump import parse_dump
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.objects.taints import CORDON, NOT_READY
from scheduler_core.objects.workloads import WorkloadRef, workload_of
from scheduler_core.simulation.manifests import Manifests
from tests.builders import manifest, node, owned_by, pod

WEB = {"app": "web"}


def workload(kind, *, status=None, pod_spec=None, **spec):
    spec |= {"selector": {"matchLabels": WEB}, "template": pod("ignored", WEB, **pod_spec or {})}
    return {"kind": kind, "metadata": {"name": "web"}, "spec": spec, "status": status}


def read(*manifests):
    dump = parse_dump([(json.dumps(manifests).encode(), "in.json")])
    return Manifests(dump.objects, dump.kinds, 0)


def sampled(*given):
    manifests = read(*given)
    [template] = manifests.without_pods
    return manifests.sample(template).pod, manifests


@pytest.mark.parametrize(
    ("kind", "name"), [("Deployment", "web"), ("StatefulSet", "web-0"), ("DaemonSet", "web"), ("Job", "web")]
)
def test_a_template_gives_a_pod_that_knows_its_workload(kind, name):
    sample, _ = sampled(workload(kind))
    assert (sample.key, sample.requests["cpu"]) == (f"default/{name}", 100)
    assert workload_of(sample) == WorkloadRef(kind, "default", "web")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_the_controller_comes_along_for_default_spreading(kind):
    sample, manifests = sampled(workload(kind))
    owner = sample.controller
    [controller] = [obj for obj in manifests.objects() if (type(obj).__name__, obj.name) == (owner.kind, owner.name)]
    assert compile_selector(controller.spec.selector).matches(sample.labels)


@pytest.mark.parametrize(
    ("kind", "others", "judged"),
    [
        ("Deployment", [pod("p", {"pod-template-hash": "5d"}, meta=owned_by("ReplicaSet", "web-5d"))], False),
        ("Deployment", [pod("p", {"pod-template-hash": "5d"}, meta=owned_by("ReplicaSet", "web-api-5d"))], True),
        (
            "Deployment",
            [
                pod("p", meta=owned_by("ReplicaSet", "x")),
                manifest("ReplicaSet", "x", meta=owned_by("Deployment", "web")),
            ],
            False,
        ),
        ("Deployment", [pod("p", WEB)], False),
        ("Deployment", [pod("p", WEB, meta={"namespace": "other"})], True),
        ("Job", [pod("p", WEB, meta=owned_by("Job", "web"))], False),
        ("Job", [pod("p", WEB, meta=owned_by("DaemonSet", "web"))], True),
    ],
)
def test_only_a_workload_without_pods_is_judged_by_its_template(kind, others, judged):
    assert bool(read(workload(kind), *others).without_pods) == judged


def test_a_finished_job_and_a_cron_job_between_runs_want_no_pod():
    cron = {"kind": "CronJob", "metadata": {"name": "c"}, "spec": {"jobTemplate": workload("Job")}}
    done = workload("Job", status={"conditions": [{"type": "Complete", "status": "True"}]})
    assert [type(template).__name__ for template in read(cron, done).without_pods] == ["CronJob"]
    assert not read(cron | {"metadata": {"name": "c", "uid": "1"}}).without_pods


def test_each_stateful_replica_gets_its_claim_unless_it_exists():
    stateful = workload("StatefulSet", ordinals={"start": 1}, volumeClaimTemplates=[{"metadata": {"name": "data"}}])
    for existing in ([], [manifest("PersistentVolumeClaim", "data-web-1", meta={"uid": "old"})]):
        sample, manifests = sampled(stateful, *existing)
        [claim] = [obj for obj in manifests.objects() if type(obj) is PersistentVolumeClaim]
        assert ([use.key for use in sample.claims], claim.uid == "old") == ([claim.key], bool(existing))


def test_a_daemon_set_runs_on_each_node_that_it_selects_and_tolerates():
    linux = {"os": "linux"}
    nodes = [
        node("plain", linux),
        node("cordoned", linux, taints=[{"key": CORDON.key, "effect": "NoSchedule"}]),
        node("tainted", linux, taints=[{"key": NOT_READY.key, "effect": "NoSchedule"}]),
        node("windows"),
    ]
    sample, manifests = sampled(workload("DaemonSet", pod_spec={"nodeSelector": linux}), *nodes)
    daemons = manifests.daemons(sample, [one["metadata"]["name"] for one in nodes])
    terms = [daemon.spec.affinity.node_affinity.required.node_selector_terms for daemon in daemons]
    assert [str(term.match_fields[0]) for [term] in terms] == ["metadata.name=plain", "metadata.name=cordoned"]
