"""The cluster as the scheduler knows it: what the source has told, plus its own reservations and nominations."""

from collections.abc import Iterable

from msgspec.structs import replace

from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.groups import Controller, Groups
from scheduler_core.cluster.images import Images
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.placements import Placements, counts_alike
from scheduler_core.cluster.states import NodeStates
from scheduler_core.cluster.store import Store
from scheduler_core.cluster.volume_holds import VolumeHolds
from scheduler_core.objects.base import Object
from scheduler_core.objects.groups import Namespace, PodDisruptionBudget, Service
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod


class Cluster:
    """Each method that alters it returns the kind of change, by which refused pods are woken."""

    def __init__(self) -> None:
        self.now = 0.0  # Set by whoever has a clock.
        self.nodes = NodeTable()
        self.pods: dict[str, Pod] = {}
        self.store = Store()
        self.groups = Groups(self.store)
        self.images = Images(self.nodes)
        self.placed = Placements(self.nodes, self.store)
        self.usage = self.placed.usage
        self.states = NodeStates(self.nodes, self.usage)
        self.reserved: dict[str, str] = {}  # Node names by pod UID.
        self.nominated: dict[str, str] = {}
        self._nominated_here: set[str] = set()  # The status of these pods lags behind what Berth has decided.
        self.volume_holds = VolumeHolds()
        self.changed_nodes: set[str] = set()  # Whoever reports on nodes empties this.

    @classmethod
    def of(cls, objects: Iterable[Object], now: float = 0.0) -> "Cluster":
        cluster = cls()
        cluster.now = now
        # Nodes go first, so that rows follow their order and none is taken for Gone.
        for obj in sorted(objects, key=lambda obj: not isinstance(obj, Node)):
            cluster.apply(obj)
        return cluster

    def objects(self) -> list[Object]:
        """Enough to build a copy, in which reserved pods are bound and nominations are in the pods' status."""
        pods = self.pods | {uid: self.pods[uid].placed_on(node) for uid, node in self.reserved.items()}
        for uid in self._nominated_here - self.reserved.keys():
            pod, node = pods[uid], self.nominated.get(uid, "")
            if pod.status.nominated_node_name != node:
                pods[uid] = replace(pod, status=replace(pod.status, nominated_node_name=node))
        return [*filter(None, self.nodes.objects), *self.store.objects(), *pods.values()]

    def all_of(self, kind: type[Object]) -> list[Object]:
        if kind is Node:
            return [node for node in self.nodes.objects if node]
        return list((self.pods if kind is Pod else self.store[kind]).values())

    def pending_pods(self) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.pending]

    def apply(self, obj: Object) -> Change:
        if isinstance(obj, Pod):
            return self._apply_pod(obj)
        return self._set_node(obj.name, obj) if isinstance(obj, Node) else self._set_other(obj, exists=True)

    def remove(self, obj: Object) -> Change:
        if isinstance(obj, Pod):
            self.pods.pop(obj.uid, None)
            return self._settle(obj.uid) | self._place(obj, "")
        if isinstance(obj, Node):
            return self._set_node(obj.name, None) if obj.name in self.nodes.row_of else Change.NONE
        return self._set_other(obj, exists=False)

    def reserve(self, pod: Pod, node: str) -> Change:
        """Holds the room until the watch shows the pod bound, or `unreserve` is called."""
        self.reserved[pod.uid] = node
        return self.nominate(pod, "") | self._place(pod, node)

    def unreserve(self, uid: str) -> Change:
        if uid not in self.reserved:
            return Change.NONE
        return self._settle(uid) | self._place(self.pods[uid], "")

    def nominate(self, pod: Pod, node: str) -> Change:
        """An empty name withdraws the nomination."""
        self._nominated_here.add(pod.uid)
        return self._set_nomination(pod, node)

    def trust_nominations_in_status(self) -> None:
        """For when another scheduler may be the one to write them."""
        while self._nominated_here:
            pod = self.pods[self._nominated_here.pop()]
            self._set_nomination(pod, "" if pod.uid in self.reserved else pod.status.nominated_node_name)

    def _set_nomination(self, pod: Pod, node: str) -> Change:
        before = self.nominated.pop(pod.uid, "")
        if node:
            self.nominated[pod.uid] = node
        return Change.POD_REMOVED if before and before != node else Change.NONE

    def forget_node(self, row: int) -> None:
        self.changed_nodes.add(self.nodes.names[row])
        self.states.forget(row)
        self.nodes.forget(row)

    def review_node(self, row: int) -> Change:
        self.changed_nodes.add(self.nodes.names[row])
        changed = self.states.review(row, bool(self.placed.by_row[row]), self.now)
        return Change.NODE_HEALTH if changed else Change.NONE

    def _apply_pod(self, pod: Pod) -> Change:
        uid = pod.uid
        old, self.pods[uid] = self.pods.get(uid), pod
        if not pod.pending:
            return self._settle(uid) | self._place(pod, "" if pod.finished else pod.spec.node_name)
        if uid in self.reserved:
            return self._place(pod, self.reserved[uid])
        change = self._place(pod, "")
        if old and uid in self.nominated and not counts_alike(old, pod):
            change |= Change.POD_REMOVED
        if uid not in self._nominated_here:
            change |= self._set_nomination(pod, pod.status.nominated_node_name)
        return change

    def _settle(self, uid: str) -> Change:
        """Ends whatever Berth held for the pod while it was pending."""
        self.reserved.pop(uid, None)
        self._nominated_here.discard(uid)
        change = Change.POD_REMOVED if self.nominated.pop(uid, "") else Change.NONE
        return change | Change.STORAGE if self.volume_holds.release(uid) else change

    def _place(self, pod: Pod, node: str) -> Change:
        """Counts the pod on this node and no other, or on none."""
        row = self._row(node) if node else None
        change = Change.NONE
        if old := self.placed.by_uid.get(pod.uid):
            if old.row == row and counts_alike(old.pod, pod):
                self.placed.swap(pod, old.row)
                return change
            self.placed.remove(pod.uid)
            change = Change.POD_REMOVED if old.row == row else Change.POD_REMOVED | self.review_node(old.row)
        if row is not None:
            self.placed.add(pod, row)
            change |= Change.POD_ADDED | self.review_node(row)
        return change

    def _row(self, name: str) -> int:
        if (row := self.nodes.row_of.get(name)) is None:
            size = len(self.nodes)
            row = self.nodes.add_row(name)
            if len(self.nodes) != size:
                self.usage.grow(len(self.nodes))
                self.placed.pod_counts.grow()
            self.placed.attachments.node_changed(name)
        return row

    def _set_node(self, name: str, node: Node | None) -> Change:
        row = self._row(name)
        old = self.nodes.objects[row]
        change = self.nodes.set(row, node)
        if old and node and not change and old.status == node.status:
            return change
        self.images.update(row, old, node)
        self.usage.set_allocatable(row, node.allocatable if node else {})
        return change | self.review_node(row)

    def _set_other(self, obj: Object, exists: bool) -> Change:
        old = self.store.set(obj, exists)
        if isinstance(obj, PodDisruptionBudget) or obj.optional:
            return Change.NONE
        if isinstance(obj, Namespace | Service | Controller):
            return Change.GROUPS if self.groups.update(obj, old, exists) else Change.NONE
        self.placed.attachments.update(obj, exists)
        return Change.STORAGE
