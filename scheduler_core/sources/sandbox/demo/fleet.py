"""The demo's nodes, and the ways in which they fail."""

from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.base import Condition, Labels, Meta
from scheduler_core.objects.devices import Device, DeviceAttribute, ResourcePool, ResourceSlice, ResourceSliceSpec
from scheduler_core.objects.node import HOSTNAME, REGION, ZONE, Node, NodeSpec, NodeStatus
from scheduler_core.objects.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, ResourceList
from scheduler_core.objects.taints import UNREACHABLE, Taint
from scheduler_core.simulation.api_server import ApiServer
from scheduler_core.simulation.controllers.nodes import cordoned

GPU = "nvidia.com/gpu"
VIDEO_DRIVER = "video.example.com"
POOL = "pool"
_REGION = "eu-west-1"


class DemoPool(NamedTuple):
    size: int
    cores: int
    gibibytes: int
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    gpus: int = 0
    video_cards: tuple[str, ...] = ()  # Their models.


POOLS = {
    "control": DemoPool(3, 4, 16, taints=(Taint("node-role.kubernetes.io/control-plane", "NoSchedule"),)),
    "general": DemoPool(21, 8, 32),
    "spot": DemoPool(6, 8, 32),
    "highmem": DemoPool(6, 16, 128, {"disktype": "ssd"}),
    "batch": DemoPool(2, 16, 64, taints=(Taint("dedicated", "NoSchedule", "batch"),)),
    "gpu": DemoPool(2, 16, 128, taints=(Taint(GPU, "NoSchedule", "present"),), gpus=4),
    "training": DemoPool(
        2,
        32,
        256,
        taints=(Taint("dedicated", "NoSchedule", "training"),),
        gpus=8,
        video_cards=("large", "large", "small"),
    ),
}


class Fleet:
    def __init__(self, server: ApiServer) -> None:
        self._server, self._world = server, server.world
        for name, pool in POOLS.items():
            for index in range(pool.size):
                self.report_ready(self.join(name, _REGION + "abc"[index % 3]))
        self._world.put(cordoned(self.in_pool("general")[-1]))

    def in_pool(self, pool: str) -> list[Node]:
        return [node for node in self._world.all(Node) if node.labels[POOL] == pool and not node.spec.unschedulable]

    def join(self, pool: str, zone: str) -> Node:
        """A new node, whose kubelet has not reported yet."""
        name = self._server.generate_name(f"{pool}-{zone[-2:]}", Node)
        labels = {HOSTNAME: name, REGION: _REGION, ZONE: zone, POOL: pool, "kubernetes.io/arch": "amd64"}
        meta = Meta(name=name, labels=labels | POOLS[pool].labels)
        if models := POOLS[pool].video_cards:
            self._server.create(_slice_of(name, models))
        return self._server.create(Node(metadata=meta, spec=NodeSpec(taints=POOLS[pool].taints)))

    def report_ready(self, node: Node) -> None:
        self._report(node, "True", "KubeletReady", "kubelet is posting ready status")

    def lose_gpus(self, node: Node) -> None:
        """As a kubelet reports after a restart, until its device plugin has registered again."""
        self._world.put(replace(node, status=replace(node.status, allocatable=_allocatable(node) | {GPU: 0})))

    def fall_silent(self, node: Node) -> None:
        self._report(node, "Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")

    def taint_unreachable(self, node: Node) -> None:
        if current := self._world.current(node):
            self._world.put(replace(current, spec=NodeSpec(taints=(*current.spec.taints, UNREACHABLE))))

    def _report(self, node: Node, ready: str, reason: str, message: str) -> None:
        now = self._world.now
        condition = Condition(type="Ready", status=ready, reason=reason, message=message, last_transition_time=now)
        self._world.put(replace(node, status=NodeStatus(allocatable=_allocatable(node), conditions=(condition,))))


def _slice_of(node: str, models: tuple[str, ...]) -> ResourceSlice:
    cards = (
        Device(name=f"card-{n}", attributes={"model": DeviceAttribute(string=each)}) for n, each in enumerate(models)
    )
    spec = ResourceSliceSpec(driver=VIDEO_DRIVER, pool=ResourcePool(node), node_name=node, devices=tuple(cards))
    return ResourceSlice(metadata=Meta(name=f"{node}-video"), spec=spec)


def _allocatable(node: Node) -> ResourceList:
    """The machine, less what the system reserves."""
    pool = POOLS[node.labels[POOL]]
    resources: ResourceList = {
        CPU: f"{pool.cores * 1000 - 90}m",
        MEMORY: f"{pool.gibibytes - 2}Gi",
        EPHEMERAL_STORAGE: "90Gi",
        PODS: 110,
    }
    return resources | ({GPU: pool.gpus} if pool.gpus else {})
