"""Finds the objects in a file, however they are wrapped, and leaves each as JSON until its type is known.

A large dump thus never exists as dictionaries, and the fields that Berth does not declare are only skipped over.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.files.documents import read_documents, read_text
from scheduler_core.files.limits import MAX_DEPTH, TOO_DEEP
from scheduler_core.files.mistakes import describe_mistake
from scheduler_core.files.typos import find_misspelt_values, find_typos

T = TypeVar("T")

# A program wrote any JSON larger than this, so it is spared the slow search for repeated keys.
LARGE = 4 << 20

_POD_LOG_START = "==== START logs for "
_POD_LOGS = re.compile(rf"^{_POD_LOG_START}.*?(?:==== END logs for [^\n]*|\Z)", re.MULTILINE | re.DOTALL)
_PRINTED_FOR_PEOPLE = re.compile(r"\s*(?:NAME(?:SPACE)? {2,}[A-Z]|Name: {2,}\S)")
_LABEL_MAPS = ("labels", "matchLabels", "nodeSelector")
_USUAL_START = re.compile(rb'\{\s*"apiVersion": ?"([\w./-]+)",\s*"kind": ?"(\w+)"')


class _List(msgspec.Struct, rename="camel"):
    kind: Annotated[str, msgspec.Meta(pattern="List$")]
    items: list[msgspec.Raw]
    api_version: str = ""


class _Header(msgspec.Struct, rename="camel", gc=False):
    kind: str | None = None
    api_version: str | None = None
    items: msgspec.Raw = msgspec.Raw()


class Entry(NamedTuple):
    source: str
    place: str  # Where it is in the file, for an object without a name.
    api_version: str
    kind: str
    json: msgspec.Raw

    @property
    def opening(self) -> bytes:
        return memoryview(self.json)[:1].tobytes()

    def decode(self, into: type[T]) -> T:
        try:
            return msgspec.json.decode(self.json, type=into)
        except (msgspec.DecodeError, UnicodeError):
            document = _tidied(self._document())
        try:
            return msgspec.convert(document, into)
        except msgspec.ValidationError as error:
            raise self.error(describe_mistake(error, document)) from None

    def proofread(self, decoded: object) -> None:
        for slip in find_typos(decoded, _tidied(self._document())):
            raise self.error(slip)
        self.check_spelling(decoded)

    def check_spelling(self, decoded: object) -> None:
        for typo in find_misspelt_values(decoded):
            raise self.error(typo)

    def error(self, problem: object) -> BadInput:
        match self._document():
            case {"metadata": {"name": str(name), "namespace": str(namespace)}} if name and namespace:
                subject = f"{self.kind or 'object'} {namespace}/{name}"
            case {"metadata": {"name": str(name)}} if name:
                subject = f"{self.kind or 'object'} {name}"
            case _:
                subject = f"{self.kind} in {self.place}" if self.kind else self.place
        return BadInput(f"{self.source}: {subject}: {problem}")

    def _document(self) -> Any:
        return read_documents(bytes(self.json), f"{self.source}: {self.place}")[0] if self.opening == b"{" else None


def read_entries(data: bytes, source: str) -> Iterator[Entry]:
    """Lists are among them, each before its items."""
    try:
        for number, value in enumerate(_documents(data, source), 1):
            entry = Entry(source, f"document {number}", "", "", msgspec.Raw(b"{}"))
            if isinstance(value, _List):
                yield (entry := entry._replace(api_version=value.api_version, kind=value.kind))
                yield from _items(entry, value.items, depth=0)
            else:
                yield from _unwrap(entry._replace(json=value), depth=0)
    except RecursionError:
        raise BadInput(f"{source}: {TOO_DEEP}") from None


def _documents(data: bytes, source: str) -> Sequence[_List | msgspec.Raw]:
    """The quickest way first. What fails here is wrapped otherwise, or the slow reader will name the line."""
    if len(data) > LARGE:
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.Decoder(_List).decode_lines(data)
    text = read_text(data, source)
    if _PRINTED_FOR_PEOPLE.match(text):
        raise BadInput(f"{source}: this is kubectl's output for people; run `kubectl get` with `-o json` or `-o yaml`")
    if _POD_LOG_START in text:  # `kubectl cluster-info dump` prints them between its lists.
        text = _POD_LOGS.sub(lambda logs: "\n" * logs[0].count("\n"), text)
    if len(text) > LARGE:
        with suppress(msgspec.DecodeError):
            return msgspec.json.Decoder(msgspec.Raw).decode_lines(text)
    return [msgspec.Raw(msgspec.json.encode(document)) for document in read_documents(text.encode(), source)]


def _unwrap(entry: Entry, depth: int) -> Iterator[Entry]:
    """`entry` comes with the kind that its list gives to items that name none."""
    if depth > MAX_DEPTH:
        raise BadInput(f"{entry.source}: {TOO_DEEP}")
    match entry.opening:
        case b"[":
            items = entry.json
        case b"{":
            header = _header(entry)
            kind = header.kind or entry.kind
            entry = Entry(entry.source, entry.place, header.api_version or entry.api_version, kind, entry.json)
            if not (kind or header.items):
                raise entry.error("kind: missing, so this is not a Kubernetes object")
            yield entry
            if kind and not kind.endswith("List"):
                return
            items = header.items or msgspec.Raw(b"[]")
        case b"n":
            return
        case _:
            raise entry.error(f"expected a Kubernetes object, got {bytes(entry.json).decode(errors='replace'):.60}")
    try:
        values = msgspec.json.decode(items, type=list[msgspec.Raw] | None) or []
    except msgspec.ValidationError:
        raise entry.error("items: expected a list") from None
    yield from _items(entry, values, depth)


def _header(entry: Entry) -> _Header:
    """kubectl puts these two fields first, which saves a pass over the rest."""
    if (usual := _USUAL_START.match(entry.json)) and not usual[2].endswith(b"List"):
        return _Header(api_version=usual[1].decode(), kind=usual[2].decode())
    return entry.decode(_Header)


def _items(whole: Entry, values: list[msgspec.Raw], depth: int) -> Iterator[Entry]:
    kind = whole.kind.removesuffix("List")
    for index, value in enumerate(values):
        item = Entry(whole.source, f"{whole.place}, items[{index}]", whole.api_version if kind else "", kind, value)
        yield from _unwrap(item, depth + 1)


def _tidied(document: Any) -> Any:
    document = _without_nulls(document)
    match document:
        case {"metadata": {"generateName": str(prefix)} as metadata}:
            metadata.setdefault("name", prefix.rstrip("-"))
    return document


def _without_nulls(value: Any, key: str = "") -> Any:
    """To the API server a null field is an absent one, and a null label is an empty one."""
    if type(value) is list:
        return [_without_nulls(item) for item in value if item is not None]
    if type(value) is not dict:
        return value
    if key in _LABEL_MAPS:
        return {name: "" if item is None else item for name, item in value.items()}
    return {name: _without_nulls(item, name) for name, item in value.items() if item is not None}
