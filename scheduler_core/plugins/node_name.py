from collections.abc import Iterator

from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.base import Filter, Rejection


class NodeName(Filter):
    """Keeps a pod that names its node off all others."""

    retry_on = Change.NONE

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if name := pod.spec.node_name:
            others = ~cluster.nodes.named((name,))
            yield Rejection(others, "node(s) didn't match the requested node name", lambda row: f"it names {name}")
