"""A small cluster with something to see on every page."""

from scheduler_core.objects.node import ZONE
from tests.builders import enabling, node, owned_by, pod, policy, service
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
GPU_TAINT = {"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}
POLICY = policy(
    enabling(
        NodeHealth={"forgetAfterSec": 300},
        ServiceSpreading={},
        ServiceAntiAffinity={"label": ZONE},
        StatusRateLimit={"minPodNum": 5, "minIntervalSec": 3600},
    )
)


def replica(owner, index, labels=None, **spec):
    labels = {"app": owner, "pod-template-hash": "v1"} | (labels or {})
    return pod(f"{owner}-{index}", labels, meta=owned_by("ReplicaSet", owner), **spec)


def open_shop():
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
        policy=POLICY,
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
