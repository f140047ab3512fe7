"""A new node like an existing one."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import count, product

from msgspec.structs import replace

from scheduler_core.cluster.managed import is_managed_taint, is_role_label
from scheduler_core.objects.base import Condition, Meta
from scheduler_core.objects.devices import ResourceSlice
from scheduler_core.objects.node import HOSTNAME, Node, NodeSpec, NodeStatus
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.taints import Taint

_NAMES_ITS_NODE = re.compile("(host|node|name)[^/]*$")  # As does kubernetes.io/hostname, and many a CSI driver's key.
PLAIN_WORKER = Node(
    metadata=Meta(name="worker", labels={HOSTNAME: "worker"}), status=NodeStatus(allocatable={"pods": "110"})
)


def unused_names(stem: str, taken: Container[str]) -> Iterator[str]:
    return (name for number in count(1) if (name := f"{stem}-{number}") not in taken)


def node_like(model: Node, name: str) -> Node:
    """A node as the model's pool would make it: ready, with no images, and without taints that mark a state."""
    own = {model.name, model.labels.get(HOSTNAME)}
    labels = {
        key: name if value in own and _NAMES_ITS_NODE.search(key) else value for key, value in model.labels.items()
    }
    taints = tuple(taint for taint in model.spec.taints if _is_the_pools(taint))
    status = replace(model.status, conditions=(Condition(type="Ready", status="True"),), images=())
    return Node(metadata=Meta(name=name, labels=labels), spec=NodeSpec(taints=taints), status=status)


def _is_the_pools(taint: Taint) -> bool:
    """Whether every node of the pool or role has the taint, as opposed to one node in some state."""
    return not is_managed_taint(taint) or is_role_label(taint.key) or taint.key == "CriticalAddonsOnly"


def slices_for(nodes: Iterable[str], model: str, slices: Iterable[ResourceSlice]) -> Iterator[ResourceSlice]:
    """The devices that drivers would publish for new nodes like the model, in pools of their own."""
    own = [each for each in slices if each.spec.node_name == model]
    for node, each in product(nodes, own):
        spec = replace(each.spec, node_name=node, pool=replace(each.spec.pool, name=f"{node}/{each.spec.pool.name}"))
        yield ResourceSlice(metadata=Meta(name=f"{node}-{each.name}"), spec=spec)


def daemon_for(pod: Pod, node: str) -> Pod:
    """The copy of a daemon that a new node would run before any other pod."""
    name = f"{pod.name}-{node}"
    meta = replace(pod.metadata, name=name, uid=f"{pod.uid}/{node}")
    return Pod(metadata=meta, spec=replace(pod.spec, node_name=node))
