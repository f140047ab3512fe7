"""Which pods the rules cannot tell apart, so that replicas share one answer."""

from collections.abc import Hashable

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod


def pod_signature(pod: Pod, cluster: Cluster) -> Hashable:
    owner = pod.controller
    return (
        pod.shape,
        pod.namespace,
        frozenset(pod.labels.items()),
        pod.metadata.annotations,
        tuple(pod.claims),
        owner and (owner.kind, owner.name),
        pod.uid in cluster.nominated and pod.uid,
    )
