"""Finds the selectors that match a pod without trying them all."""

from collections.abc import Callable, Hashable, Iterable
from math import inf
from typing import Generic, TypeVar

from scheduler_core.objects.base import Labels
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Requirement, Selector

T = TypeVar("T", bound=Hashable)
Label = tuple[str, str]

# No real label starts with a slash. With these two, one selector can say all that a rule asks of a pod.
NAMESPACE, TERMINATING = "/namespace", "/terminating"
NOT_TERMINATING = Selector((Requirement(TERMINATING, "DoesNotExist"),))


def selector_labels(pod: Pod) -> Labels:
    """The pod's labels, with its namespace and whether it is terminating as two more."""
    meta = pod.metadata
    known = {**meta.labels, NAMESPACE: meta.namespace}
    if meta.deletion_timestamp:
        known[TERMINATING] = ""
    return known


def in_namespaces(*names: str) -> Selector:
    return Selector((Requirement(NAMESPACE, "In", names),))


def rarest_labels(selector: Selector, frequency: Callable[[Label], int]) -> list[Label] | None:
    """A few labels of which every match has exactly one, or None if the selector demands no particular label."""
    rarest, least = None, inf
    for requirement in selector.requirements:
        if requirement.operator == "In":
            labels = [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
            if (count := sum(map(frequency, labels))) < least:
                rarest, least = labels, count
    return rarest


class SelectorIndex(Generic[T]):
    def __init__(self) -> None:
        self._filed_under: dict[T, Iterable[Label | None]] = {}
        self._buckets: dict[Label | None, dict[T, Selector]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed_under)

    @property
    def most_tried(self) -> int:
        """The most selectors that `matching` may have to try for one pod, which has one value for each label key."""
        largest: dict[str | None, int] = {}
        for label, bucket in self._buckets.items():
            key = label[0] if label else None
            largest[key] = max(largest.get(key, 0), len(bucket))
        return sum(largest.values())

    def add(self, item: T, selector: Selector) -> None:
        if item in self._filed_under:
            self.discard(item)
        labels = rarest_labels(selector, self._crowding)
        self._filed_under[item] = filed_under = (None,) if labels is None else labels
        for label in filed_under:
            self._buckets.setdefault(label, {})[item] = selector

    def _crowding(self, label: Label) -> int:
        # Nearly all selectors name a namespace, and every pod there would have to try those filed under it.
        return len(self._buckets.get(label, ())) + 8 * (label[0] == NAMESPACE)

    def discard(self, item: T) -> None:
        for label in self._filed_under.pop(item, ()):
            del self._buckets[label][item]
            if not self._buckets[label]:
                del self._buckets[label]

    def matching(self, labels: Labels) -> list[T]:
        return [
            item
            for label in (None, *labels.items())
            if (bucket := self._buckets.get(label))
            for item, selector in bucket.items()
            if selector.matches(labels)
        ]
