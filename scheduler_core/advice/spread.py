"""How each Service's pods lie over the zones."""

from collections import Counter

import msgspec

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.groups import members_of
from scheduler_core.cluster.selector_index import NOT_TERMINATING
from scheduler_core.objects.groups import Service
from scheduler_core.objects.node import ZONE
from scheduler_core.simulation.pace import Pace

ByZone = dict[str, int]  # The empty name stands for nodes without a zone.
Spreads = dict[tuple[str, str], ByZone]


class SpreadChange(msgspec.Struct):
    namespace: str
    name: str
    before: ByZone
    after: ByZone


def spreads_of(cluster: Cluster, pace: Pace) -> Spreads:
    zones, spreads = [node.labels.get(ZONE, "") if node else None for node in cluster.nodes.objects], {}
    for service in cluster.store[Service].values():
        if service.spec.selector:
            pace("Counting each Service's pods", 1)
            placed = cluster.placed.pod_counts.select(members_of(service) & NOT_TERMINATING)
            counts = Counter(zone for _, row in placed if (zone := zones[row]) is not None)
            spreads[service.namespace, service.name] = dict(sorted(counts.items()))
    return spreads


def spread_changes(before: Spreads, after: Spreads) -> list[SpreadChange]:
    """Services that lose the largest share of their pods come first."""
    changes = [SpreadChange(*key, before.get(key, {}), after.get(key, {})) for key in sorted(before | after)]
    changes = [change for change in changes if change.before != change.after]
    return sorted(changes, key=lambda one: min((sum(one.after.values()) + 1e-9) / (sum(one.before.values()) + 1e-9), 1))
