"""The objects of a simulated cluster, their watchers, and timers."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, datetime
from functools import lru_cache
from math import inf
from typing import Any, Generic, TypeVar, cast

from scheduler_core.engine.ports import Cache, Clock
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WORKLOAD_KINDS, Workload, WorkloadRef, controller_of

T = TypeVar("T", bound=Object)
K = TypeVar("K", bound=Hashable)

# Called with the object before and after a change. The first is None for a creation, and the second for a deletion.
WatchCallback = Callable[[T | None, T | None], None]
IndexKey = Callable[[Any], Hashable]


def _namespace_of(obj: Object) -> str:
    return obj.metadata.namespace


def _node_of(pod: Pod) -> str:
    return pod.spec.node_name


def _same_labels_and_owners(one: Object, other: Object) -> bool:
    this, that = one.metadata, other.metadata
    return this.labels is that.labels and this.owner_references is that.owner_references


@lru_cache(maxsize=1)
def _as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class World:
    """It checks nothing: `put` is a write to etcd. What should pass admission goes through `ApiServer`."""

    def __init__(self, objects: Iterable[Object], clock: Clock) -> None:
        self.clock = clock
        self.on_timer_added: Callable[[], None] = lambda: None
        self._objects: dict[type[Object], dict[str, Any]] = defaultdict(dict)
        self._indexes: dict[type[Object], dict[IndexKey, dict[Hashable, dict[str, None]]]] = defaultdict(dict)
        self._watchers: dict[type[Object], list[WatchCallback[Any]]] = defaultdict(list)
        self._cache: Cache | None = None
        self._due_times: list[float] = []  # A heap. Thousands of actions share one time.
        self._actions: dict[float, deque[Callable[[], object]]] = {}
        for obj in objects:
            self._objects[type(obj)][obj.key] = obj

    @property
    def now(self) -> datetime:
        return _as_datetime(self.clock())

    def objects(self) -> list[Object]:
        """Nodes come first and pods last, which is the order in which a scheduler's cache takes them best."""
        kinds = sorted(self._objects, key=lambda kind: (kind is not Node, kind is Pod))
        return [obj for kind in kinds for obj in self._objects[kind].values()]

    def in_order_of_arrival(self) -> list[Object]:
        """As `objects`, with the oldest pod first, which is how pods join a scheduler's queue."""
        return sorted(self.objects(), key=lambda obj: obj.created if type(obj) is Pod else -1)

    def all(self, kind: type[T]) -> list[T]:
        return list(self._objects[kind].values())

    def get(self, kind: type[T], key: str) -> T | None:
        return self._objects[kind].get(key)

    def current(self, obj: T) -> T | None:
        """The newest version of an object, unless it is gone or another has taken its name."""
        found: T | None = self._objects[type(obj)].get(obj.key)
        return found if found is obj or (found and found.metadata.uid == obj.metadata.uid) else None

    def workload(self, ref: WorkloadRef) -> Workload | None:
        kind = WORKLOAD_KINDS.get(ref.kind)
        return cast("Workload | None", self.get(kind, ref.key)) if kind else None

    def owned_by(self, ref: WorkloadRef, kind: type[T]) -> list[T]:
        return self.find(kind, controller_of, ref)

    def in_namespace(self, namespace: str, kind: type[T]) -> list[T]:
        return self.find(kind, _namespace_of, namespace)

    def pods_on(self, node_name: str) -> list[Pod]:
        return self.find(Pod, _node_of, node_name)

    def find(self, kind: type[T], key_of: Callable[[T], Hashable], key: Hashable) -> list[T]:
        """The objects for which `key_of` gives `key`, which is not None. The first call builds an index.

        Of a pod, `key_of` may read only the namespace, the labels, the owners and the spec.
        """
        if (index := self._indexes[kind].get(key_of)) is None:
            index = self._indexes[kind][key_of] = defaultdict(dict)
            for name, obj in self._objects[kind].items():
                if (own := key_of(obj)) is not None:
                    index[own][name] = None
        return list(map(self._objects[kind].__getitem__, index.get(key, ())))

    def watch(self, kind: type[T], watcher: WatchCallback[T]) -> None:
        """A watcher runs inside the write, so it only takes note, and leaves its own writes to `later`."""
        self._watchers[kind].append(watcher)

    def unwatch(self, kind: type[T], watcher: WatchCallback[T]) -> None:
        self._watchers[kind].remove(watcher)

    def connect(self, cache: Cache, unknown: Iterable[Object]) -> None:
        """Gives a scheduler the objects that are `unknown` to it, and from then on every change."""
        for obj in unknown:
            cache.apply(obj)
        self._cache = cache

    def include(self, obj: Object) -> None:
        """Adds an object that has existed all along, so no watcher hears of it."""
        if self.get(type(obj), obj.key) is None:
            self._objects[type(obj)][obj.key] = obj
            for key_of, index in self._indexes[type(obj)].items():
                if (key := key_of(obj)) is not None:
                    index[key][obj.key] = None

    def put(self, obj: Object) -> None:
        stored, key = self._objects[type(obj)], obj.key
        if (old := stored.get(key)) and old.metadata.uid != obj.metadata.uid:
            self.delete(old)
            old = None
        stored[key] = obj
        if self._cache is not None:
            self._cache.apply(obj)
        if not (type(obj) is Pod and old and old.spec is obj.spec and _same_labels_and_owners(old, obj)):
            self._file(type(obj), key, old, obj)
        self._announce(type(obj), old, obj)

    def delete(self, obj: Object) -> None:
        if old := self.current(obj):
            del self._objects[type(obj)][obj.key]
            if self._cache is not None:
                self._cache.remove(old)
            self._file(type(obj), obj.key, old, None)
            self._announce(type(obj), old, None)

    def _file(self, kind: type[Object], name: str, old: Object | None, new: Object | None) -> None:
        for key_of, index in self._indexes[kind].items():
            key = key_of(new) if new else None
            if old and (old_key := key_of(old)) != key and old_key is not None:
                del index[old_key][name]
                if not index[old_key]:
                    del index[old_key]
            if key is not None:
                index[key][name] = None

    def _announce(self, kind: type[Object], old: Object | None, new: Object | None) -> None:
        for watcher in self._watchers[kind]:
            watcher(old, new)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        """Actions that are due at the same time run in the order in which they were added."""
        if (due := self.clock() + seconds) not in self._actions:
            self._actions[due] = deque()
            heapq.heappush(self._due_times, due)
        self._actions[due].append(action)
        self.on_timer_added()

    @property
    def next_due(self) -> float:
        return self._due_times[0] if self._due_times else inf

    def advance(self) -> bool:
        """Does what is due, and says whether anything was."""
        acted = False
        while self._due_times and (due := self._due_times[0]) <= self.clock():
            action = self._actions[due].popleft()
            if not self._actions[due]:
                del self._actions[heapq.heappop(self._due_times)]
            action()
            acted = True
        return acted


class WorkQueue(Generic[K]):
    """Keys that a controller must look at. A key that is added many times in one instant is looked at once."""

    def __init__(self, world: World, sync: Callable[[K], object]) -> None:
        self._world, self._sync = world, sync
        self._keys: dict[K, None] = {}

    def add(self, key: K) -> None:
        if not self._keys:
            self._world.later(0, self._run)
        self._keys[key] = None

    def _run(self) -> None:
        keys, self._keys = self._keys, {}
        for key in keys:
            self._sync(key)
