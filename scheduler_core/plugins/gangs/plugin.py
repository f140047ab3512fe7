from collections import Counter
from collections.abc import Collection, Iterator
from typing import Annotated

import msgspec

from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.arguments import Count, Settings
from scheduler_core.framework.gangs import Gang, GangKey, Members, Topology
from scheduler_core.framework.hooks import Grouping, VictimReview
from scheduler_core.framework.preemption import Eviction
from scheduler_core.framework.results import Rejection, reject_pod
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.gangs import joining, status
from scheduler_core.plugins.gangs.joining import NATIVE, POD_GROUP_KINDS, GangSpec, Undefined
from scheduler_core.plugins.gangs.members import GangMembers
from scheduler_core.plugins.gangs.pod_groups import PodGroup, VolcanoPodGroup

NO_POD_GROUP, GANG_TOPOLOGY = "no-pod-group", "gang-topology"  # The codes of its rejections.
VOLCANO_SCHEDULER = "volcano"


class GangScheduling(Grouping, VictimReview):
    """Binds no member of a gang until its minimum can be placed at once, and evicts no gang by half."""

    retry_on = (ChangeKind.NODE_LABELS,)
    reads = tuple(POD_GROUP_KINDS.values())
    indexes = (GangMembers,)

    class Args(Settings):
        reserve_after_sec: Annotated[
            Count, msgspec.Meta(description="After this long, room is kept for the first gang that waits.")
        ] = 300
        native_only: Annotated[
            bool, msgspec.Meta(description="Heed only spec.schedulingGroup, as kube-scheduler does.")
        ] = False

    args: Args

    @property
    def reserve_after(self) -> float:
        return self.args.reserve_after_sec

    def gang_key(self, pod: Pod) -> GangKey | None:
        key = joining.gang_key(pod)
        return key if key and (key.api == NATIVE or not self.args.native_only) else None

    def gang_of(self, pod: Pod, cluster: Cluster) -> Gang | None:
        if joining.gang_key(pod) is None:  # As for most pods, which are asked about several times each.
            return None
        key, spec = self._spec_of(pod, cluster)
        if key is None or not isinstance(spec, GangSpec) or not spec.minimum:
            return None
        members = cluster.index(GangMembers).by_gang.get(key) or Members()
        missing, by_role = _shortfall(spec, _present(members, pod))
        minimum = max(spec.minimum, sum(spec.role_minimums.values()))
        return Gang(key, minimum, missing, by_role, members, joining.triggers_for(key), joining.selector_of(pod, key))

    def members_of_gangs(self, cluster: Cluster) -> Collection[Members]:
        return cluster.index(GangMembers).by_gang.values()

    def role_of(self, pod: Pod) -> str:
        return joining.role_of(pod)

    def topologies_of(self, pod: Pod, cluster: Cluster) -> tuple[Topology, ...]:
        (_, spec), annotations = self._spec_of(pod, cluster), pod.metadata.annotations
        if not isinstance(spec, GangSpec):
            return ()
        wanted = (
            Topology(spec.topology_label, required=True, whole_gang=True),
            Topology(annotations.required_topology or "", required=True),
            Topology(annotations.preferred_topology or "", required=False),
        )
        return tuple(topology for topology in wanted if topology.label)

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        key, spec = self._spec_of(pod, cluster)
        if key is None:
            return
        if isinstance(spec, Undefined):
            retry_on = joining.triggers_for(key) or self.retry_on
            yield reject_pod(cluster, spec.reason, spec.detail, retry_on)._replace(code=NO_POD_GROUP)
        for topology in self.topologies_of(pod, cluster):
            if topology.required:
                yield from self._outside_the_domain(key, topology, cluster)

    def has_a_say(self, cluster: Cluster) -> bool:
        return bool(cluster.index(GangMembers).by_gang)

    def review_victims(self, eviction: Eviction, cluster: Cluster) -> list[Pod] | None:
        by_gang = cluster.index(GangMembers).by_gang
        lost: dict[GangKey, dict[str, Pod]] = {}
        for victim in eviction.victims if by_gang else ():
            if (key := self.gang_key(victim)) in by_gang and victim.uid in by_gang[key].placed:
                lost.setdefault(key, {})[victim.uid] = victim
        if not lost:
            return eviction.victims
        if self.gang_key(eviction.preemptors[0]) in lost:
            return None
        victims = list(eviction.victims)
        for key, pods in lost.items():
            placed = by_gang[key].placed
            gone = pods | {uid: placed[uid] for uid in placed.keys() & eviction.leaving}
            if self._goes_whole(by_gang[key], list(gone.values()), cluster):
                victims += (pod for uid, pod in placed.items() if uid not in gone)
        return victims

    def with_outcome(self, key: GangKey, why_waiting: str, cluster: Cluster) -> Object | None:
        group = cluster.store[PodGroup].get(f"{key.namespace}/{key.name}") if key.api == NATIVE else None
        return status.with_condition(group, why_waiting, cluster.now) if group else None

    def admitted(self, group: Object, scheduler_name: str) -> Object | None:
        if scheduler_name == VOLCANO_SCHEDULER and isinstance(group, VolcanoPodGroup) and not self.args.native_only:
            return status.enqueued(group)
        return None

    def _spec_of(self, pod: Pod, cluster: Cluster) -> tuple[GangKey | None, GangSpec | Undefined | None]:
        key = self.gang_key(pod)
        return key, joining.spec_of(pod, key, cluster) if key else None

    def _goes_whole(self, members: Members, gone: list[Pod], cluster: Cluster) -> bool:
        _, spec = self._spec_of(gone[0], cluster)
        if not isinstance(spec, GangSpec):
            return False
        if spec.disrupted_whole is not None:
            return spec.disrupted_whole
        return _shortfall(spec, _present(members, gone[0]) - Counter(map(joining.role_of, gone)))[0] > 0

    def _outside_the_domain(self, key: GangKey, topology: Topology, cluster: Cluster) -> Iterator[Rejection]:
        """Once a member is placed, its node's value of the label is the gang's."""
        index, label = cluster.index(GangMembers), topology.label
        column = cluster.nodes.label(label)
        yield Rejection(
            ~column.given,
            "node(s) didn't have the gang's topology label",
            lambda row: f"has no label {label}",
            retry_on=self.retry_on,
            code=GANG_TOPOLOGY,
        )
        peers = (index.by_gang.get(key) or Members()).placed if topology.whole_gang else index.placed_within(key, label)
        if domain := next(filter(None, (column.at(cluster.placed.by_uid[uid].row) for uid in peers)), None):
            yield Rejection(
                column.given & (column.codes != column.code_of(domain)),
                "node(s) were outside the gang's topology domain",
                lambda row: f"has {label}={column.at(row)}, and gang {key.name} is in {domain}",
                retry_on=self.retry_on,
                code=GANG_TOPOLOGY,
            )


def _present(members: Members, pod: Pod) -> Counter[str]:
    """By role, the members that count towards the minimum.

    Those that have succeeded count for the other pods of their own controller. Else a Job's last pod could never be
    replaced, or the pods of last night's Job would let tonight's start by half.
    """
    owner = pod.controller
    succeeded = members.succeeded_by_owner.get(owner.uid) if owner else None
    return members.placed_by_role + succeeded if succeeded else members.placed_by_role


def _shortfall(spec: GangSpec, present: Counter[str]) -> tuple[int, dict[str, int]]:
    by_role = {role: least - present[role] for role, least in spec.role_minimums.items() if least > present[role]}
    return max(spec.minimum - present.total(), sum(by_role.values())), by_role
