"""What a refused pod waits for, and an index that finds the pods which a change should wake."""

from collections.abc import Hashable, Iterator
from math import inf
from typing import Generic, NamedTuple, TypeVar

from scheduler_core.cluster.changes import Change, ChangeKind, PodChange, Trigger, UseFell
from scheduler_core.cluster.measures import Matching
from scheduler_core.cluster.selector_index import SelectorIndex, selector_labels
from scheduler_core.framework.preemption import VictimRule
from scheduler_core.objects.quantity import Amounts

T = TypeVar("T", bound=Hashable)


class RoomNeed(NamedTuple):
    """The masks have a bit for each row, as `np.packbits` lays them out."""

    requests: Amounts
    only_lacking: bytes  # The nodes that refused the pod for nothing but room.
    preemptible: bytes = b""  # The nodes that lack room, and where eviction could help.
    rule: VictimRule | None = None


class WakeCondition(NamedTuple):
    triggers: frozenset[Trigger] = frozenset()
    room: RoomNeed | None = None
    at: float = inf
    # The kinds of change that cannot let the pod in. None if it may fit one day though nothing in the cluster changes.
    futile_changes: frozenset[ChangeKind] | None = None

    @property
    def is_held_by_a_limit(self) -> bool:
        return any(isinstance(trigger, UseFell) and trigger.is_limit for trigger in self.triggers)


class Listeners(Generic[T]):
    def __init__(self) -> None:
        self._by_trigger: dict[Hashable, dict[T, None]] = {}
        self._by_selector: SelectorIndex[PodChange] = SelectorIndex()
        self._other_pod_changes: set[PodChange] = set()

    def __bool__(self) -> bool:
        return bool(self._by_trigger)

    def add(self, listener: T, triggers: frozenset[Trigger]) -> None:
        for trigger in triggers:
            if trigger not in self._by_trigger and isinstance(trigger, PodChange):
                if isinstance(trigger.measure, Matching):
                    self._by_selector.add(trigger, trigger.measure.selector)
                else:
                    self._other_pod_changes.add(trigger)
            self._by_trigger.setdefault(trigger, {})[listener] = None

    def discard(self, listener: T, triggers: frozenset[Trigger]) -> None:
        for trigger in triggers:
            if (listeners := self._by_trigger.get(trigger)) is not None:
                listeners.pop(listener, None)
                if not listeners:
                    self._take(trigger)

    def work_for(self, change: Change) -> int:
        """What `take` will cost, in the units of a slice."""
        return 3 + (sum(trigger.measure.work for trigger in self._other_pod_changes) if change.pod else 0)

    def take(self, change: Change) -> list[dict[T, None]]:
        """Removes the triggers that the change sets off, and returns their listeners."""
        return [self._take(trigger) for trigger in list(self._set_off_by(change))]

    def _set_off_by(self, change: Change) -> Iterator[Hashable]:
        yield from (topic for topic in change.topics() if topic in self._by_trigger)
        if change.pod is not None:
            if self._by_selector:
                matching = self._by_selector.matching(selector_labels(change.pod))
                yield from (trigger for trigger in matching if trigger.kind is change.kind)
            yield from filter(change.sets_off, self._other_pod_changes)

    def _take(self, trigger: Hashable) -> dict[T, None]:
        if isinstance(trigger, PodChange):
            self._by_selector.discard(trigger)
            self._other_pod_changes.discard(trigger)
        return self._by_trigger.pop(trigger)
