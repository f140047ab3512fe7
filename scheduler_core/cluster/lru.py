"""A cache of bounded size."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class LruCache:
    """Keeps the values most recently asked for, so that one-off pods cannot fill memory."""

    def __init__(self, limit: int, on_drop: Callable[[Any], None] | None = None) -> None:
        self.values: OrderedDict[Any, Any] = OrderedDict()
        self._limit = limit
        self._on_drop = on_drop

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        value: T
        try:
            value = self.values[key]
            self.values.move_to_end(key)
        except KeyError:
            self.put(key, value := make())
        return value

    def put(self, key: Hashable, value: Any) -> None:
        self.values[key] = value
        if len(self.values) > self._limit:
            self._drop_oldest()

    def clear(self) -> None:
        while self.values:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        key, _ = self.values.popitem(last=False)
        if self._on_drop:
            self._on_drop(key)
