"""The edits that no plugin offers, and what the objects look like once a plan's edits are made."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.advice.fixes.patches import Json
from scheduler_core.advice.machines import PLAIN_WORKER, daemon_for, node_like, slices_for, unused_names
from scheduler_core.advice.moving import Move
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.fixes.edits import ClaimEdit, Edit, Edits, NewNode, NodeEdit, PodEdit, ReplicaEdit
from scheduler_core.objects.affinity import Affinity
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import ResourceSlice
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.workloads import Strategy, is_daemon

E = TypeVar("E", bound=Edit)
NEW_NODE = "new-node"  # New nodes are numbered from this.


@dataclass(frozen=True, kw_only=True)
class StrategyEdit(Edit):
    """Lets the rollout of a Deployment or DaemonSet stop old pods sooner."""

    strategy: Strategy = field(compare=False)
    patch: Json = field(compare=False)  # Of the workload's `spec`.


@dataclass(frozen=True, kw_only=True)
class MoveEdit(Edit):
    """Evicts pods from one node, which is kept for the pod that waits."""

    waiting: Pod = field(compare=False)
    moves: tuple[Move, ...] = field(compare=False)

    @property
    def node(self) -> str:
        return self.moves[0].from_node


@dataclass(frozen=True, kw_only=True)
class ObjectEdit(Edit):
    """Changes an object that admission consults, such as a quota."""

    edited: Object = field(compare=False)
    patch: Json | None = field(compare=False)  # None if the object is new, and needs nothing but its name.


def edits_of(kind: type[E], plan: Edits) -> list[E]:
    return [edit for edit in plan if isinstance(edit, kind)]


def edited_spec(spec: PodSpec, plan: Edits) -> PodSpec:
    for edit in edits_of(PodEdit, plan):
        spec = edit.apply(spec)
    return spec


def edited_pod(pod: Pod, plan: Edits) -> Pod:
    spec = edited_spec(pod.spec, plan)
    if spec is pod.spec:
        return pod
    # A pod that names another template is made anew, and so are its claims.
    status = (
        pod.status
        if spec.resource_claims == pod.spec.resource_claims
        else replace(pod.status, resource_claim_statuses=())
    )
    return Pod(metadata=pod.metadata, spec=spec, status=status)


def edited_replicas(cluster: Cluster, plan: Edits) -> list[Pod]:
    follows = {(edit.uid, edit.follows) for edit in edits_of(ReplicaEdit, plan)}
    return [
        edited_pod(cluster.pods[uid], tuple(edit for edit in plan if (uid, edit.slot) in follows))
        for uid in dict.fromkeys(edit.uid for edit in edits_of(ReplicaEdit, plan))
    ]


def edited_nodes(cluster: Cluster, plan: Edits) -> list[Node]:
    def existing(name: str) -> Node:
        return cluster.nodes[cluster.nodes.row_of[name]]

    new = edits_of(NewNode, plan)
    nodes = {edit.node: node_like(existing(edit.model) if edit.model else PLAIN_WORKER, edit.node) for edit in new}
    for edit in edits_of(NodeEdit, plan):
        nodes[edit.node] = edit.apply(nodes.get(edit.node) or existing(edit.node))
    for added in new:
        names = (name for name in unused_names(NEW_NODE, cluster.nodes.row_of) if name != added.node)
        nodes |= {name: node_like(nodes[added.node], name) for name in islice(names, added.count - 1)}
    return list(nodes.values())


def new_daemons(cluster: Cluster, plan: Edits, nodes: list[Node]) -> list[Pod]:
    """The DaemonSet pods that the new ones of `nodes` get. They have no labels, so that no fix relies on them."""
    daemons = []
    for model in filter(None, (edit.model for edit in edits_of(NewNode, plan))):
        for pod in filter(is_daemon, cluster.placed.by_row[cluster.nodes.row_of[model]].values()):
            for copy in (daemon_for(pod, node.name) for node in nodes if not cluster.nodes.get(node.name)):
                spec = replace(copy.spec, affinity=Affinity())
                daemons.append(Pod(metadata=replace(copy.metadata, labels={}), spec=spec))
    return daemons


def new_device_objects(cluster: Cluster, plan: Edits, nodes: list[Node]) -> list[Object]:
    """The plan's copies of claims and templates, and the slices that drivers publish for the new ones of `nodes`."""
    objects: list[Object] = [edit.copy for edit in edits_of(ClaimEdit, plan)]
    for model in filter(None, (edit.model for edit in edits_of(NewNode, plan))):
        new = [node.name for node in nodes if not cluster.nodes.get(node.name)]
        objects += slices_for(new, model, cluster.store[ResourceSlice].values())
    return objects


@contextmanager
def cluster_changed(cluster: Cluster, plan: Edits) -> Iterator[None]:
    """The cluster with the plan's changes to nodes and running pods made at once, as no controller would."""
    nodes = edited_nodes(cluster, plan)
    moved = [move.pod.placed_on(move.to_node) for edit in edits_of(MoveEdit, plan) for move in edit.moves]
    added = *new_daemons(cluster, plan, nodes), *new_device_objects(cluster, plan, nodes)
    replicas = edited_replicas(cluster, plan)
    with cluster.transaction():
        for pod in (*moved, *(replicas if edits_of(ClaimEdit, plan) else ())):
            cluster.remove(cluster.pods[pod.uid])  # This frees its devices. Only a trial gives it others.
        for obj in (*nodes, *added, *replicas, *moved):
            cluster.apply(obj)
        yield
