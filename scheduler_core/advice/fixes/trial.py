"""Makes a plan's changes on the cluster, and takes them back. A copy for each trial would take far too long."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from scheduler_core.advice.fixes.edits import Edits, NewNode, NodeEdit, PodEdit, ReplicaEdit
from scheduler_core.advice.machines import daemon_for, node_like
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.affinity import Affinity
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import is_daemon


def edited_pod(pod: Pod, plan: Edits) -> Pod:
    spec = pod.spec
    for edit in plan:
        if isinstance(edit, PodEdit):
            spec = edit.apply(spec)
    return pod if spec is pod.spec else Pod(metadata=pod.metadata, spec=spec, status=pod.status)


def edited_replicas(cluster: Cluster, plan: Edits) -> list[Pod]:
    pods: dict[str, Pod] = {}
    for edit in plan:
        if isinstance(edit, ReplicaEdit):
            pod = pods.get(edit.uid) or cluster.pods[edit.uid]
            pods[edit.uid] = Pod(metadata=pod.metadata, spec=edit.apply(pod.spec), status=pod.status)
    return list(pods.values())


def edited_nodes(cluster: Cluster, plan: Edits) -> list[Node]:
    def existing(name: str) -> Node:
        return cluster.nodes[cluster.nodes.row_of[name]]

    nodes = {edit.node: node_like(existing(edit.model), edit.node) for edit in plan if isinstance(edit, NewNode)}
    for edit in plan:
        if isinstance(edit, NodeEdit):
            nodes[edit.node] = edit.apply(nodes.get(edit.node) or existing(edit.node))
    return list(nodes.values())


@contextmanager
def cluster_changed(cluster: Cluster, plan: Edits) -> Iterator[None]:
    with cluster.transaction():
        for obj in (*edited_nodes(cluster, plan), *edited_replicas(cluster, plan)):
            cluster.apply(obj)
        for edit in plan:
            for daemon in _daemons(cluster, edit) if isinstance(edit, NewNode) else ():
                cluster.apply(daemon)
        yield


def _daemons(cluster: Cluster, new: NewNode) -> list[Pod]:
    """The DaemonSet pods that a new node would get. They have no labels, so that no fix relies on their company."""
    daemons = []
    for pod in filter(is_daemon, cluster.placed.by_row[cluster.nodes.row_of[new.model]].values()):
        copy = daemon_for(pod, new.node)
        bare = Pod(metadata=replace(copy.metadata, labels={}), spec=replace(copy.spec, affinity=Affinity()))
        daemons.append(bare.placed_on(new.node))
    return daemons
