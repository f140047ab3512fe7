"""A manifest that was never applied becomes what an API server would have stored."""

import json

import pytest

from scheduler_core.files.dump import parse_dump
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.groups import Namespace
from scheduler_core.objects.node import Node
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.taints import NOT_READY, Taint
from scheduler_core.simulation.manifests import Manifests
from tests.builders import GPU, manifest, pod

GI = 1 << 30


def read(*manifests):
    dump = parse_dump([(json.dumps(manifests).encode(), "in.json")])
    return Manifests(dump.objects, dump.kinds, 0)


def only(kind, *manifests):
    [found] = [obj for obj in read(*manifests).objects() if type(obj) is kind]
    return found


def admitted(*others, meta=None, **spec):
    return read(pod("p", {"app": "web", "tier": "1"}, meta=meta, **spec), *others).pods[0]


def named(kind, name, **fields):
    return {"kind": kind, "metadata": {"name": name}, **fields}


def test_a_bare_pod():
    text = b"""
        kind: Pod
        metadata: {generateName: web-, creationTimestamp: null}
        spec:
          nodeSelector: {node-role.kubernetes.io/worker: }
          containers: [{resources: {requests: {cpu: 0.5, memory: 1000}}}]
    """
    [found] = parse_dump([(text, "in.yaml")]).pods
    assert (found.key, found.pending, found.spec.scheduler_name) == ("default/web", True, "default-scheduler")
    assert found.requests == {"pods": 1, "cpu": 500, "memory": 1000}
    assert found.spec.node_selector == {"node-role.kubernetes.io/worker": ""}


def test_limits_stand_in_for_missing_requests():
    main = {"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 2, "memory": "1Gi", GPU: 1}}}
    init = {"resources": {"limits": {"memory": "2Gi"}}}
    assert admitted(containers=[main], initContainers=[init]).requests == {
        "pods": 1,
        "cpu": 1000,
        "memory": 2 * GI,
        GPU: 1,
    }


def test_a_pods_own_limit_counts_only_where_its_containers_request_nothing():
    found = admitted(requests={"cpu": 1}, resources={"limits": {"cpu": 4, "memory": "1Gi"}})
    assert found.requests == {"pods": 1, "cpu": 1000, "memory": GI}


def test_a_limit_range_fills_in_new_pods_of_its_namespace():
    limit = {"type": "Container", "default": {"cpu": 2, "memory": "1Gi"}, "defaultRequest": {"cpu": 1}}
    limits = named("LimitRange", "defaults", spec={"limits": [limit, {"type": "Pod", "max": {"cpu": 9}}]})
    assert admitted(limits, requests={}).requests == {"pods": 1, "cpu": 1000, "memory": GI}
    assert admitted(limits, requests={}, meta={"namespace": "other"}).requests == {"pods": 1}
    assert admitted(limits, requests={}, meta={"uid": "1"}).requests == {"pods": 1}


@pytest.mark.parametrize(("host_network", "ports"), [(True, [53]), (False, [])])
def test_ports_on_the_hosts_network(host_network, ports):
    found = admitted(hostNetwork=host_network, containers=[{"ports": [{"containerPort": 53}]}])
    assert [port.number for port in found.shape.host_ports] == ports


CLASSES = (
    named("PriorityClass", "high", value=1000, preemptionPolicy="Never"),
    named("PriorityClass", "usual", value=10, globalDefault=True),
)


@pytest.mark.parametrize(
    ("fields", "priority", "policy"),
    [
        ({"priorityClassName": "high"}, 1000, "Never"),
        ({"priorityClassName": "system-node-critical"}, 2_000_001_000, "PreemptLowerPriority"),
        ({}, 10, "PreemptLowerPriority"),
        ({"meta": {"uid": "older-than-the-class"}}, 0, "PreemptLowerPriority"),
        ({"priorityClassName": "high", "priority": 7}, 7, "PreemptLowerPriority"),
    ],
)
def test_priority(fields, priority, policy):
    found = admitted(*CLASSES, **fields)
    assert (found.priority, found.spec.preemption_policy) == (priority, policy)


def test_another_pod_tells_what_a_missing_priority_class_is_worth():
    running, new = (
        pod("old", priorityClassName="high", priority=5, meta={"uid": "1"}),
        pod("p", priorityClassName="high"),
    )
    assert read(new).unknown_classes == {("PriorityClass", "high")}
    both = read(new, running)
    assert ({found.priority for found in both.pods}, both.unknown_classes) == ({5}, set())


def test_a_runtime_class_adds_its_overhead_selector_and_tolerations():
    scheduling = {"nodeSelector": {"kata": "yes"}, "tolerations": [{"key": "kata", "operator": "Exists"}]}
    kata = named("RuntimeClass", "kata", overhead={"podFixed": {"cpu": "250m"}}, scheduling=scheduling)
    found = admitted(kata, runtimeClassName="kata")
    assert (found.requests["cpu"], found.spec.node_selector) == (350, {"kata": "yes"})
    assert found.tolerates(Taint("kata", "NoSchedule"))


def test_default_tolerations_cover_eviction_and_not_scheduling():
    evicting = Taint(NOT_READY.key, "NoExecute")
    assert admitted().tolerates(evicting)
    assert not admitted().tolerates(NOT_READY)
    assert not admitted(meta={"uid": "1"}).tolerates(evicting)
    assert len(admitted(tolerations=[{"operator": "Exists"}]).spec.tolerations) == 1


def test_label_keys_are_folded_into_the_selector():
    term = {"topologyKey": "z", "labelSelector": {}, "matchLabelKeys": ["app", "absent"], "mismatchLabelKeys": ["tier"]}
    [folded] = admitted(affinity={"podAntiAffinity": {REQUIRED: [term]}}).spec.affinity.pod_anti_affinity.required
    assert str(compile_selector(folded.label_selector)) == "app=web, tier!=1"


def test_a_nodes_capacity_is_its_allocatable():
    assert only(Node, manifest("Node", "n", status={"capacity": {"cpu": 4}})).allocatable == {"cpu": 4000}


@pytest.mark.parametrize("given", [manifest("Namespace", "shop"), pod("p", meta={"namespace": "shop"})])
def test_a_namespace_is_labelled_with_its_name(given):
    assert only(Namespace, given).labels == {"kubernetes.io/metadata.name": "shop"}


@pytest.mark.parametrize(("spec", "class_name"), [({}, "newer"), ({"storageClassName": ""}, "")])
def test_a_claim_gets_the_newest_default_class(spec, class_name):
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    classes = [
        manifest("StorageClass", name, meta=default | {"creationTimestamp": f"{year}-01-01T00:00:00Z"})
        for name, year in (("first", 2024), ("newer", 2025))
    ]
    claim = manifest("PersistentVolumeClaim", "data", spec=spec)
    assert only(PersistentVolumeClaim, claim, manifest("StorageClass", "a"), *classes).class_name == class_name


def test_a_new_volume_is_available_and_a_claim_that_names_one_is_bound():
    assert only(PersistentVolume, manifest("PersistentVolume", "disk")).status.phase == "Available"
    assert only(PersistentVolumeClaim, manifest("PersistentVolumeClaim", "data", spec={"volumeName": "disk"})).bound


def test_an_ephemeral_volume_gets_its_claim():
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}}
    claim = only(PersistentVolumeClaim, pod("p", volumes=[volume]))
    assert (claim.key, claim.class_name, claim.controller.name) == ("default/p-scratch", "fast", "p")


