"""A small cluster with something to see on every page."""

from scheduler_core.objects.node import ZONE
from tests.builders import GPU, enabling, node, owned_by, pod, policy, service
from tests.gang_builders import RACK, REQUIRED_TOPOLOGY, gang, gpu_nodes, gpu_pod
from tests.stage import Stage

PAGES = (
    "/",
    "/workloads/",
    "/workloads/default/replicaset/batch/",
    "/pods/",
    "/pods/default/huge/",
    "/pods/default/web-0/",
    "/nodes/",
    "/nodes/a1/",
    "/services/",
    "/services/default/web/",
    "/decisions/",
    "/status-updates/",
)
TEAMS_PAGES = ("/queues/", "/queues/research/", "/workloads/vision/gang/train/")
GPU_TAINT = {"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}
PLUGINS = {
    "NodeHealth": {"forgetAfterSec": 300},
    "ServiceSpreading": {},
    "ServiceAntiAffinity": {"label": ZONE},
    "StatusRateLimit": {"minPodNum": 5, "minIntervalSec": 3600},
}
POLICY = policy(enabling(**PLUGINS))
QUEUES = [
    {"name": "research", "limit": {GPU: 64}},
    {"name": "vision", "parent": "research", "namespaces": ["vision"], "guarantee": {GPU: 4}},
    {"name": "speech", "parent": "research", "namespaces": ["speech"], "guarantee": {GPU: 16}},
]


def replica(owner, index, labels=None, **spec):
    labels = {"app": owner, "pod-template-hash": "v1"} | (labels or {})
    return pod(f"{owner}-{index}", labels, meta=owned_by("ReplicaSet", owner), **spec)


def open_shop(document=POLICY):
    """`web` runs in two zones and `db` in one. `huge` and three `batch` pods fit nowhere, and have a status held."""
    stage = Stage(
        node("a1", {ZONE: "a"}),
        node("a2", {ZONE: "a"}),
        node("b1", {ZONE: "b"}, allocatable={"cpu": "5"}),
        node("gpu", {ZONE: "b", "pool": "gpu"}, taints=[GPU_TAINT]),
        node("broken", {ZONE: "b"}, ready="False"),
        service("web", {"app": "web"}),
        service("db", {"app": "db"}),
        *(replica("web", index) for index in range(4)),
        *(replica("db", index, nodeSelector={ZONE: "a"}) for index in range(2)),
        policy=document,
    )
    stage.wait(2)
    stage.put(
        pod("huge", {"tier": "heavy"}, requests={"cpu": "6"}),
        *(replica("batch", index, nodeSelector={"pool": "spot"}) for index in range(3)),
        pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
        pod("foreign", schedulerName="volcano"),
    )
    stage.wait(2)
    stage.put(node("a3", {ZONE: "a"}, allocatable={"cpu": "1"}))
    stage.wait(320, step=160)
    return stage


def open_shop_with_teams():
    """Also, `vision` borrows GPUs from `speech`, and its gang `train` fits in no rack."""
    stage, vision = open_shop(policy(enabling(**PLUGINS, Queues={"queues": QUEUES}))), {"namespace": "vision"}
    stage.put(*gpu_nodes(5, per_rack=3), gpu_pod("sweep", meta=vision))
    stage.put(*gang("train", 4, annotations={REQUIRED_TOPOLOGY: RACK}, meta=vision))
    stage.wait(2)
    return stage
