"""Finds the objects among a file's documents, however they are wrapped. Each stays JSON until its type is known."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.files.documents import load_document, may_repeat_keys, without_zero_fraction
from scheduler_core.files.limits import MAX_DEPTH, TOO_DEEP
from scheduler_core.files.mistakes import describe_mistake, find_misspelt_values, find_typos

T = TypeVar("T")

SCHEDULER_CONFIGURATION = "KubeSchedulerConfiguration"

_LABEL_MAPS = ("labels", "matchLabels", "nodeSelector")
_USUAL_START = re.compile(rb'\{\s*"apiVersion": ?"([\w./-]+)",\s*"kind": ?"(\w+)"')
_UID, _NODE_NAME = re.compile(rb'"uid": ?"[^"]'), re.compile(rb'"nodeName": ?"[^"]')

# kube-scheduler-simulator exports objects without their kinds, in a list under each of these keys.
_EXPORTED_LISTS = {
    "nodes": ("v1", "NodeList"),
    "pods": ("v1", "PodList"),
    "namespaces": ("v1", "NamespaceList"),
    "pvs": ("v1", "PersistentVolumeList"),
    "pvcs": ("v1", "PersistentVolumeClaimList"),
    "storageClasses": ("storage.k8s.io/v1", "StorageClassList"),
    "priorityClasses": ("scheduling.k8s.io/v1", "PriorityClassList"),
}


class KindsAsked(msgspec.Struct, omit_defaults=True):
    """What `berth dump` adds to its List. Each kind is written as `Kind.group`."""

    listed: tuple[str, ...] = ()  # The List holds every object of these kinds that the cluster had, which may be none.
    forbidden: tuple[str, ...] = ()


class _Header(msgspec.Struct, rename="camel", gc=False):
    kind: str | None = None
    api_version: str | None = None
    # Any value is allowed, since a kind that is not a list may have a field of this name.
    items: list[msgspec.Raw] | dict[str, msgspec.Raw] | str | float | bool | msgspec.UnsetType | None = msgspec.UNSET
    berth_kinds: KindsAsked | None = None
    berth_server_version: str = ""


class Entry(NamedTuple):
    source: str
    place: str  # Where it is in the file, for an object without a name.
    api_version: str
    kind: str
    json: msgspec.Raw
    kinds_asked: KindsAsked | None = None  # Only on the List of a `berth dump`, as is the next.
    server_version: str = ""

    @property
    def opening(self) -> bytes:
        """The first character of the JSON, which tells its type."""
        return memoryview(self.json)[:1].tobytes()

    def decode(self, into: type[T]) -> T:
        """What the quick decoder refuses may only need tidying. If not, the loaded document shows what is wrong."""
        try:
            return msgspec.json.decode(self.json, type=into)
        except (msgspec.DecodeError, UnicodeError):
            document = _tidied(self._document())
        try:
            return msgspec.convert(document, into)
        except msgspec.ValidationError as error:
            raise self.error(": ".join(filter(None, describe_mistake(error, document)))) from None

    def proofread(self, decoded: object) -> None:
        """Refuses a scheduling field that is misspelt or indented wrongly."""
        for typo in find_typos(decoded, _tidied(self._document())):
            raise self.error(typo)
        self.check_spelling(decoded)

    def check_spelling(self, decoded: object) -> None:
        """Refuses a misspelt value, such as `operator: exists`."""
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

    def conflicts(self) -> list[str]:
        """A line for each key that is given twice with different values."""
        if self.kind == "Pod" and _UID.search(self.json) and _NODE_NAME.search(self.json):
            return []  # Running pods are most of a large dump, and an API server never repeats a key.
        found: list[str] = []
        if may_repeat_keys(self.json):
            load_document(self.json, f"{self.source}: {self.place}", found.append)
        return [str(self.error(conflict)) for conflict in found]

    def _document(self) -> Any:
        return load_document(self.json, f"{self.source}: {self.place}") if self.opening == b"{" else None


def read_entries(documents: Iterable[msgspec.Raw], source: str) -> Iterator[Entry]:
    """Yields each object, and each list before its items."""
    try:
        for number, document in enumerate(documents, 1):
            yield from _unwrap(Entry(source, f"document {number}", "", "", document), depth=0)
    except RecursionError:
        raise BadInput(f"{source}: {TOO_DEEP}") from None


def _unwrap(entry: Entry, depth: int) -> Iterator[Entry]:
    """`entry` comes with the kind of its list's items, which counts unless it names its own."""
    if depth > MAX_DEPTH:
        raise BadInput(f"{entry.source}: {TOO_DEEP}")
    match entry.opening:
        case b"[":
            yield from _items(entry, msgspec.json.decode(entry.json, type=list[msgspec.Raw]), depth)
        case b"{":
            yield from _unwrap_mapping(entry, depth)
        case b"n":  # JSON's null, or an empty YAML document.
            pass
        case _:
            raise entry.error(f"expected a Kubernetes object, got {bytes(entry.json).decode(errors='replace'):.60}")


