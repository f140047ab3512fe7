"""Writes the edits that plugins make to objects other than pods, such as the promise of a volume to a claim."""

from collections.abc import Sequence
from typing import Any

import msgspec

from scheduler_core.engine.ports import Reply, Result, Write
from scheduler_core.sources.kube.client import MERGE_PATCH, Request
from scheduler_core.sources.kube.paths import object_path
from scheduler_core.sources.kube.write_queue import RateLimitedClient


async def update(writes: Sequence[Write], client: RateLimitedClient) -> Reply:
    """Each patch names the version that was edited, so that no volume is promised twice."""
    for before, after in writes:
        patch = merge_patch(msgspec.to_builtins(before), msgspec.to_builtins(after))
        subresource = "/status" if before.has_status_subresource and patch.keys() == {"status"} else ""
        patch.setdefault("metadata", {})["resourceVersion"] = before.metadata.resource_version
        await client.send(Request("PATCH", object_path(before) + subresource, patch, MERGE_PATCH))
    return Reply(Result.DONE)


def merge_patch(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Only what differs, so the fields that Berth does not decode stay as they are."""
    patch = {}
    for key in before.keys() | after.keys():
        old, new = before.get(key), after.get(key)
        if old != new:
            # Berth leaves out a part in which it knows no field, so such a part is emptied and never removed.
            patch[key] = merge_patch(old, new or {}) if isinstance(old, dict) and isinstance(new, dict | None) else new
    return patch
