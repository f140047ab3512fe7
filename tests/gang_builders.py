"""Gangs, their PodGroups and queues, as manifests."""

from scheduler_core.policy.loading import read_policy
from tests.builders import GPU, manifest, node, pod

RACK = "example.com/rack"
NAME, MINIMUM = "pod-group.scheduling.sigs.k8s.io/name", "pod-group.scheduling.sigs.k8s.io/min-available"
REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"
VOLCANO_GROUP, VOLCANO_ROLE = "scheduling.k8s.io/group-name", "volcano.sh/task-spec"


def gpu_nodes(count, per_rack=1000, gpus=8, first=0):
    rows = range(first, first + count)
    return [node(f"node-{i}", {RACK: f"rack-{i // per_rack}"}, allocatable={GPU: str(gpus)}) for i in rows]


def gpu_pod(name, gpus=8, labels=None, annotations=None, meta=None, **spec):
    meta = {"annotations": annotations or {}} | (meta or {})
    return pod(name, labels, requests={GPU: str(gpus)}, meta=meta, **spec)


def member(gang_name, index, minimum, gpus=8, **fields):
    labels = {NAME: gang_name, MINIMUM: str(minimum), "index": str(index)}
    return gpu_pod(f"{gang_name}-{index}", gpus, labels, **fields)


def gang(name, size, gpus=8, minimum=None, **fields):
    return [member(name, index, minimum or size, gpus, **fields) for index in range(size)]


def running(name, nodes, gpus=8, minimum=None, **fields):
    return [member(name, i, minimum or len(nodes), gpus, on=f"node-{n}", **fields) for i, n in enumerate(nodes)]


def native_group(name, minimum=None, version="v1beta1", **spec):
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    group = manifest("PodGroup", name, spec={"schedulingPolicy": policy} | spec)
    return group | {"apiVersion": f"scheduling.k8s.io/{version}"}


def coscheduling_group(name, minimum):
    return manifest("CoschedulingPodGroup", name, spec={"minMember": minimum})


def volcano_group(name, minimum, **spec):
    return manifest("VolcanoPodGroup", name, spec={"minMember": minimum} | spec)


def default_policy_with(queues):
    document = read_policy("default")
    [profile] = document["profiles"]
    profile["plugins"]["multiPoint"]["enabled"].append({"name": "Queues"})
    profile["pluginConfig"].append({"name": "Queues", "args": {"queues": queues}})
    return document
