"""The cluster as the scheduler knows it: what the source has told, plus its own reservations and nominations."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import zip_longest
from typing import Any, TypeVar

from msgspec.structs import replace

from scheduler_core.cluster.arrays import Column
from scheduler_core.cluster.changes import Change, ChangeKind, ChangeLog, ObjectChange, node_changes
from scheduler_core.cluster.claim_reservations import ClaimReservations
from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.groups import Groups, can_matter
from scheduler_core.cluster.measures import Measure
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.nominator import Nominator
from scheduler_core.cluster.pod_counts import Placement
from scheduler_core.cluster.pods_on_nodes import PodsOnNodes, counts_alike
from scheduler_core.cluster.states import NodeStates
from scheduler_core.cluster.store import EditedObject, Store, Write, is_older
from scheduler_core.cluster.transaction import Transaction, UndoLog
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import DEFAULT_RELEASE, ServerVersion, deciding_version, nearest_release

# A pod that is nominated to this keeps its part of its queue's limit, and no room on a node.
ANY_NODE = "*"


class ClusterIndex:
    """Something that follows from a cluster's objects, kept current so that no cycle has to work it out.

    A cluster builds each index on first use. It undoes a transaction by telling its indexes of the opposite changes.
    """

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster

    def pod_changed(self, pod: Pod, row: int, sign: int) -> None:
        """A pod was put on a node, with a `sign` of 1, or taken off it."""

    def pod_set(self, uid: str, pod: Pod | None) -> None:
        """Any pod was added, changed, reserved or deleted, whether it is on a node or not."""

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        """Not called for a heartbeat."""

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        """For every kind but nodes and pods."""


T = TypeVar("T", bound=ClusterIndex)
Index = type[ClusterIndex] | type[PodIndex[Any]]


class Cluster:
    """Every change goes through `_set_pod`, `_set_node` or `_set_object`, which log it and can undo it."""

    def __init__(self) -> None:
        self.now = 0.0  # Set by whoever has a clock.
        self.release = DEFAULT_RELEASE  # That of the ServerVersion, or else that of the newest kubelet.
        self.nodes = NodeTable()
        self.pods: dict[str, Pod] = {}
        self.store = Store()
        self.groups = Groups(self.store)
        self.claim_reservations = ClaimReservations(self.store)
        self.placed = PodsOnNodes(self.nodes)  # Bound or reserved.
        self.nominator = Nominator(self.nodes)
        self.usage = self.placed.usage
        self.states = NodeStates(self.nodes, self.usage)
        self.reserved: dict[str, str] = {}  # Node names by pod UID, as is `nominated`.
        self.nominated: dict[str, str] = {}
        # UIDs of gang members whose nomination, if they have one, only keeps room: no pod is being evicted for them.
        self.only_keeping_room: set[str] = set()
        self.assumed: dict[str, tuple[Write, ...]] = {}  # By pod UID, the edits that its bind still has to write.
        # Within a trial, what filters are to count on each node for pods that are too many to move.
        self.supposed: Callable[[Measure], Column] | None = None
        self.changes = ChangeLog()
        self.changed_nodes: set[str] = set()  # Whoever reports on nodes empties this.
        self._kubelet_versions: set[str] = set()  # Never shrinks, since the loss of a node is no downgrade.
        self._nominated_here: set[str] = set()  # The status of these pods lags behind what Berth has decided.
        self._edited: dict[ObjectChange, EditedObject] = {}
        self._ahead_of_watch: dict[ObjectChange, Object] = {}  # Berth's own writes, which the watch has yet to bring.
        self._indexes: dict[type[ClusterIndex], Any] = {}
        self._indexes_of_placed_pods: list[ClusterIndex] = []  # Those that implement `pod_changed`.
        self._indexes_of_all_pods: list[ClusterIndex] = []  # Those that implement `pod_set`.
        self._unreviewed: set[int] | None = None  # Rows, while the cluster is loading.
        self._undo = UndoLog(self.changes)

    @classmethod
    def of(cls, objects: Iterable[Object], now: float = 0.0) -> "Cluster":
        cluster = cls()
        cluster.now = now
        # Nodes go first, so that rows follow their order and none is taken for Gone.
        cluster.load(sorted(objects, key=lambda obj: not isinstance(obj, Node)))
        return cluster

    def load(self, objects: Iterable[Object]) -> None:
        """Fills a new cluster. No index or queue listens yet, so its running pods are counted together at the end."""
        assert not (self.pods or self._indexes)
        self._unreviewed = rows = set[int]()
        running: dict[str, Placement] = {}
        for obj in objects:
            if not isinstance(obj, Pod):
                self.apply(obj)
            elif obj.spec.node_name and not obj.finished:
                if (uid := obj.uid) in self.pods:
                    self._set_pod(uid, None)
                self.pods[uid] = obj
                running[uid] = Placement(obj, self._row(obj.spec.node_name))
            else:
                running.pop(obj.uid, None)
                self._apply_pod(obj)
        self.placed.add_all(running)
        self._unreviewed = None
        for row in sorted(rows.union(row for _, row in running.values())):
            self.review_node(row)

    def snapshot(self) -> list[Object]:
        """Enough to build a copy, nodes first. Reservations, nominations and assumed edits show as if written."""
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

    def index(self, kind: type[T]) -> T:
        index: T | None = self._indexes.get(kind)
        if index is None:
            index = self._indexes[kind] = kind(self)
            for row, node in enumerate(self.nodes.objects):
                if node:
                    index.node_changed(row, None, node)
            for obj in self.store.objects():
                index.object_changed(None, obj)
            if kind.pod_changed is not ClusterIndex.pod_changed:
                self._indexes_of_placed_pods.append(index)
                for pod, row in self.placed.by_uid.values():
                    index.pod_changed(pod, row, 1)
            if kind.pod_set is not ClusterIndex.pod_set:
                self._indexes_of_all_pods.append(index)
                for uid, pod in self.pods.items():
                    index.pod_set(uid, pod)
        return index

    def build_index(self, kind: Index) -> None:
        if issubclass(kind, PodIndex):
            self.placed.index(kind)
        else:
            self.index(kind)

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Every change made in the `with` block is undone at its end, unless it is kept. Transactions nest."""
        return self._undo.transaction()

    @property
    def in_transaction(self) -> bool:
        return self._undo.recording

    def apply(self, obj: Object) -> None:
        """An object was added or changed."""
        if isinstance(obj, Pod):
            self._apply_pod(obj)
        elif isinstance(obj, Node):
            self._set_node(obj.name, obj)
        else:
            self._set_watched(type(obj), obj.key, obj)

    def remove(self, obj: Object) -> None:
        """In a transaction a pod's devices come free with it, since no controller will see to them there."""
        if isinstance(obj, Pod):
            self._drop_assumed(obj.uid)
            self._set_pod(obj.uid, None)
            if self.claim_reservations.by_pod and self._undo.recording:
                for claim in self.claim_reservations.of(obj.uid):
                    self._set_object(ResourceClaim, claim.key, claim.after_end_of(obj))
        elif not isinstance(obj, Node):
            self._set_watched(type(obj), obj.key, None)
        elif obj.name in self.nodes.row_of:
            self._set_node(obj.name, None)

    def is_freeing_devices_on(self, row: int) -> bool:
        """Whether a pod has ended on the node, and the resource claim controller has yet to release its claims."""
        left = (self.pods.get(uid) for uid, own in self.claim_reservations.left.items() if own == row)
        return any(pod is None or pod.finished for pod in left)

    def set_unavailable(self, kind: type[Object], why: str) -> None:
        if self.store.unavailable.pop(kind, "") != why:
            self.changes.append(Change(ChangeKind.OBJECT, of=ObjectChange(kind, "")))
        if why:
            self.store.unavailable[kind] = why

    def reserve(self, pod: Pod, node: str) -> None:
        """Holds the room until the watch shows the pod bound, or `unreserve` is called."""
        self._set_pod(pod.uid, pod, reserved=node, nominated_here=True)

    def unreserve(self, uid: str) -> None:
        if uid in self.reserved:
            self._drop_assumed(uid)
            self._set_pod(uid, self.pods[uid])

    def assume(self, pod: Pod, edited: Object) -> None:
        """Shows an object as the reserved pod's bind will write it, so that no other pod takes its volume or device.

        The edit hides what the watch brings, until its write is answered or the pod gives up its node before that is
        sent.
        """
        name, before = ObjectChange(type(edited), edited.key), self.store[type(edited)].get(edited.key)
        watched, edits = self._edited.get(name) or (before, ())
        self._set_assumed(pod.uid, (*self.assumed.get(pod.uid, ()), Write(before, edited)))
        self._set_edited(name, EditedObject(watched, (*edits, edited)))

    def take_assumed(self, uid: str) -> tuple[Write, ...]:
        """The pod's edits are being sent, so whatever becomes of the pod they stay until `settle_writes`."""
        if writes := self.assumed.get(uid, ()):
            self._set_assumed(uid, ())
        return writes

    def settle_writes(self, writes: Sequence[Write], stored: Sequence[Object] = ()) -> None:
        """Ends edits. `stored` has the objects as written, for those of the first edits that were."""
        for (before, after), written in zip_longest(writes, stored):
            name = ObjectChange(type(after), after.key)
            watched, edits = self._edited[name]
            if written is not None and (watched is before or (watched and is_older(watched, written))):
                watched = self._ahead_of_watch[name] = written
            self._set_edited(name, EditedObject(watched, tuple(edit for edit in edits if edit is not after)))

    def nominate(self, pod: Pod, node: str) -> None:
        """Keeps room on the node against pods of no higher priority. An empty name withdraws the nomination."""
        self._set_pod(pod.uid, pod, nominated=node, nominated_here=True)

    def trust_nominations_in_status(self) -> None:
        """For when another scheduler may be the one to write them."""
        for uid in list(self._nominated_here):
            pod, reserved = self.pods[uid], self.reserved.get(uid, "")
            self._set_pod(uid, pod, reserved, "" if reserved else pod.status.nominated_node_name)

    def forget_node(self, row: int) -> None:
        """Frees the row of a Gone node that holds no pod and no nomination."""
        self.changed_nodes.add(self.nodes.names[row])
        self.states.forget(row)
        self.nodes.forget(row)

    def review_node(self, row: int) -> None:
        if self._unreviewed is not None:
            self._unreviewed.add(row)
            return
        if self._undo.undoing:
            return  # The state is put back as it was, since a review would restart its clock.
        name = self.nodes.names[row]
        if self._undo.recording:
            self._undo.record(self.states.restorer(row))
            if name not in self.changed_nodes:
                self._undo.record(partial(self.changed_nodes.discard, name))
        self.changed_nodes.add(name)
        if self.states.review(row, bool(self.placed.by_row[row]), self.now):
            self.changes.append(Change(ChangeKind.NODE_HEALTH, row))

    def _apply_pod(self, pod: Pod) -> None:
        uid = pod.uid
        if not pod.pending:
            self._drop_assumed(uid)
            self._set_pod(uid, pod)
        elif uid in self._nominated_here or uid in self.reserved:
            self._set_pod(
                uid, pod, self.reserved.get(uid, ""), self.nominated.get(uid, ""), uid in self._nominated_here
            )
        else:
            self._set_pod(uid, pod, nominated=pod.status.nominated_node_name)

    def _set_pod(
        self, uid: str, pod: Pod | None, reserved: str = "", nominated: str = "", nominated_here: bool = False
    ) -> None:
        old = self.pods.get(uid), self.reserved.pop(uid, ""), self.nominated.pop(uid, ""), uid in self._nominated_here
        if pod is None:
            self.pods.pop(uid, None)
        else:
            self.pods[uid] = pod
        if reserved:
            self.reserved[uid] = reserved
        if nominated:
            self.nominated[uid] = nominated
        (self._nominated_here.add if nominated_here else self._nominated_here.discard)(uid)
        if nominated or old[2]:
            self._count_nominated(uid, pod, nominated)
            if old[2] == ANY_NODE != nominated:
                self.changes.append(Change(ChangeKind.LIMIT_RELEASED, pod=old[0]))
        self._count_placed(uid, pod, reserved or ("" if pod is None or pod.finished else pod.spec.node_name))
        for index in self._indexes_of_all_pods:
            index.pod_set(uid, pod)
        if self._undo.recording:
            self._undo.record(partial(self._set_pod, uid, *old))

    def _count_nominated(self, uid: str, pod: Pod | None, node: str) -> None:
        row = self.nodes.row_of.get(node)
        if row is not None and not self.nodes.present[row]:
            row = None
        if old := self.nominator.by_uid.get(uid):
            if pod is not None and old.row == row and counts_alike(old.pod, pod):
                self.nominator.swap(pod, old.row)
                return
            self.nominator.remove(uid)
            self.changes.append(Change(ChangeKind.POD_REMOVED, old.row, old.pod))
        if pod is not None and row is not None:
            self.nominator.add(pod, row)

    def _count_placed(self, uid: str, pod: Pod | None, node: str) -> None:
        """Counts the pod on this node and no other, or on none."""
        row = self._row(node) if node else None
        if old := self.placed.by_uid.get(uid):
            if pod is not None and old.row == row and counts_alike(old.pod, pod):
                self.placed.swap(pod, old.row)
                return
            self.placed.remove(uid)
            self._note_placement(*old, -1)
            if old.row != row:
                self.review_node(old.row)
        if pod is not None and row is not None:
            self.placed.add(pod, row)
            self._note_placement(pod, row, 1)
            self.review_node(row)

    def _note_placement(self, pod: Pod, row: int, sign: int) -> None:
        if self.claim_reservations.by_pod and pod.uid in self.claim_reservations.by_pod:
            self.claim_reservations.pod_changed(pod.uid, row, sign)
        for index in self._indexes_of_placed_pods:
            index.pod_changed(pod, row, sign)
        self.changes.append(Change(ChangeKind.POD_ADDED if sign > 0 else ChangeKind.POD_REMOVED, row, pod))

    def _row(self, name: str) -> int:
        if (row := self.nodes.row_of.get(name)) is None:
            size = len(self.nodes)
            row = self.nodes.add_row(name)
            if len(self.nodes) != size:
                self.placed.grow()
                self.nominator.grow()
            if self._undo.recording:
                self._undo.record(partial(self.nodes.forget, row))
        return row

    def _set_node(self, name: str, node: Node | None) -> None:
        row = self._row(name)
        old = self.nodes.objects[row]
        changes = node_changes(old, node)
        self.nodes.set(row, node, changed=bool(changes))
        if changes or (old and node and old.status != node.status):
            self.usage.set_allocatable(row, node.allocatable if node else {})
            if node and (info := node.status.node_info) and info.kubelet_version not in self._kubelet_versions:
                self._kubelet_versions.add(info.kubelet_version)
                self._review_release()
            for index in self._indexes.values():
                index.node_changed(row, old, node)
            for kind in changes:
                self.changes.append(Change(kind, row))
            self.review_node(row)
        if (old is None or node is None) and self.nominated:  # Only a node that exists keeps room.
            for uid in [uid for uid, nominated in self.nominated.items() if nominated == name]:
                self._count_nominated(uid, self.pods[uid], name)
        if self._undo.recording:
            self._undo.record(partial(self._set_node, name, old))

    def _set_object(self, kind: type[Object], key: str, obj: Object | None) -> None:
        old = self.store.set(kind, key, obj)
        if old is obj:
            return
        if kind is ServerVersion:
            self._review_release()
        self.groups.update(old, obj)
        if kind is ResourceClaim:
            for row in self.claim_reservations.update(old, obj):
                if self.nominator.by_row.get(row):
                    self.changes.append(Change(ChangeKind.CLAIMS_RELEASED, row))
        for index in self._indexes.values():
            index.object_changed(old, obj)
        if can_matter(old, obj):
            self.changes.append(Change(ChangeKind.OBJECT, of=ObjectChange(kind, key)))
        if self._undo.recording:
            self._undo.record(partial(self._set_object, kind, key, old))

    def _review_release(self) -> None:
        self.release = nearest_release(deciding_version(self.store[ServerVersion].values(), self._kubelet_versions))

    def _set_watched(self, kind: type[Object], key: str, obj: Object | None) -> None:
        if self._edited or self._ahead_of_watch:
            name = ObjectChange(kind, key)
            if obj and name in self._ahead_of_watch and is_older(obj, self._ahead_of_watch[name]):
                return
            self._ahead_of_watch.pop(name, None)
            if edited := self._edited.get(name):
                self._set_edited(name, edited._replace(watched=obj))
                return
        self._set_object(kind, key, obj)

    def _set_edited(self, name: ObjectChange, edited: EditedObject) -> None:
        old = self._edited.pop(name, None) or EditedObject(self.store[name.kind].get(name.key), ())
        if edited.edits:
            self._edited[name] = edited
        self._set_object(*name, edited.edits[-1] if edited.edits else edited.watched)
        if self._undo.recording:
            self._undo.record(partial(self._set_edited, name, old))

    def _drop_assumed(self, uid: str) -> None:
        if uid in self.assumed:
            self.settle_writes(self.take_assumed(uid))

    def _set_assumed(self, uid: str, writes: tuple[Write, ...]) -> None:
        old = self.assumed.pop(uid, ())
        if writes:
            self.assumed[uid] = writes
        if self._undo.recording:
            self._undo.record(partial(self._set_assumed, uid, old))
