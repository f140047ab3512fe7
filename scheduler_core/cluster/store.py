"""Objects other than nodes and pods, by kind and key."""

from collections import defaultdict
from typing import Any, TypeVar

from scheduler_core.objects.base import Object

T = TypeVar("T", bound=Object)


class Store:
    def __init__(self) -> None:
        self._by_kind: dict[type[Object], dict[str, Any]] = defaultdict(dict)
        self.unavailable: dict[type[Object], str] = {}  # Why each kind that cannot be read cannot be.

    def __getitem__(self, kind: type[T]) -> dict[str, T]:
        return self._by_kind[kind]

    def set(self, obj: Object, exists: bool) -> Object | None:
        """Returns what was there before."""
        objects = self[type(obj)]
        old = objects.pop(obj.key, None)
        if exists:
            objects[obj.key] = obj
        return old

    def objects(self) -> list[Object]:
        return [obj for objects in self._by_kind.values() for obj in objects.values()]
