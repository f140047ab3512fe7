"""The Node."""

from functools import lru_cache
from typing import Annotated

import msgspec

from scheduler_core.objects.base import Condition, Model, Object, Value, find_condition
from scheduler_core.objects.quantity import LARGEST, Amounts, Quantity, ResourceList, parse_amounts
from scheduler_core.objects.sharing import shared
from scheduler_core.objects.taints import Taint

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
OLD_REGION = "failure-domain.beta.kubernetes.io/region"


class NodeSpec(Model, gc=False):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Value, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: Annotated[int, msgspec.Meta(le=LARGEST)] = 0


class SystemInfo(Model, gc=False):
    kubelet_version: str = ""


@lru_cache(maxsize=1024)
def _amounts(*quantities: tuple[str, Quantity]) -> Amounts:
    return parse_amounts(dict(quantities))


class NodeStatus(Model, gc=False):
    allocatable: ResourceList = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    node_info: SystemInfo | None = None
    declared_features: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _amounts(*self.allocatable.items())  # A bad quantity fails here, where the decoder can say whose it is.
        self.images = tuple(map(shared, self.images))


class Node(Object):
    plural = "nodes"
    namespaced = False

    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)

    @property
    def allocatable(self) -> Amounts:
        """Like nodes share the result, so do not modify it."""
        return _amounts(*self.status.allocatable.items())

    @property
    def ready_condition(self) -> Condition | None:
        return find_condition(self.status.conditions, "Ready")
