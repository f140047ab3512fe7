"""Sorts the objects of some files by kind, and notes what the user should know about those files."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.files.documents import load_document, split_documents
from scheduler_core.files.entries import SCHEDULER_CONFIGURATION, Entry, read_entries
from scheduler_core.files.inputs import InputFile
from scheduler_core.objects.base import GroupKind, Object
from scheduler_core.objects.kinds import KINDS
from scheduler_core.spelling import NEARLY_EQUAL, closest

_SIDE_FILES_NAMED = 3
_OBJECT_KEY = re.compile(rb'\b(?:apiVersion|kind)"?:')
_KEYS_OF_AN_OBJECT = ({"kind", "apiVersion"}, {"kind", "metadata"}, {"metadata", "spec"}, {"apiVersion", "items"})


class Contents:
    def __init__(self, files: Iterable[InputFile]) -> None:
        self.warnings: list[str] = []
        self.events: list[Entry] = []
        self.others: list[Entry] = []  # Objects of kinds that are not in the registry.
        self.berth_dumps: list[Entry] = []  # The Lists that `berth dump` printed.
        self._resolved: dict[tuple[str, str], type[Object] | None] = {}
        self._entries: dict[type[Object], list[Entry]] = defaultdict(list)
        has_objects, empty = False, []
        for file in files:
            if self._add(file):
                has_objects = True
            else:
                empty.append(file.source)
        named = ", ".join(empty[:_SIDE_FILES_NAMED]) + (", …" if len(empty) > _SIDE_FILES_NAMED else "")
        if not has_objects:  # A kubectl that fails leaves an empty pipe.
            where = "them" if len(empty) > 1 else "it"
            raise BadInput(f"{named or 'the input'}: there are no Kubernetes objects in {where}")
        if empty:
            files_that_hold = "file that holds" if len(empty) == 1 else "files that hold"
            self.warnings.append(f"skipped {len(empty):,} {files_that_hold} no Kubernetes objects: {named}")

    def of(self, kind: type[Object]) -> list[Entry]:
        return self._entries.get(kind, [])

    def _add(self, file: InputFile) -> bool:
        """Returns whether the file holds any object or list, of whatever kind."""
        conflicts: list[str] = []
        documents = None
        try:
            documents = split_documents(file.data, file.source, lambda one: conflicts.append(f"{file.source}: {one}"))
            found = [(self._kind_of(entry), entry) for entry in read_entries(documents, file.source)]
        except BadInput:
            if file.in_folder and _is_side_file(file, documents):
                return False
            raise
        for kind, entry in found:
            if kind:
                self._entries[kind].append(entry)
                conflicts += entry.conflicts()
            elif entry.kinds_asked is not None:
                self.berth_dumps.append(entry)
            elif entry.kind == "Event":
                self.events.append(entry)
            elif entry.kind == SCHEDULER_CONFIGURATION:
                self.warnings.append(f"{file.source}: a {entry.kind} counts only in a file of its own, as --policy")
            elif not entry.kind.endswith("List"):
                self.others.append(entry)
        self.warnings += (f"{conflict}; the last value counts" for conflict in conflicts)
        return bool(found)

    def _kind_of(self, entry: Entry) -> type[Object] | None:
        written = entry.api_version, entry.kind
        if written not in self._resolved:
            self._resolved[written] = _registered_kind(entry)
        return self._resolved[written]


def _registered_kind(entry: Entry) -> type[Object] | None:
    """None for a kind that Berth does not read. Groups reuse names: Knative has a Service, and Longhorn a Node."""
    if (found := KINDS.find(entry.api_version, entry.kind)) or entry.kind.endswith("List"):
        return found
    if not (entry.kind.isascii() and entry.kind.isalnum()):
        raise entry.error("kind: it may hold only letters and digits")
    group = GroupKind.of(entry.api_version, entry.kind).group
    namesakes = [kind for kind in KINDS if kind.group_kind().kind == entry.kind]
    if len(namesakes) == 1 and not group:  # The name alone is clear.
        return namesakes[0]
    if namesakes and "." not in group:  # The group of a custom resource always has a dot.
        served = " or ".join(kind.api_version for kind in namesakes)
        raise entry.error(f"apiVersion: expected {served}, got {entry.api_version or 'none'}")
    siblings = [known.kind for known in (kind.group_kind() for kind in KINDS) if group in ("", known.group)]
    for meant in closest(entry.kind, siblings, NEARLY_EQUAL):
        raise entry.error(f"kind: Kubernetes spells it {meant}")
    return None


def _is_side_file(file: InputFile, documents: list[msgspec.Raw] | None) -> bool:
    """Whether a file that could not be read was never meant to hold objects. A damaged dump must not be skipped."""
    if documents is None:
        return not _OBJECT_KEY.search(file.data.replace(b"\0", b""))  # UTF-16 puts zeros between the letters.
    return not any(_resembles_object(load_document(document, file.source)) for document in documents)


def _resembles_object(value: Any) -> bool:
    if type(value) is list:
        return any(map(_resembles_object, value))
    if type(value) is not dict:
        return False
    lists = [item for item in value.values() if type(item) is list]
    return any(keys <= value.keys() for keys in _KEYS_OF_AN_OBJECT) or _resembles_object(lists)
