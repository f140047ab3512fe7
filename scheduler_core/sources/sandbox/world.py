"""The sandbox's objects and its timers. Each change reaches the engine at once, as a watch would bring it."""

import asyncio
import heapq
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import TypeVar, cast

from scheduler_core.engine.ports import Cache, Clock
from scheduler_core.objects.base import Object
from scheduler_core.objects.kinds import KINDS

T = TypeVar("T", bound=Object)


class World:
    def __init__(self, objects: Iterable[Object], clock: Clock) -> None:
        self.clock = clock
        self._objects: dict[type[Object], dict[str, Object]] = {kind: {} for kind in KINDS}
        self._cache: Cache | None = None
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()
        self._timer_added = asyncio.Event()
        for obj in objects:
            self.put(obj)

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.clock(), UTC)

    def connect(self, cache: Cache) -> None:
        self._cache = cache
        for kind in self._objects:
            for _ in cache.replace(kind, self.all(kind)):
                pass

    def all(self, kind: type[T]) -> list[T]:
        return cast("list[T]", list(self._objects[kind].values()))

    def get(self, kind: type[T], key: str) -> T | None:
        return cast("T | None", self._objects[kind].get(key))

    def current(self, obj: T) -> T | None:
        """The newest version of an object, unless it is gone or another has taken its name."""
        found = self.get(type(obj), obj.key)
        return found if found and found.uid == obj.uid else None

    def put(self, obj: Object) -> None:
        if (namesake := self.get(type(obj), obj.key)) and namesake.uid != obj.uid:
            self.delete(namesake)
        self._objects[type(obj)][obj.key] = obj
        if self._cache is not None:
            self._cache.apply(obj)

    def delete(self, obj: Object) -> None:
        if stored := self.current(obj):
            del self._objects[type(obj)][obj.key]
            if self._cache is not None:
                self._cache.remove(stored)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (self.clock() + seconds, next(self._order), action))
        self._timer_added.set()

    def advance(self) -> bool:
        """Does what is due, and says whether anything was."""
        acted = False
        while self._timers and self._timers[0][0] <= self.clock():
            heapq.heappop(self._timers)[2]()
            acted = True
        return acted

    async def wait(self) -> None:
        """Until something may be due."""
        self._timer_added.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._timers[0][0] - self.clock() if self._timers else None):
                await self._timer_added.wait()
