import json

import pytest

from scheduler_core.errors import BadInput
from scheduler_core.files.dump import parse_dump
from scheduler_core.files.rollout import applied
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.taints import CORDON, NOT_READY
from scheduler_core.objects.workloads import WorkloadRef, workload_of
from tests.builders import manifest, node, owned_by, pod

WEB = {"app": "web"}


def workload(kind, *, status=None, pod_spec=None, **spec):
    spec |= {"selector": {"matchLabels": WEB}, "template": pod("ignored", WEB, **pod_spec or {})}
    return {"kind": kind, "metadata": {"name": "web"}, "spec": spec, "status": status}


def read(*manifests):
    return parse_dump([(json.dumps(manifests).encode(), "in.json")])


@pytest.mark.parametrize(
    ("kind", "name"), [("Deployment", "web"), ("StatefulSet", "web-0"), ("DaemonSet", "web"), ("Job", "web")]
)
def test_a_template_gives_a_pod_that_knows_its_workload(kind, name):
    [template] = read(workload(kind)).templates
    [sample] = template.sample().pods
    assert (sample.key, sample.requests["cpu"]) == (f"default/{name}", 100)
    assert workload_of(sample) == template.ref == WorkloadRef(kind, "default", "web")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_the_controller_comes_along_for_default_spreading(kind):
    [sample], [controller] = read(workload(kind)).templates[0].sample()
    assert (type(controller).__name__, controller.name) == (sample.controller.kind, sample.controller.name)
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
    assert bool(read(workload(kind), *others).templates) == judged


def test_a_finished_job_and_a_cron_job_between_runs_want_no_pod():
    cron = {"kind": "CronJob", "metadata": {"name": "c"}, "spec": {"jobTemplate": workload("Job")}}
    done = workload("Job", status={"conditions": [{"type": "Complete", "status": "True"}]})
    assert [template.kind for template in read(cron, done).templates] == ["CronJob"]
    assert not read(cron | {"metadata": {"name": "c", "uid": "1"}}).templates


def test_each_stateful_replica_gets_its_claim_unless_it_exists():
    stateful = workload("StatefulSet", ordinals={"start": 1}, volumeClaimTemplates=[{"metadata": {"name": "data"}}])
    made = read(stateful, manifest("PersistentVolumeClaim", "data-web-1")).templates[0].replicas(2)
    assert [use.name for replica in made.pods for use in replica.claims] == ["data-web-1", "data-web-2"]
    assert [obj.name for obj in made.needs] == ["web", "data-web-2"]


def test_a_daemon_set_runs_on_each_node_that_it_selects_and_tolerates():
    linux = {"os": "linux"}
    nodes = [
        node("plain", linux),
        node("cordoned", linux, taints=[{"key": CORDON.key, "effect": "NoSchedule"}]),
        node("tainted", linux, taints=[{"key": NOT_READY.key, "effect": "NoSchedule"}]),
        node("windows"),
    ]
    objects = applied(read(workload("DaemonSet", pod_spec={"nodeSelector": linux}), *nodes))
    terms = [obj.spec.affinity.node_affinity.required.node_selector_terms for obj in objects if type(obj) is Pod]
    assert [str(term.match_fields[0]) for [term] in terms] == ["metadata.name=plain", "metadata.name=cordoned"]


@pytest.mark.parametrize(
    ("given", "count"),
    [(workload("Deployment", replicas=3), 3), (workload("Job", parallelism=5, completions=2), 2)],
)
def test_applying_makes_every_replica(given, count):
    assert len({obj.uid for obj in applied(read(given)) if type(obj) is Pod}) == count


def test_too_many_replicas_are_refused():
    with pytest.raises(BadInput, match="limit of 150,000 replicas"):
        applied(read(workload("Deployment", replicas=2_000_000_000)))
