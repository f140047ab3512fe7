"""Each gang's members, counted as they come and go, so that no question about a gang walks over its pods."""

from collections import Counter

from scheduler_core.cluster.cluster import Cluster, ClusterIndex
from scheduler_core.framework.gangs import GangKey, Members
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.gangs.joining import gang_key, role_of


class GangMembers(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_gang: dict[GangKey, Members] = {}
        self._gang_by_uid: dict[str, GangKey] = {}
        self._placed_by_topology: dict[tuple[GangKey, str], dict[str, Pod]] = {}

    def placed_within(self, key: GangKey, label: str) -> dict[str, Pod]:
        """By UID, the placed members whose annotation requires one value of this node label."""
        return self._placed_by_topology.get((key, label), {})

    def pod_set(self, uid: str, pod: Pod | None) -> None:
        if old := self._gang_by_uid.pop(uid, None):
            self._remove(uid, old)
        if pod is not None and (key := gang_key(pod)):
            self._add(pod, key)
        if old and not ((members := self.by_gang[old]).waiting or members.placed or members.succeeded):
            del self.by_gang[old]

    def _add(self, pod: Pod, key: GangKey) -> None:
        members, uid = self.by_gang.get(key) or Members(), pod.uid
        if uid in self.cluster.placed.by_uid and not pod.deleting:
            members.placed[uid] = pod
            members.placed_by_role[role_of(pod)] += 1
            if label := pod.metadata.annotations.required_topology:
                self._placed_by_topology.setdefault((key, label), {})[uid] = pod
        elif pod.pending and not pod.spec.scheduling_gates:
            members.waiting[uid] = pod
            members.waiting_by_shape.setdefault(pod.shape, {})[uid] = pod
            if uid in self.cluster.nominated:
                members.nominated_by_shape.setdefault(pod.shape, {})[uid] = pod
        elif pod.status.phase == "Succeeded" and (owner := pod.controller):
            members.succeeded[uid] = pod
            members.succeeded_by_owner.setdefault(owner.uid, Counter())[role_of(pod)] += 1
        else:
            return
        self.by_gang[key], self._gang_by_uid[uid] = members, key

    def _remove(self, uid: str, key: GangKey) -> None:
        members = self.by_gang[key]
        if pod := members.waiting.pop(uid, None):
            for by_shape in (members.waiting_by_shape, members.nominated_by_shape):
                if (alike := by_shape.get(pod.shape)) and alike.pop(uid, None) and not alike:
                    del by_shape[pod.shape]
        elif pod := members.placed.pop(uid, None):
            members.placed_by_role[role_of(pod)] -= 1
            if label := pod.metadata.annotations.required_topology:
                del self._placed_by_topology[key, label][uid]
                if not self._placed_by_topology[key, label]:
                    del self._placed_by_topology[key, label]
        elif (pod := members.succeeded.pop(uid, None)) and (owner := pod.controller):
            members.succeeded_by_owner[owner.uid][role_of(pod)] -= 1
            if not members.succeeded_by_owner[owner.uid].total():
                del members.succeeded_by_owner[owner.uid]
