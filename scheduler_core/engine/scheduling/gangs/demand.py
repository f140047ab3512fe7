"""What a gang still needs, and a quick upper bound on how much of that the nodes can hold."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, grown
from scheduler_core.cluster.changes import Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Requested
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import CYCLE_WORK, Sliced
from scheduler_core.engine.scheduling.cycle import prepare, run_filters
from scheduler_core.engine.scheduling.retry import barred_nodes, triggers_of
from scheduler_core.framework.gangs import Gang, Topology
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import CPU, MEMORY, Amounts, is_extended
from scheduler_core.policy.policy import Policy
from scheduler_core.policy.profile import Profile

UNLIMITED = 1 << 20  # Members on one node, where the policy checks no resource.


@dataclass(slots=True, eq=False)
class LikeMembers:
    """Waiting members with one spec, such as those of an indexed Job. Once one of them does not fit, none does."""

    pods: list[Pod]
    profile: Profile
    role: str
    topologies: tuple[Topology, ...]
    requests: Amounts  # Only those that the policy checks.
    usable: Mask  # The nodes that refuse them for nothing that other pods could change.
    triggers: set[Trigger]

    @property
    def size(self) -> tuple[int, int, int]:
        extended = sum(amount for resource, amount in self.requests.items() if is_extended(resource))
        return extended, self.requests.get(CPU, 0), self.requests.get(MEMORY, 0)

    def slots(self, cluster: Cluster, emptied: Mask | None = None) -> Column:
        """How many of them each node has room for, if the nodes of `emptied` had no pods."""
        slots: Column = fitted(self.usable, cluster) * UNLIMITED
        for resource, amount in self.requests.items():
            room = cluster.usage.free(resource)
            if emptied is not None:
                room = np.where(emptied, cluster.usage.allocatable(resource), room)
            slots = np.minimum(slots, np.maximum(room, 0) // amount)
        for plugin in self.profile.filters:
            if (most := plugin.slots(self.pods[0], cluster, emptied)) is not None:
                slots = np.minimum(slots, most)
        return slots


Among = dict[LikeMembers, Mask]  # The nodes to which a choice of topology domains confines some of the members.


def fitted(mask: Mask, cluster: Cluster) -> Mask:
    """The cluster may have gained rows since an earlier slice made the mask."""
    return mask if len(mask) == len(cluster.nodes) else grown(mask, len(cluster.nodes))


class Shortfall:
    """Counts down what a gang is missing, as members are placed."""

    def __init__(self, gang: Gang) -> None:
        self._of_any_role, self._by_role = gang.missing, Counter(gang.missing_by_role)

    @property
    def missing(self) -> int:
        return max(self._of_any_role, self._by_role.total())

    @property
    def by_role(self) -> Counter[str]:
        return +self._by_role

    def wants(self, role: str) -> bool:
        return self._by_role[role] > 0 or self._of_any_role > self._by_role.total()

    def count(self, role: str, members: int = 1) -> None:
        self._of_any_role -= members
        self._by_role[role] = max(self._by_role[role] - members, 0)


class Demand:
    def __init__(self, gang: Gang, groups: list[LikeMembers]) -> None:
        self.gang = gang
        # The largest go first, since small members can still use the gaps that large ones leave.
        self.groups = sorted(groups, key=lambda group: (group.pods[0].priority, group.size), reverse=True)
        self.pods = [pod for group in self.groups for pod in group.pods]

    @property
    def shortfall_of_pods(self) -> Shortfall:
        """What would be missing even if every waiting member were placed."""
        shortfall = Shortfall(self.gang)
        for group in self.groups:
            shortfall.count(group.role, len(group.pods))
        return shortfall

    def needed(self) -> list[Pod]:
        shortfall, pods = Shortfall(self.gang), []
        for group in self.groups:
            for pod in group.pods:
                if shortfall.wants(group.role):
                    shortfall.count(group.role)
                    pods.append(pod)
        return pods

    def could_fit(self, cluster: Cluster, among: Among | None = None, emptied: Mask | None = None) -> bool:
        """By resources alone, and with no regard for nominated pods. Only a "no" is certain."""
        shortfall, nodes = Shortfall(self.gang), cluster.nodes.none()
        for group in self.groups:
            slots = group.slots(cluster, emptied)
            if among and group in among:
                slots = slots * fitted(among[group], cluster)
            shortfall.count(group.role, min(int(slots.sum()), len(group.pods)))
            nodes |= slots > 0
        if shortfall.missing or len(self.groups) == 1 or len(self.pods) > self.gang.missing or emptied is not None:
            return not shortfall.missing
        total: Counter[str] = Counter()
        for group in self.groups:
            total.update({resource: amount * len(group.pods) for resource, amount in group.requests.items()})
        free = cluster.usage.free
        return all(
            np.maximum(free(resource)[nodes], 0).sum(dtype=float) >= amount for resource, amount in total.items()
        )


def demand_of(gang: Gang, pods: Iterable[Pod], policy: Policy, cluster: Cluster) -> Sliced[Demand]:
    alike: dict[Hashable, list[Pod]] = {}
    for pod in sorted(pods, key=lambda pod: (len(pod.name), pod.name)):  # So train-2 comes before train-10.
        grouping = (profile := policy.profile_for(pod)).grouping
        role = grouping.role_of(pod) if grouping else ""
        alike.setdefault((role, profile, pod.shape, pod.metadata.annotations, tuple(pod.claims)), []).append(pod)
    groups: list[LikeMembers] = []
    for members in alike.values():
        if len(groups) % 8 == 7:
            yield 8 * CYCLE_WORK
        pod, profile = members[0], policy.profile_for(members[0])
        yield from prepare(pod, profile, cluster)
        groups.append(_like_members(members, profile, cluster))
    return Demand(gang, groups)


def _like_members(pods: list[Pod], profile: Profile, cluster: Cluster) -> LikeMembers:
    pod, infos, grouping = pods[0], NodeInfos(cluster, pods[0]), profile.grouping
    failed, _ = run_filters(pod, profile, cluster, infos)
    checked = {measure.resource for measure in infos.measures if isinstance(measure, Requested)}
    return LikeMembers(
        pods,
        profile,
        grouping.role_of(pod) if grouping else "",
        grouping.topologies_of(pod, cluster) if grouping else (),
        {resource: amount for resource, amount in pod.requests.items() if resource in checked},
        cluster.nodes.present & ~barred_nodes(failed, cluster),
        triggers_of(failed),
    )
