from collections.abc import Iterator
from math import inf
from typing import Annotated

import msgspec

from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.arguments import Count, Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection, Topic
from scheduler_core.objects.pod import Pod


class NodeHealth(Filter):
    """Keeps pods off nodes that are not ready, even before their taint arrives, and off nodes that are out of sync."""

    retry_on = (ChangeKind.NODE_HEALTH,)
    is_root_cause = True  # The taints of a node that is down are only a result of that.
    topic = Topic.ADMITTING

    class Args(Settings):
        forget_after_sec: Annotated[
            Count, msgspec.Meta(description="Seconds after which a node without pods that is not Ready is put away.")
        ] = 900
        out_of_sync_grace_sec: Annotated[
            Count,
            msgspec.Meta(description="Seconds after which an out-of-sync node takes pods that need nothing it lacks."),
        ] = 300

    args: Args

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        nodes, states = cluster.nodes, cluster.states
        unready = nodes.memo(
            ("unready", pod.spec.tolerations),
            lambda: nodes.readiness_taints.where(lambda taint: not pod.tolerates(taint)),
        )
        yield Rejection(unready, "node(s) were not ready", lambda row: states.health[row].why, code=Code.NOT_READY)

        if states.shortages:
            barred, until = nodes.none(), inf
            # DaemonSet and system-critical pods need not wait: one may be the device plugin that repairs the node.
            grace = 0 if pod.is_node_agent else self.args.out_of_sync_grace_sec
            for row, shortage in states.shortages.items():
                needs_it = not pod.requests.keys().isdisjoint(shortage.resources)
                in_grace = cluster.now < shortage.since + grace
                barred[row] = needs_it or in_grace
                if in_grace and not needs_it:
                    until = min(until, shortage.since + grace)
            yield Rejection(
                barred,
                "node(s) were out of sync",
                lambda row: states.shortages[row].description,
                until=until,
                code=Code.OUT_OF_SYNC,
            )
