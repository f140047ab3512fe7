"""Objects other than nodes and pods, by kind and key, and the versions of them that Berth is about to write."""

from collections import defaultdict
from typing import Any, NamedTuple, TypeVar

from scheduler_core.objects.base import Object

T = TypeVar("T", bound=Object)

NOT_SERVED = "the cluster does not serve it"  # One reason for which a kind is unavailable.


class Write(NamedTuple):
    """An edit to an object. The API server refuses it if the object is no longer `before`."""

    before: Object | None  # None creates the object.
    after: Object


class EditedObject(NamedTuple):
    """An object with edits that are not known to be written. The store shows the last of them."""

    watched: Object | None  # What the source has told.
    edits: tuple[Object, ...]


def is_older(obj: Object, than: Object) -> bool:
    """False for versions that are not numbers, which prove nothing."""
    own, other = obj.metadata.resource_version, than.metadata.resource_version
    return obj.uid == than.uid and own.isdecimal() and other.isdecimal() and int(own) < int(other)


class Store:
    def __init__(self) -> None:
        self._by_kind: dict[type[Object], dict[str, Any]] = defaultdict(dict)
        self.unavailable: dict[type[Object], str] = {}  # For each kind that Berth cannot read, the reason.

    def __getitem__(self, kind: type[T]) -> dict[str, T]:
        return self._by_kind[kind]

    def set(self, kind: type[Object], key: str, obj: Object | None) -> Object | None:
        """Returns what was there before."""
        objects = self[kind]
        old = objects.pop(key, None) if obj is None else objects.get(key)
        if obj is not None:
            objects[key] = obj
        return old

    def objects(self) -> list[Object]:
        return [obj for objects in self._by_kind.values() for obj in objects.values()]
