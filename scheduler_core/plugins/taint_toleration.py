from collections.abc import Iterator

from scheduler_core.cluster.arrays import Column, Rows
from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import tainted_against, untolerated
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter, Score
from scheduler_core.framework.results import MAX_SCORE, Rejection, Scores, Topic, share_of_best
from scheduler_core.objects.pod import Pod


class TaintToleration(Filter, Score):
    """Keeps pods off nodes whose taints they do not tolerate, and prefers the fewest PreferNoSchedule taints."""

    retry_on = (ChangeKind.NODE_SPEC,)
    topic = Topic.ADMITTING

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        nodes, tolerations = cluster.nodes, pod.spec.tolerations

        def detail(row: int) -> str:
            return "does not tolerate " + ", ".join(
                map(str, untolerated(nodes[row].spec.taints, tolerations, hard=True))
            )

        yield Rejection(
            tainted_against(nodes, tolerations), "node(s) had untolerated taint(s)", detail, code=Code.TAINT
        )

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores:
        nodes, tolerations = cluster.nodes, pod.spec.tolerations

        def count_soft_taints() -> Column | None:
            counts = nodes.taints.measure(lambda taints: len(untolerated(taints, tolerations, hard=False)))
            return counts if counts.any() else None

        counts = nodes.memo(("soft taints", tolerations), count_soft_taints)
        if counts is None:
            return Scores(0, MAX_SCORE)
        raw = counts[rows]
        return Scores(raw, MAX_SCORE - share_of_best(raw))
