from collections.abc import Iterator

from scheduler_core.cluster.arrays import any_node
from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.managed import is_control_plane
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes import node_edits
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection, Topic
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.taints import CORDON


class NodeUnschedulable(Filter):
    """Keeps pods off cordoned nodes, unless they tolerate the cordon."""

    retry_on = (ChangeKind.NODE_SPEC,)
    topic = Topic.ADMITTING

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        if any_node(cluster.nodes.cordoned) and not pod.tolerates(CORDON):
            yield Rejection(
                cluster.nodes.cordoned,
                "node(s) were unschedulable",
                lambda row: "it is marked unschedulable",
                code=Code.CORDON,
            )

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        if not is_control_plane(refusing.node):
            yield [(node_edits.uncordon(refusing.node.name),)]
