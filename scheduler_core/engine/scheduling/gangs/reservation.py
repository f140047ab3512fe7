"""Keeps room for a gang that has waited long, so that smaller and later pods cannot take each gap as it opens."""

from collections.abc import Set

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import Sliced
from scheduler_core.engine.scheduling.gangs.demand import Demand, demand_of
from scheduler_core.engine.scheduling.gangs.room import find_room
from scheduler_core.engine.scheduling.preemption.handle import without_limits
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.review import Reviewer
from scheduler_core.framework.preemption import VictimRule
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy

ABOVE_ANY_PRIORITY = 1 << 31
RUN_FOR_EVER = frozenset(("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"))


def ends_by_itself(pod: Pod) -> bool:
    owner = pod.controller
    return pod.deleting or not (pod.is_static or (owner is not None and owner.kind in RUN_FOR_EVER))


class _NoReview(Reviewer):
    """These pods are only waited for, so no plugin has anything to protect."""

    def review(self, victims: list[Pod]) -> list[Pod] | None:
        return victims


def room_to_keep(
    demand: Demand, cluster: Cluster, history: EvictionHistory, yielding: Set[str]
) -> Sliced[dict[str, int]]:
    """By UID, each needed member's row once the pods that end by themselves have ended. Empty if that is not enough."""
    own = demand.gang.members.placed
    rule = VictimRule(ABOVE_ANY_PRIORITY, only=lambda pod: pod.uid not in own and ends_by_itself(pod))
    reviewer = _NoReview(demand.needed(), demand.groups[0].profile, rule, cluster, history)
    room = yield from find_room(demand, cluster, reviewer, history, yielding, to_evict=False)
    return room.rows if room else {}


def limit_to_keep(
    demand: Demand, policy: Policy, cluster: Cluster, history: EvictionHistory, yielding: Set[str]
) -> Sliced[dict[str, int]]:
    """As `room_to_keep`, for a gang that a limit holds. Empty too if those pods' end would not free enough of that."""
    with cluster.transaction():
        for uid in yielding:
            if uid in cluster.nominated:
                cluster.nominate(cluster.pods[uid], "")
        lacks = policy.queue_sort.lacks(demand.pods[0], cluster)
    own = demand.gang.members.placed
    for amount, held in lacks:
        if sum(each for uid, each in held.items() if uid not in own and ends_by_itself(cluster.pods[uid])) < amount:
            return {}
    yield sum(len(lack.held) for lack in lacks)
    unlimited = yield from demand_of(demand.gang, demand.pods, without_limits(policy), cluster)
    return (yield from room_to_keep(unlimited, cluster, history, frozenset()))
