"""Lists in pages. Each object is decoded alone, so that an odd one costs only itself."""

import logging
from collections.abc import AsyncIterator
from urllib.parse import urlencode

import msgspec

from scheduler_core.objects.base import Meta, Object
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube.client import ApiError, Client
from scheduler_core.sources.kube.paths import collection_path

log = logging.getLogger(__name__)

PAGE_SIZE = 1000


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


class Reader:
    """Reads the objects of one kind, and counts those that it cannot."""

    def __init__(self, client: Client, kind: type[Object]) -> None:
        self.client = client
        self.kind = kind
        self.undecodable: set[str] = set()  # UIDs.
        self._decode = msgspec.json.Decoder(kind).decode

    def decode(self, raw: msgspec.Raw) -> Object | None:
        try:
            return self._decode(raw)
        except Exception as error:
            self.skip(bare_meta(raw), error)
            return _decodable_part(raw) if self.kind is Pod else None

    def skip(self, meta: Meta | BareMeta, error: Exception) -> None:
        if meta.uid not in self.undecodable:
            self.undecodable.add(meta.uid)
            log.warning(
                "Cannot read all of %s %s: %r", self.kind.__name__, f"{meta.namespace}/{meta.name}".lstrip("/"), error
            )

    async def pages(self, field_selector: str = "") -> AsyncIterator[tuple[list[Object], BareMeta]]:
        """A consistent read. Every page carries its version."""
        query = {"limit": str(PAGE_SIZE)} | ({"fieldSelector": field_selector} if field_selector else {})
        while True:
            body = await self.client.get(f"{collection_path(self.kind)}?{urlencode(query)}")
            try:
                page = msgspec.json.decode(body, type=ListPage)
            except msgspec.DecodeError:
                raise ApiError(0, f"{self.client.credentials.server} did not answer with a list") from None
            yield list(filter(None, map(self.decode, page.items or ()))), page.metadata
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page

    async def list(self, field_selector: str = "") -> tuple[list[Object], str]:
        """All pages, and the version to watch from."""
        objects: list[Object] = []
        async for page, meta in self.pages(field_selector):
            objects += page
            version = meta.resource_version
        return objects, version
