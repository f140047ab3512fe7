from collections.abc import Iterator

from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.taints import CORDON
from scheduler_core.plugins.base import Filter, Rejection


class NodeUnschedulable(Filter):
    """Keeps pods off cordoned nodes, unless they tolerate the cordon."""

    retry_on = Change.NODE_SPEC

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if not pod.tolerates(CORDON):
            yield Rejection(
                cluster.nodes.cordoned, "node(s) were unschedulable", lambda row: "it is marked unschedulable"
            )
