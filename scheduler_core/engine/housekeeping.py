"""What happens to nodes by the mere passing of time."""

from scheduler_core.cluster.changes import Change
from scheduler_core.engine.context import Context
from scheduler_core.plugins.node_health import NodeHealth


def age_nodes(context: Context, since: float) -> None:
    """Forgets idle nodes that are Gone, reports others as dormant, and wakes pods when a grace period ends."""
    cluster, forget_after = context.cluster, context.forget_after
    for row, idle_since in list(cluster.states.idle_since.items()):
        if (until := idle_since + forget_after) > cluster.now:
            continue
        if not cluster.nodes.present[row]:
            cluster.forget_node(row)
        elif until > since:
            cluster.changed_nodes.add(cluster.nodes.names[row])
    for plugin in context.policy.filters(NodeHealth):
        grace = plugin.args.out_of_sync_grace_sec
        if any(since < shortage.since + grace <= cluster.now for shortage in cluster.states.shortages.values()):
            context.changed(Change.NODE_HEALTH)
