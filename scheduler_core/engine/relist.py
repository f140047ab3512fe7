"""Brings the cache in line with a whole list of one kind, in slices between which pods are scheduled."""

from collections.abc import Iterable, Iterator

from scheduler_core.engine.ports import Cache
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod

COMPARED_IN_A_SLICE = 2000
APPLIED_IN_A_SLICE = 50


def relist(cache: Cache, cached: Iterable[Object], listed: Iterable[Object]) -> Iterator[None]:
    gone: dict[str, Object] = {}
    for count, obj in enumerate(cached, 1):
        gone[obj.uid] = obj
        if count % COMPARED_IN_A_SLICE == 0:
            yield
    del cached  # Or the last slice would free every object that has been replaced.

    placed: list[Object] = []
    others: list[tuple[float, Object]] = []
    for count, obj in enumerate(listed, 1):
        known, version = gone.pop(obj.uid, None), obj.metadata.resource_version
        if not (known and version and version == known.metadata.resource_version):
            if not isinstance(obj, Pod):
                others.append((0, obj))
            elif obj.spec.node_name and not obj.finished:
                placed.append(obj)
            else:
                others.append((obj.created, obj))
        if count % COMPARED_IN_A_SLICE == 0:
            yield
    others.sort(key=lambda other: other[0])  # A list is in order of name, and pods are to queue in order of arrival.

    # Room is taken before any is freed, so that no cycle between two slices sees room that another pod has since got.
    # Removals precede the rest, since a new object may have the name of a deleted one.
    count = 0
    for change, objects in (cache.apply, placed), (cache.remove, gone.values()), (cache.apply, (o for _, o in others)):
        for obj in objects:
            change(obj)
            if (count := count + 1) % APPLIED_IN_A_SLICE == 0:
                yield
