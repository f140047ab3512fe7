"""Reads files into objects, and writes a cluster's objects as a file that reads back the same."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from scheduler_core.errors import BadInput
from scheduler_core.files.contents import Contents
from scheduler_core.files.custom_resources import CustomResource, custom_resources
from scheduler_core.files.entries import Entry, KindsAsked
from scheduler_core.files.inputs import InputFile, read_inputs
from scheduler_core.files.limits import OUT_OF_MEMORY
from scheduler_core.files.uids import make_uids_unique
from scheduler_core.files.written_templates import written_template
from scheduler_core.objects.base import Meta, Model, Object, VersionedObject
from scheduler_core.objects.events import AutoscalerEvent, autoscaler_events, failed_creates
from scheduler_core.objects.groups import NAME_LABEL, Namespace
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.quantity import ResourceList
from scheduler_core.objects.releases import ServerVersion
from scheduler_core.objects.requests import check_quantities
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.workloads import (
    ReplicaSet,
    ReplicationController,
    RollsOut,
    Workload,
    WorkloadRef,
    has_template,
    workload_of,
)

T = TypeVar("T", bound=Object)


@dataclass
class Dump:
    objects: list[Object]  # As they are written. One without a UID is a manifest, and has had no defaults.
    kinds: set[str]  # Those that the input holds, or says that it listed.
    forbidden: tuple[str, ...] = ()  # The kinds that a live cluster would not list.
    autoscaler_events: list[AutoscalerEvent] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # About the files, such as a key that has two values.
    custom_resources: list[CustomResource] = field(default_factory=list)  # Those that may make pods.
    written_templates: dict[WorkloadRef, bytes] = field(default_factory=dict, repr=False)  # They may hold secrets.
    failed_creates: dict[WorkloadRef, str] = field(default_factory=dict)  # The messages of FailedCreate events.

    @property
    def pods(self) -> list[Pod]:
        return [obj for obj in self.objects if type(obj) is Pod]

    @property
    def server_version(self) -> str:
        return next((obj.git_version for obj in self.objects if type(obj) is ServerVersion), "")

    def set_server_version(self, version: str | None) -> None:
        """Without a version, nothing changes."""
        if version:
            self.objects = [*(obj for obj in self.objects if type(obj) is not ServerVersion), ServerVersion.of(version)]


class _WholePod(Model):
    """A Pod drops the volumes that bear on nothing. Proofreading needs all that was written."""

    metadata: Meta
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


class _Capacity(Model):
    capacity: ResourceList = {}


class _NodeCapacity(Model):
    status: _Capacity = msgspec.field(default_factory=_Capacity)


def read_dump(paths: Sequence[str | Path], beside: Sequence[Object] = (), namespace: str = "") -> Dump:
    try:
        return parse_dump(read_inputs(paths), beside, namespace)
    except MemoryError:
        pass  # Leaving the handler frees what was read, so that there is room to report it.
    raise BadInput(OUT_OF_MEMORY)


def parse_dump(
    files: Iterable[InputFile | tuple[bytes, str]], beside: Sequence[Object] = (), namespace: str = ""
) -> Dump:
    """Takes each file's bytes and name. Where an object comes twice, the later one counts.

    `beside` is a cluster with whose UIDs those of the files must not clash. `namespace` is as for `kubectl apply`.
    """
    contents = Contents(InputFile(*file) for file in files)
    reader = _Reader(namespace, abridged={entry.source for entry in contents.berth_dumps})
    objects = [obj for kind in KINDS for obj in reader.read_all(contents.of(kind), kind)]
    events = autoscaler_events(entry.json for entry in contents.events)
    make_uids_unique(objects, events, beside)
    if reader.without_containers:
        # A dump that was written by hand may give a running workload nothing but its selector.
        running = {workload_of(obj) for obj in (*beside, *objects) if type(obj) is Pod}
        for ref in sorted(reader.without_containers.keys() - running):
            raise reader.without_containers[ref].error("spec.template.spec.containers: missing")
    named = {obj.namespace for obj in objects if not obj.metadata.uid} if namespace else set()
    if elsewhere := sorted(named - {"", namespace}):
        contents.warnings.append(
            f"objects that name the namespace {', '.join(elsewhere)} go there, as with Helm; "
            f"`kubectl apply -n {namespace}` would refuse them"
        )
    asked = [entry.kinds_asked for entry in contents.berth_dumps if entry.kinds_asked]
    listed = {name for each in asked for name in each.listed}
    forbidden = {name for each in asked for name in each.forbidden} - listed
    dump = Dump(
        objects,
        {kind.__name__ for kind in KINDS if contents.of(kind) or str(kind.group_kind()) in listed},
        tuple(kind.__name__ for kind in KINDS if str(kind.group_kind()) in forbidden),
        autoscaler_events=events,
        warnings=contents.warnings,
        custom_resources=custom_resources(contents.others, namespace or "default"),
        written_templates=reader.written_templates,
        failed_creates=failed_creates(entry.json for entry in contents.events),
    )
    for entry in contents.berth_dumps:
        dump.set_server_version(entry.server_version)
    return dump


def encode_dump(dump: Dump) -> Iterator[bytes]:
    """The lines of a JSON List, an object to a line. An object has only the fields that its class declares."""

    def spelt(names: Collection[str]) -> tuple[str, ...]:
        return tuple(str(kind.group_kind()) for kind in KINDS if kind.__name__ in names)

    encode = msgspec.json.encode
    starts = {kind: encode({"apiVersion": kind.api_version, "kind": kind.group_kind().kind})[:-1] for kind in KINDS}

    def start(obj: Object) -> bytes:
        names_its_version = isinstance(obj, VersionedObject) and obj.served_as
        return encode({"kind": obj.group_kind().kind})[:-1] if names_its_version else starts[type(obj)]

    items = chain(
        (b"%s,%s" % (start(obj), encode(obj)[1:]) for obj in dump.objects if type(obj) is not ServerVersion),
        (encode(event.as_manifest()) for event in dump.autoscaler_events),
    )
    asked = KindsAsked(spelt(dump.kinds), spelt(dump.forbidden))
    header = {"apiVersion": "v1", "kind": "List", "berthKinds": asked, "berthServerVersion": dump.server_version}
    yield encode(header)[:-1] + b',"items":['
    for number, item in enumerate(items):
        yield (b",\n" if number else b"\n") + item
    yield b"\n]}\n"


class _Reader:
    def __init__(self, namespace: str, abridged: Collection[str]) -> None:
        """`abridged` names the sources that `berth dump` wrote, whose templates lack `env` and the like."""
        self._abridged = abridged
        self.written_templates: dict[WorkloadRef, bytes] = {}
        self.without_containers: dict[WorkloadRef, Entry] = {}
        self._namespace = namespace
        self._checked: set[Shape] = set()

    def read_all(self, entries: list[Entry], kind: type[T]) -> list[T]:
        objects = {}
        for entry in entries:
            obj = entry.decode(kind)
            try:
                self._locate(obj)
                self._check(obj, entry)
            except ValueError as error:
                raise entry.error(error) from None
            objects[obj.key] = obj
        return list(objects.values())

    def _locate(self, obj: Object) -> None:
        meta = obj.metadata
        if not meta.name:
            raise ValueError("metadata.name: missing")
        meta.namespace = (meta.namespace or self._namespace or "default") if obj.namespaced else ""

    def _check(self, obj: Object, entry: Entry) -> None:
        is_manifest = not obj.metadata.uid
        if isinstance(obj, Pod):
            if obj.shape not in self._checked:
                check_quantities(obj.spec)
                self._checked.add(obj.shape)
            if is_manifest and obj.pending:
                entry.proofread(entry.decode(_WholePod))
        elif isinstance(obj, Workload):
            self._check_workload(obj, entry)
        elif is_manifest:
            entry.check_spelling(obj)
        if isinstance(obj, Node) and not obj.status.allocatable:
            obj.status = replace(obj.status, allocatable=entry.decode(_NodeCapacity).status.capacity)
        elif isinstance(obj, Namespace):
            obj.metadata.labels = obj.labels | {NAME_LABEL: obj.name}

    def _check_workload(self, workload: Workload, entry: Entry) -> None:
        ref = WorkloadRef.of(workload)
        self.without_containers.pop(ref, None)
        if not has_template(workload):
            if isinstance(workload, ReplicaSet | ReplicationController):
                return
            self.without_containers[ref] = entry
        if not workload.metadata.uid:
            entry.proofread(workload)
        check_quantities(workload.spec.template.spec)
        if isinstance(workload, RollsOut) and not (workload.metadata.uid and entry.source in self._abridged):
            self.written_templates[ref] = written_template(entry.json)
