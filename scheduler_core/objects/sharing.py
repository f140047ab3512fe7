"""One instance for equal values, since the decoder gives each of 150,000 pods its own copy of everything.

So no part of an object, such as its labels, may be changed in place.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import Protocol, TypeVar, cast

T = TypeVar("T", bound=Hashable)


class _Identity(Protocol):
    """The type of `shared`. That of a cached function would not say that it returns what it was given."""

    def __call__(self, value: T, /) -> T: ...


@lru_cache(maxsize=1 << 15, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


shared = cast("_Identity", _first_seen)


def shared_labels(labels: dict[str, str]) -> dict[str, str]:
    return _labels_of(*labels, *labels.values())


@lru_cache(maxsize=1 << 13)
def _labels_of(*keys_and_values: str) -> dict[str, str]:
    """Labels that differ in one value, as a StatefulSet's do, still share the other strings."""
    texts, count = list(map(shared, keys_and_values)), len(keys_and_values) // 2
    return dict(zip(texts[:count], texts[count:], strict=True))
