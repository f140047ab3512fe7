"""Fetches pods and nodes with all their fields, which extenders expect and Berth's cache leaves out."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from http import HTTPStatus
from itertools import islice
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube.client import ApiError, Request
from scheduler_core.sources.kube.listing import PAGE_SIZE, ListPage, bare_meta
from scheduler_core.sources.kube.paths import collection_path, object_path
from scheduler_core.sources.kube.write_queue import RateLimitedClient

T = TypeVar("T")

RETRIES = 2
FETCHES_AT_ONCE = 16
FEW_NODES = 32  # So many are fetched one by one. For more, a list is cheaper.


async def whole_pod(pod: Pod, client: RateLimitedClient) -> msgspec.Raw | None:
    """None if it was deleted or recreated. It may hold secrets, so it is never kept beyond a call."""
    try:
        raw = msgspec.Raw(await client.send(Request("GET", object_path(pod)), retries=RETRIES))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    return raw if bare_meta(raw).uid == pod.uid else None


async def gather_in_batches(fetches: Iterator[Awaitable[T]]) -> list[T]:
    """Each fetch that is open takes a connection to the API server."""
    results: list[T] = []
    while batch := list(islice(fetches, FETCHES_AT_ONCE)):
        results += await asyncio.gather(*batch)
    return results


class WholeNodes:
    """Keeps each node until the watch shows another version of it, or every call would list all nodes."""

    def __init__(self) -> None:
        self._nodes: dict[str, tuple[msgspec.Raw, set[str]]] = {}  # With the versions that it is at least as new as.
        self._listed = 0
        self._lock = asyncio.Lock()

    async def get(self, nodes: Sequence[Node], client: RateLimitedClient) -> dict[str, msgspec.Raw]:
        """By name, those that still exist."""
        async with self._lock:
            stale = [node for node in nodes if not self._is_current(node)]
            # Only a whole list drops the nodes that were deleted.
            if len(stale) > FEW_NODES or len(self._nodes) > 2 * self._listed + FEW_NODES:
                self._nodes = await _list({"limit": str(PAGE_SIZE)}, client)
                self._listed = len(self._nodes)
            else:
                # Berth's role may list nodes, and need not allow it to get one.
                lists = (_list({"fieldSelector": f"metadata.name={node.name}"}, client) for node in stale)
                for node, found in zip(stale, await gather_in_batches(lists), strict=True):
                    self._nodes.pop(node.name, None)
                    self._nodes |= found
            for node in stale:
                if node.name in self._nodes:
                    self._nodes[node.name][1].add(node.metadata.resource_version)
            return {node.name: self._nodes[node.name][0] for node in nodes if node.name in self._nodes}

    def _is_current(self, node: Node) -> bool:
        return node.name in self._nodes and node.metadata.resource_version in self._nodes[node.name][1]


async def _list(query: dict[str, str], client: RateLimitedClient) -> dict[str, tuple[msgspec.Raw, set[str]]]:
    found = {}
    while True:
        request = Request("GET", f"{collection_path(Node, Node.api_version)}?{urlencode(query)}")
        page = msgspec.json.decode(await client.send(request, retries=RETRIES), type=ListPage)
        for raw in page.items or ():
            meta = bare_meta(raw)
            found[meta.name] = raw.copy(), {meta.resource_version}  # Without the copy it would keep the whole page.
        if not page.metadata.next_page:
            return found
        query = query | {"continue": page.metadata.next_page}
