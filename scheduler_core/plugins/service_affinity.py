from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np

from scheduler_core.cluster.changes import ChangeKind, PodChange, Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Matching
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.arguments import LabelKey, Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection, Topic
from scheduler_core.objects.groups import Service
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector
from scheduler_core.plugins.peers import peers_of


class ServiceAffinity(Filter):
    """Keeps a Service's pods on nodes that share the value of a label, such as the region."""

    retry_on = (ChangeKind.NODE_REMOVED, ChangeKind.NODE_LABELS, ChangeKind.POD_ADDED, ChangeKind.POD_REMOVED)
    spans_nodes = True
    reads = (Service,)
    topic = Topic.SELECTED

    class Args(Settings):
        affinity_labels: Annotated[
            tuple[LabelKey, ...],
            msgspec.Meta(min_length=1, description="The node labels whose values all pods of a Service share."),
        ]

    args: Args

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        for key in self.args.affinity_labels:
            if key in pod.spec.node_selector:
                yield _other_than(
                    key, pod.spec.node_selector[key], "its nodeSelector says", cluster, (ChangeKind.NODE_LABELS,)
                )
            elif (peers := peers_of(pod, cluster)) and (value := _value_of_oldest(peers, key, cluster)) is not None:
                moves = (PodChange(kind, Matching(peers)) for kind in (ChangeKind.POD_ADDED, ChangeKind.POD_REMOVED))
                yield _other_than(key, value, "its oldest peer is in", cluster, (Service, *moves))


def _value_of_oldest(peers: Selector, key: str, cluster: Cluster) -> str | None:
    """Peers on Gone nodes have no labels to follow, and are passed over."""
    pod_counts, nodes = cluster.placed.pod_counts, cluster.nodes
    label, rows = nodes.label(key), np.flatnonzero(pod_counts.count(peers) * nodes.present)
    if not len(rows):
        return None
    if not np.ptp(label.codes[rows]):
        return label.at(rows[0])  # All peers share the value, so there is no need to find the oldest.
    located = (placement for placement in pod_counts.select(peers) if nodes.present[placement.row])
    return label.at(min(located, key=lambda placement: (placement.pod.created, placement.pod.name)).row)


def _other_than(key: str, value: str, source: str, cluster: Cluster, retry_on: tuple[Trigger, ...]) -> Rejection:
    label = cluster.nodes.label(key)
    return Rejection(
        ~label.among([value]),
        "node(s) didn't match service affinity",
        lambda row: f"{source} {key}={value}, and the node has {label.at(row) or 'no such label'}",
        retry_on=retry_on,
        code=Code.SERVICE_AFFINITY,
    )