def _unwrap_mapping(entry: Entry, depth: int) -> Iterator[Entry]:
    header = _header(entry)
    api_version, kind = header.api_version or entry.api_version, header.kind or entry.kind
    if not kind:
        if header.items is msgspec.UNSET:
            yield from _exported_lists(entry, depth)
            return
        if api_version:  # YAML has no closing bracket, so this is the only sign that its end is missing.
            raise entry.error("the list lacks `kind: List`, which kubectl prints last; was the file cut short?")
        kind = "List"
    yield (
        entry := Entry(
            entry.source, entry.place, api_version, kind, entry.json, header.berth_kinds, header.berth_server_version
        )
    )
    if kind.endswith("List") and header.items not in (None, msgspec.UNSET):
        if not isinstance(header.items, list):
            raise entry.error("items: expected a list")
        yield from _items(entry, header.items, depth)


def _header(entry: Entry) -> _Header:
    """kubectl puts these two fields first, which saves a pass over the rest."""
    if (usual := _USUAL_START.match(entry.json)) and not usual[2].endswith(b"List"):
        return _Header(api_version=usual[1].decode(), kind=usual[2].decode())
    return entry.decode(_Header)


def _exported_lists(entry: Entry, depth: int) -> Iterator[Entry]:
    fields = entry.decode(dict[str, msgspec.Raw])
    lists = [
        Entry(entry.source, f"{entry.place}, {key}", *_EXPORTED_LISTS[key], value)
        for key, value in fields.items()
        if key in _EXPORTED_LISTS
    ]
    if "metadata" in fields or not any(one.opening == b"[" for one in lists):
        raise entry.error("kind: missing, so this is not a Kubernetes object")
    for one in lists:
        yield from _unwrap(one, depth + 1)
    if "schedulerConfig" in fields and bytes(config := fields["schedulerConfig"]) != b"null":
        yield Entry(entry.source, entry.place, "", SCHEDULER_CONFIGURATION, config)


def _items(whole: Entry, values: list[msgspec.Raw], depth: int) -> Iterator[Entry]:
    kind = whole.kind.removesuffix("List")
    for index, value in enumerate(values):
        item = Entry(whole.source, f"{whole.place}, items[{index}]", whole.api_version if kind else "", kind, value)
        yield from _unwrap(item, depth + 1)


def _tidied(document: Any) -> Any:
    document = _tidied_values(document)
    match document:
        case {"metadata": {"generateName": str(prefix)} as metadata}:
            metadata.setdefault("name", prefix.rstrip("-"))
    return document


def _tidied_values(value: Any, key: str = "") -> Any:
    """To the API server a null field is an absent one, and a null label is an empty one."""
    if type(value) is list:
        return [_tidied_values(item) for item in value if item is not None]
    if type(value) is not dict:
        return without_zero_fraction(value)
    if key in _LABEL_MAPS:
        return {name: "" if item is None else item for name, item in value.items()}
    return {name: _tidied_values(item, name) for name, item in value.items() if item is not None}
