"""Writes the edits that plugins make to objects other than pods, such as the promise of a volume to a claim."""

import asyncio
from collections.abc import Sequence
from typing import Any, cast

import msgspec

from scheduler_core.engine.ports import Reply, Result, Write
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.sources.kube.claim_writes import ClaimWrite, name_in_pod_status
from scheduler_core.sources.kube.client import MERGE_PATCH, ApiError, Request
from scheduler_core.sources.kube.paths import object_path
from scheduler_core.sources.kube.write_queue import RateLimitedClient


class ObjectWriter:
    def __init__(self) -> None:
        self._latest: dict[str, asyncio.Event] = {}  # By an object's path, the end of the last update that edits it.

    async def update(self, writes: Sequence[Write], client: RateLimitedClient) -> Reply:
        """Waits for earlier updates to the same objects, since a pod may join a claim that is still being allocated."""
        paths, ended = {object_path(write.after) for write in writes}, asyncio.Event()
        earlier = [self._latest[path] for path in paths if path in self._latest]
        self._latest |= dict.fromkeys(paths, ended)
        try:
            for each in earlier:
                await each.wait()
            return await _write_in_turn(writes, client)
        finally:
            ended.set()
            for path in paths:
                if self._latest.get(path) is ended:
                    del self._latest[path]


async def _write_in_turn(writes: Sequence[Write], client: RateLimitedClient) -> Reply:
    stored: list[Object] = []
    try:
        for before, after in writes:
            if isinstance(after, ResourceClaim):
                stored.append(await ClaimWrite(cast("ResourceClaim | None", before), after, client).send())
                await name_in_pod_status(after, client)
            else:
                assert before is not None, "only ResourceClaims are created"
                stored.append(await _patch(before, after, client))
    except ApiError as error:
        return Reply(Result.FAILED, str(error), tuple(stored))
    return Reply(Result.DONE, stored=tuple(stored))


async def _patch(before: Object, after: Object, client: RateLimitedClient) -> Object:
    """It names the version that was edited, so that no volume is promised twice."""
    patch = merge_patch(msgspec.to_builtins(before), msgspec.to_builtins(after))
    subresource = "/status" if before.has_status_subresource and patch.keys() == {"status"} else ""
    patch.setdefault("metadata", {})["resourceVersion"] = before.metadata.resource_version
    body = await client.send(Request("PATCH", object_path(before) + subresource, patch, MERGE_PATCH))
    return msgspec.json.decode(body, type=type(after))


def merge_patch(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Only what differs, so the fields that Berth does not decode stay as they are."""
    patch = {}
    for key in before.keys() | after.keys():
        old, new = before.get(key), after.get(key)
        if old != new:
            # Berth leaves out a part in which it knows no field, so such a part is emptied and never removed.
            patch[key] = merge_patch(old, new or {}) if isinstance(old, dict) and isinstance(new, dict | None) else new
    return patch