def refusal(*others, **spec):
    manifests = read(*others, {"kind": "Job", "metadata": {"name": "j"}, "spec": {"template": pod("p", **spec)}})
    return manifests.sample(manifests.without_pods[0]).refusal


def stored(kind, name):
    return manifest(kind, name, meta={"uid": name})


def limit_range(**limit):
    return named("LimitRange", "rules", spec={"limits": [{"type": "Container"} | limit]})


def quota(hard, **spec):
    return named("ResourceQuota", "team", spec={"hard": hard, **spec})


def sized(requests, limits):
    return {"containers": [{"name": "main", "resources": {"requests": requests, "limits": limits}}]}


RUNNING = pod("running", requests={"cpu": "2", GPU: 1}, on="a", meta={"uid": "1"})
ONLY_HIGH = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}


@pytest.mark.parametrize(
    ("others", "spec", "words"),
    [
        (
            [limit_range(min={"cpu": "1"})],
            {},
            "LimitRange rules: minimum cpu usage per Container is 1, but request is 100m",
        ),
        (
            [limit_range(max={"cpu": "1"})],
            sized({}, {"cpu": "2"}),
            "maximum cpu usage per Container is 1, but limit is 2",
        ),
        ([limit_range(max={"cpu": "1"})], {}, ""),
        ([limit_range(default={"cpu": "50m"})], {}, "requests 100m cpu, which is more than its limit of 50m"),
        ([limit_range(type="Pod", max={"cpu": "1"})], {}, "per Pod is 1, but no limit is specified"),
        ([limit_range(maxLimitRequestRatio={"cpu": "1.5"})], sized({"cpu": "1"}, {"cpu": "2"}), "provided ratio is 2"),
        ([limit_range(maxLimitRequestRatio={"cpu": "2"})], sized({"cpu": "1"}, {"cpu": "2"}), ""),
        ([quota({"cpu": "2"}), RUNNING], {}, "exceeded quota: team, requested: cpu=100m, used: cpu=2, limited: cpu=2"),
        ([quota({"requests.cpu": "2100m"}), RUNNING], {}, ""),
        ([quota({"pods": "1"}), RUNNING | {"status": {"phase": "Succeeded"}}], {}, ""),
        ([quota({"count/pods": "1"}), RUNNING | {"status": {"phase": "Succeeded"}}], {}, "count/pods=1"),
        ([quota({"pods": "5"}) | {"status": {"used": {"pods": "5"}}}], {}, "used: pods=5"),
        ([quota({f"requests.{GPU}": "1"}), RUNNING], {"requests": {GPU: 1}}, f"requested: requests.{GPU}=1"),
        ([quota({"limits.memory": "1Gi"})], {}, "must specify limits.memory for: main"),
        ([quota({"pods": "0"}, scopes=["BestEffort"])], {}, ""),
        ([quota({"pods": "0"}, scopes=["BestEffort"])], {"requests": {}}, "exceeded quota"),
        ([quota({"pods": "0"}, scopeSelector=ONLY_HIGH), *CLASSES], {}, ""),
        ([quota({"pods": "0"}, scopeSelector=ONLY_HIGH), *CLASSES], {"priorityClassName": "high"}, "exceeded quota"),
        ([stored("PriorityClass", "high")], {"priorityClassName": "hihg"}, "no PriorityClass with name hihg"),
        ([], {"priorityClassName": "unlisted"}, ""),
        ([stored("RuntimeClass", "kata")], {"runtimeClassName": "gvisor"}, 'RuntimeClass "gvisor" not found'),
        ([stored("ServiceAccount", "default")], {"serviceAccountName": "ci"}, 'serviceaccount "ci" not found'),
        ([named("ServiceAccount", "of-a-chart")], {"serviceAccountName": "unlisted"}, ""),
    ],
)
def test_what_the_api_server_refuses(others, spec, words):
    found = refusal(*others, **spec)
    assert words in found
    assert bool(found) == bool(words)
