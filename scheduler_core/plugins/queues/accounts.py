"""What each queue of a tree uses and waits for, kept current as pods come and go."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from scheduler_core.cluster.cluster import Cluster, ClusterIndex
from scheduler_core.framework.results import QueueStanding
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import QUOTA_SUFFIX, DeviceClass, ResourceClaim, ResourceSlice
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import Amounts
from scheduler_core.objects.selectors import Selector
from scheduler_core.plugins.devices.counts import devices_wanted, total_of_class
from scheduler_core.plugins.queues.tree import Queue, QueueTree

LONGEST_LOG = 4096
MOST_NAMESPACES_REMEMBERED = 65_536

Sums = defaultdict[str, int]
_Turn = tuple[int, float, str]


class _State(Enum):
    WAITING = auto()
    NOMINATED = auto()  # It waits too.
    KEEPING_ROOM = auto()  # It is nominated too, but no pod is being evicted for it.
    PLACED = auto()
    DELETING = auto()  # It is placed too.


class Account:
    """One queue in one cluster. Amounts include the queues below it, and the collections of pods do not."""

    __slots__ = (
        "_turns",
        "bounds",
        "children",
        "deleting",
        "limits",
        "name",
        "names",
        "nominated",
        "own_use",
        "parent",
        "path",
        "placed",
        "queue",
        "standing",
        "use",
        "waiting",
    )

    def __init__(self, queue: Queue, parent: "Account | None") -> None:
        self.queue, self.name, self.parent = queue, queue.name, parent
        self.path: tuple[Account, ...] = (self, *(parent.path if parent else ()))  # Up to the top level.
        self.names: tuple[str, ...] = tuple(each.name for each in self.path)
        self.limits: list[tuple[Account, str, int]] = [
            (each, *limit) for each in self.path for limit in each.queue.limit
        ]
        self.bounds = dict(queue.guarantee), dict(queue.limit)  # Shared by all its standings.
        self.standing: QueueStanding | None = None  # As last reported, until the account changes.
        self.children: list[Account] = []
        self.use: Sums = defaultdict(int)
        self.own_use = self.use  # Without the queues below it.
        self.deleting: Sums = defaultdict(int)  # The part of `use` that is on its way out.
        self.nominated: Sums = defaultdict(int)  # Without the pods that only keep room.
        self.placed: dict[str, Pod] = {}
        self.waiting: dict[str, Pod] = {}
        self._turns: list[_Turn] | None = None  # Sorted. Kept only from when a refused pod asks for its position.
        if parent:
            parent.children.append(self)
            parent.own_use = defaultdict(int)

    def subtree(self) -> Iterator["Account"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def pods_ahead_of(self, pod: Pod) -> int:
        if self._turns is None:
            self._turns = sorted(map(turn_of, self.waiting.values()))
        return bisect_left(self._turns, turn_of(pod))

    def count(self, pod: Pod, state: _State, amounts: Amounts, sign: int) -> None:
        is_placed = state is _State.PLACED or state is _State.DELETING
        pods = self.placed if is_placed else self.waiting
        if sign > 0:
            pods[pod.uid] = pod
        else:
            del pods[pod.uid]
        if is_placed:
            for account in self.path:
                use, account.standing = account.use, None
                for resource, amount in amounts.items():
                    use[resource] += sign * amount
                if state is _State.DELETING:
                    add(account.deleting, amounts, sign)
            if self.children:
                add(self.own_use, amounts, sign)
            return
        self.standing = None
        if state is _State.NOMINATED:
            for account in self.path:
                add(account.nominated, amounts, sign)
        if self._turns is not None:
            if sign > 0:
                insort(self._turns, turn_of(pod))
            else:
                del self._turns[bisect_left(self._turns, turn_of(pod))]
            self._turns = self._turns or None


class Nominees(NamedTuple):
    """The nominated pods of one queue and one priority."""

    account: Account
    priority: int


def turn_of(pod: Pod) -> _Turn:
    return -pod.priority, pod.created, pod.key


def add(sums: Sums, amounts: Mapping[str, int], times: int = 1) -> None:
    for resource, amount in amounts.items():
        sums[resource] += times * amount


class Accounts(ClusterIndex):
    """It follows one tree at a time, and counts all pods anew when it is asked about a different one."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_name: dict[str, Account] = {}
        self.total: Sums = defaultdict(int)  # What all nodes offer.
        self._total_devices: dict[str, int] = {}  # The same by a class's quota name, once a share has needed it.
        self.nominees: dict[Nominees, Counter[str]] = {}  # With their requests.
        self.keepers: dict[Nominees, Counter[str]] = {}  # As `nominees`, of the pods that only keep room.
        # The queues whose use has changed, in order. A new list means that any share may have changed.
        self.log: list[Account] = []
        self._classes = cluster.store[DeviceClass]
        self.tree: QueueTree | None = None
        self._counted: dict[str, tuple[Pod, Account, _State, Amounts]] = {}
        self._by_namespace: dict[str, Account] = {}  # Where no podSelector has a say.
        self._by_selector: dict[str, list[tuple[Selector, Account]]] = {}  # For the other namespaces.
        self._shares_as_of: list[Account] | None = None  # The log under which the standings were made.

    def under(self, tree: QueueTree) -> "Accounts":
        if tree is not self.tree:
            is_same = self.tree and list(self.tree.queues.values()) == list(tree.queues.values())
            self.tree = tree
            if not is_same:
                self._count_all(tree)
        return self

    def of(self, pod: Pod) -> Account:
        namespace = pod.metadata.namespace
        if account := self._by_namespace.get(namespace):
            return account
        matching = self._by_selector.get(namespace) or self._matching(namespace)
        return next(account for selector, account in matching if selector.matches(pod.labels))

    def amounts_of(self, pod: Pod) -> Amounts:
        """The pod's requests, and by class the devices that it holds on its node or that it waits for."""
        cluster = self.cluster
        if pod.uid in cluster.placed.by_uid:
            reservations = cluster.claim_reservations
            devices = reservations.devices_of(pod.uid) if reservations.by_pod else {}
        else:
            devices = devices_wanted((pod,), cluster) if self._classes else {}
        return pod.requests | devices if devices else pod.requests

    def requests_of(self, waiting: Collection[Pod]) -> Amounts:
        sums: Sums = defaultdict(int)
        for shape, count in Counter(pod.shape for pod in waiting).items():
            add(sums, shape.requests, count)
        add(sums, devices_wanted(waiting, self.cluster))
        return sums

    def share(self, use: Mapping[str, int]) -> float:
        """The dominant share: the largest part that these amounts are of any one of the cluster's resources."""
        share, total = 0.0, self.total
        for resource, amount in use.items():
            if (offered := total[resource] or self._devices_offered(resource)) and amount > share * offered:
                share = amount / offered
        return share

    def standings(self) -> list[QueueStanding]:
        if self._shares_as_of is not self.log:
            self._shares_as_of = self.log
            return list(map(self._new_standing, self.by_name.values()))
        return [account.standing or self._new_standing(account) for account in self.by_name.values()]

    def _new_standing(self, account: Account) -> QueueStanding:
        queue, use = account.queue, {resource: amount for resource, amount in account.use.items() if amount}
        account.standing = QueueStanding(
            queue.name, queue.parent, queue.weight, *account.bounds, use, self.share(use), len(account.waiting)
        )
        return account.standing

    def pod_set(self, uid: str, pod: Pod | None) -> None:
        if self.tree is None:
            return
        old, state = self._counted.pop(uid, None), pod and self._state_of(uid, pod)
        stays_placed = old and state is old[2] is _State.PLACED
        if old and pod and stays_placed and pod.shape is old[0].shape and pod.labels == old[0].labels:
            # As for most events: a status has changed, or a bind has come back.
            self._counted[uid], old[1].placed[uid] = (pod, *old[1:]), pod
            return
        if old:
            self._count(*old, -1)
        if pod and state:
            self._counted[uid] = new = (
                pod,
                self.of(pod),
                state,
                pod.requests if state is _State.WAITING else self.amounts_of(pod),
            )
            self._count(*new, 1)

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        before, after = (node.allocatable if node else {} for node in (old, new))
        if before != after:
            add(self.total, before, -1)
            add(self.total, after)
            self.log = []
        if not (old and new):
            self._total_devices.clear()

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old or new, ResourceSlice | DeviceClass):
            self._total_devices, self.log = {}, []
        if self.tree is None:
            return
        payers = [each.status.reserved_for[:1] for each in (old, new) if isinstance(each, ResourceClaim)]
        for uid in {consumer.uid: None for first in payers for consumer in first}:
            if counted := self._counted.pop(uid, None):
                self._count(*counted, -1)
                self.pod_set(uid, counted[0])

    def _devices_offered(self, resource: str) -> int:
        if resource.endswith(QUOTA_SUFFIX) and resource not in self._total_devices:
            self._total_devices[resource] = total_of_class(resource.removesuffix(QUOTA_SUFFIX), self.cluster)
        return self._total_devices.get(resource, 0)

    def _state_of(self, uid: str, pod: Pod) -> _State | None:
        if uid in self.cluster.placed.by_uid:
            return _State.DELETING if pod.deleting else _State.PLACED
        if not pod.pending or pod.spec.scheduling_gates:
            return None
        if uid not in self.cluster.nominated:
            return _State.WAITING
        return _State.KEEPING_ROOM if uid in self.cluster.only_keeping_room else _State.NOMINATED

    def _count(self, pod: Pod, account: Account, state: _State, amounts: Amounts, sign: int) -> None:
        account.count(pod, state, amounts, sign)
        if state is _State.WAITING:
            return
        if len(self.log) >= LONGEST_LOG + 16 * len(self.by_name):
            self.log = []
        self.log.append(account)
        if state is _State.NOMINATED or state is _State.KEEPING_ROOM:
            table = self.nominees if state is _State.NOMINATED else self.keepers
            key, requests = Nominees(account, pod.priority), Counter(amounts)
            known = table.pop(key, Counter())
            if left := known + requests if sign > 0 else known - requests:
                table[key] = left

    def _matching(self, namespace: str) -> list[tuple[Selector, Account]]:
        assert self.tree is not None
        if len(self._by_namespace) + len(self._by_selector) >= MOST_NAMESPACES_REMEMBERED:
            self._by_namespace, self._by_selector = {}, {}
        matching = [(queue.selector, self.by_name[queue.name]) for queue in self.tree.matching(namespace)]
        if len(matching) == 1:
            self._by_namespace[namespace] = matching[0][1]
        else:
            self._by_selector[namespace] = matching
        return matching

    def _count_all(self, tree: QueueTree) -> None:
        self.by_name, self.nominees, self.keepers, self.log, self._counted = {}, {}, {}, [], {}
        self._by_namespace, self._by_selector = {}, {}
        for queue in tree.parents_first:
            self.by_name[queue.name] = Account(queue, self.by_name.get(queue.parent))
        for uid, pod in self.cluster.pods.items():
            self.pod_set(uid, pod)
