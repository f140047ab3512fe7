from collections.abc import Iterator

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection, Topic
from scheduler_core.objects.pod import Pod


class NodeName(Filter):
    """Keeps a pod that names its node off all others."""

    retry_on = ()
    topic = Topic.SELECTED

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        if name := pod.spec.node_name:
            others = ~cluster.nodes.named((name,))
            yield Rejection(
                others, "node(s) didn't match the requested node name", lambda row: f"it names {name}", code=Code.PINNED
            )
