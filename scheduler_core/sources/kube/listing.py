"""Lists in pages. Each object is decoded alone, so that one that cannot be decoded costs no other."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from scheduler_core.objects.base import Meta, Object, VersionedObject
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube.client import JSON, ApiError, Client, Request
from scheduler_core.sources.kube.discovery import served_version
from scheduler_core.sources.kube.paths import collection_path

log = logging.getLogger(__name__)

PAGE_SIZE = 1000
SLICE = 100  # Objects. Decoding so many takes a few milliseconds.
METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"


class BareMeta(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Bare(msgspec.Struct, gc=False):
    """What can be read of any object or bookmark."""

    metadata: BareMeta = msgspec.field(default_factory=BareMeta)


class ListPage(msgspec.Struct, gc=False):
    metadata: BareMeta
    items: list[msgspec.Raw] | None = None


class MetadataPage(msgspec.Struct, gc=False):
    metadata: BareMeta
    items: list[Bare] | None = None


T = TypeVar("T")
Page = TypeVar("Page", ListPage, MetadataPage)


def bare_meta(raw: msgspec.Raw) -> BareMeta:
    return msgspec.json.decode(raw, type=Bare).metadata


def _decodable_part(raw: msgspec.Raw) -> Pod | None:
    """The pod without the fields that fail: a placed pod keeps its other rules, and a pending one can be refused."""
    document = msgspec.json.decode(raw)

    def decodable(part: str) -> dict[str, object]:
        fields = document.get(part) or {}
        return {name: value for name, value in fields.items() if _as_pod(document, {part: {name: value}})}

    spec = decodable("spec")
    spec["undecoded"] = [name for name in document.get("spec") or {} if name not in spec]
    return _as_pod(document, {"spec": spec, "status": decodable("status")}) or _as_pod(document, {"spec": spec})


def _as_pod(document: dict[str, object], parts: dict[str, object]) -> Pod | None:
    try:
        return msgspec.convert({"metadata": document.get("metadata")} | parts, Pod)
    except msgspec.ValidationError:
        return None


@dataclass
class Listed:
    """The objects of one kind, from a consistent read."""

    objects: list[Object] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)  # By UID, also of the objects that could not be decoded.
    version: str = ""  # The one to watch from.
    complete: bool = False


class Reader:
    """Reads the objects of one kind, and counts those that it cannot decode."""

    def __init__(self, client: Client, kind: type[Object]) -> None:
        self.client = client
        self.kind = kind
        self.path = collection_path(kind, kind.api_version)  # Each list may find another version to be served.
        self._api_version = kind.api_version
        self.undecodable: set[str] = set()  # UIDs.
        self._decode = msgspec.json.Decoder(kind).decode

    def decode(self, raw: msgspec.Raw) -> Object | None:
        try:
            obj = self._decode(raw)
        except Exception as error:
            self.count_undecodable(bare_meta(raw), error)
            return _decodable_part(raw) if self.kind is Pod else None
        if isinstance(obj, VersionedObject):
            obj.served_as = self._api_version  # The items of a list name no version.
        return obj

    def count_undecodable(self, meta: Meta | BareMeta, error: Exception) -> None:
        if meta.uid not in self.undecodable:
            self.undecodable.add(meta.uid)
            key = f"{meta.namespace}/{meta.name}".lstrip("/")
            log.warning("Cannot read all of %s %s: %r", self.kind.__name__, key, error)

    async def list(self) -> Listed:
        async for listed in self.list_by_page():  # noqa: B007
            pass
        return listed

    async def list_by_page(self) -> AsyncIterator[Listed]:
        """After each page, yields all that has been read so far."""
        self._api_version = await served_version(self.client, self.kind)
        self.path = collection_path(self.kind, self._api_version)
        listed = Listed()
        async for page in self._pages(ListPage, JSON):
            async for raws in in_slices(page.items or ()):
                for raw in raws:
                    if obj := self.decode(raw):
                        listed.objects.append(obj)
                    meta = obj.metadata if obj else bare_meta(raw)
                    listed.versions[meta.uid] = meta.resource_version
            listed.version, listed.complete = page.metadata.resource_version, not page.metadata.next_page
            yield listed

    def metadata_pages(self) -> AsyncIterator[MetadataPage]:
        """A consistent read without specs and statuses, which costs both ends a fraction of a list."""
        return self._pages(MetadataPage, METADATA_ONLY)

    async def _pages(self, page_type: type[Page], accept: str) -> AsyncIterator[Page]:
        """The API server works on the next page while the caller works on this one."""
        page = await self._page(page_type, accept, {})
        while page.metadata.next_page:
            ahead = asyncio.create_task(self._page(page_type, accept, {"continue": page.metadata.next_page}))
            try:
                await asyncio.sleep(0)
                yield page
                page = await ahead
            finally:
                ahead.cancel()  # This also keeps asyncio from logging a failure that no one has waited for.
        yield page

    async def _page(self, page_type: type[Page], accept: str, query: dict[str, str]) -> Page:
        path = f"{self.path}?{urlencode({'limit': PAGE_SIZE, **query})}"
        try:
            return msgspec.json.decode(await self.client.send(Request("GET", path, accept=accept)), type=page_type)
        except msgspec.DecodeError:
            raise ApiError(0, f"{self.client.credentials.server} did not answer with a list") from None


async def in_slices(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """Lets the event loop run between two slices, so that a long list delays no pod and no renewal of the Lease."""
    for start in range(0, len(items), SLICE):
        if start:
            await asyncio.sleep(0)
        yield items[start : start + SLICE]
