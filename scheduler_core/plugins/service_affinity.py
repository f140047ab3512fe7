from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np

from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.base import Filter, Rejection, Settings
from scheduler_core.plugins.fields import LabelKey
from scheduler_core.plugins.peers import peers_of


class ServiceAffinity(Filter):
    """Keeps a Service's pods on nodes that share the value of a label, such as the region."""

    retry_on = Change.NODE_REMOVED | Change.NODE_LABELS | Change.POD_ADDED | Change.POD_REMOVED | Change.GROUPS

    class Args(Settings):
        affinity_labels: Annotated[
            tuple[LabelKey, ...],
            msgspec.Meta(min_length=1, description="The node labels whose values all pods of a Service share."),
        ]

    args: Args

    def spans_nodes(self, pod: Pod, cluster: Cluster) -> bool:
        return peers_of(pod, cluster) is not None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for key in self.args.affinity_labels:
            if key in pod.spec.node_selector:
                yield _other_than(key, pod.spec.node_selector[key], "its nodeSelector says", cluster)
            elif (value := _value_of_oldest_peer(pod, key, cluster)) is not None:
                yield _other_than(key, value, "its oldest peer is in", cluster)


def _value_of_oldest_peer(pod: Pod, key: str, cluster: Cluster) -> str | None:
    """Peers on Gone nodes have no labels to follow, and are passed over."""
    if (peers := peers_of(pod, cluster)) is None:
        return None
    pod_counts, nodes = cluster.placed.pod_counts, cluster.nodes
    label, rows = nodes.label(key), np.flatnonzero(pod_counts.count(peers) * nodes.present)
    if not len(rows):
        return None
    if not np.ptp(label.codes[rows]):
        return label.at(rows[0])  # They all agree, as this rule sees to, so it does not matter which is oldest.
    located = (placement for placement in pod_counts.select(peers) if nodes.present[placement.row])
    return label.at(min(located, key=lambda placement: (placement.pod.created, placement.pod.name)).row)


def _other_than(key: str, value: str, source: str, cluster: Cluster) -> Rejection:
    label = cluster.nodes.label(key)
    return Rejection(
        ~label.among([value]),
        "node(s) didn't match service affinity",
        lambda row: f"{source} {key}={value}, and the node has {label.at(row) or 'no such label'}",
    )
