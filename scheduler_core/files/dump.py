"""Reads files into the objects that a cluster would hold had they all been applied, in order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.errors import BadInput
from scheduler_core.files import manifests
from scheduler_core.files.admission import Admission
from scheduler_core.files.entries import Entry, read_entries
from scheduler_core.files.inputs import read_inputs
from scheduler_core.files.manifests import PodManifest, WorkloadManifest
from scheduler_core.files.podless import without_pods
from scheduler_core.files.typos import lookalike
from scheduler_core.files.workloads import WORKLOAD_APIS, Workload
from scheduler_core.objects.autoscaling import AutoscalerEvent, autoscaler_events
from scheduler_core.objects.base import Meta, Object
from scheduler_core.objects.groups import Namespace
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, Phase

T = TypeVar("T", bound=Object)

NAME_LABEL = "kubernetes.io/metadata.name"
WATCHED_KINDS = {kind.__name__: kind for kind in KINDS}
_APIS = {name: kind.api_version for name, kind in WATCHED_KINDS.items()}
_KNOWN = tuple(_APIS)


@dataclass
class Dump:
    objects: list[Object]  # Of the kinds that the scheduler watches. No pod here comes from a template.
    kinds: set[str]  # Those that the input itself holds.
    workloads: list[Workload] = field(default_factory=list)
    templates: list[Workload] = field(default_factory=list)  # The workloads that have no pods yet.
    unknown: set[tuple[str, str]] = field(default_factory=set)  # The kind and name of each class named in vain.
    forbidden: tuple[str, ...] = ()  # The kinds that a live cluster would not list.
    autoscaler_events: list[AutoscalerEvent] = field(default_factory=list)

    @property
    def pods(self) -> list[Pod]:
        return [obj for obj in self.objects if type(obj) is Pod]

    def waits_for(self, schedulers: Collection[str]) -> bool:
        """Whether a pending pod, or a template, names one of these schedulers."""
        specs = [pod.spec for pod in self.pods if pod.pending]
        specs += [workload.manifest.spec.template.spec for workload in self.templates]
        return any(spec.scheduler_name in schedulers for spec in specs)


def read_dump(paths: Sequence[str | Path], beside: Sequence[Object] = ()) -> Dump:
    """`beside` is a cluster that the files would be applied to. It is consulted, and is no part of the result."""
    return parse_dump(read_inputs(paths), beside)


def parse_dump(files: Iterable[tuple[bytes, str]], beside: Sequence[Object] = ()) -> Dump:
    """Takes each file's bytes and name. Where an object comes twice, the later one counts."""
    entries = _entries_by_kind(files)
    events = autoscaler_events(entry.json for entry in entries.pop("Event", ()))
    objects = [obj for kind in WATCHED_KINDS if kind != "Pod" for obj in _latest(map(_stored, entries[kind]))]

    admission = Admission([*beside, *objects])
    objects = [admission.claim(obj) if type(obj) is PersistentVolumeClaim else obj for obj in objects]
    pods, claims = _pods(entries["Pod"], admission)
    objects += [*claims, *pods]
    origins = _workloads(entries, admission)
    workloads = list(origins)
    objects += _implied_namespaces([*beside, *objects], [*pods, *(workload.manifest for workload in workloads)])
    templates = without_pods(workloads, [*beside, *objects])
    for template in templates:
        if not template.manifest.spec.template.spec.containers:
            raise origins[template].error("spec.template.spec.containers: missing")
    kinds = {kind for kind, found in entries.items() if found}
    return Dump(objects, kinds, workloads, templates, admission.unknown, autoscaler_events=events)


def _entries_by_kind(files: Iterable[tuple[bytes, str]]) -> dict[str, list[Entry]]:
    entries: dict[str, list[Entry]] = defaultdict(list)
    source = "the input"
    for data, source in files:
        for entry in read_entries(data, source):
            entries["Event" if entry.kind == "Event" else _known_kind(entry)].append(entry)
    if not entries:  # This is what a failed kubectl leaves in a pipe.
        raise BadInput(f"{source}: there are no Kubernetes objects in it")
    entries.pop("", None)
    return entries


def _known_kind(entry: Entry) -> str:
    """Empty for what is skipped. Other API groups reuse names: Knative has a Service, and Longhorn a Node."""
    if entry.kind and not (entry.kind.isascii() and entry.kind.isalnum()):
        raise entry.error("kind: it may hold only letters and digits")
    kind = None if entry.kind.endswith("List") else lookalike(entry.kind, _KNOWN)
    if not kind or entry.api_version.rpartition("/")[0] not in ("", "extensions", _APIS[kind].rpartition("/")[0]):
        return ""
    if kind != entry.kind:
        raise entry.error(f"kind: Kubernetes spells it {kind}")
    return kind


def _latest(objects: Iterable[T]) -> list[T]:
    return list({obj.key: obj for obj in objects}.values())


def _decode(entry: Entry, kind: type[T]) -> T:
    obj = entry.decode(kind)
    _locate(obj.metadata, entry, kind.namespaced)
    return obj


def _locate(meta: Meta, entry: Entry, namespaced: bool = True) -> None:
    if not meta.name:
        raise entry.error("metadata.name: missing")
    meta.namespace = (meta.namespace or "default") if namespaced else ""


@contextmanager
def _blaming(entry: Entry) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise entry.error(error) from None


def _stored(entry: Entry) -> Object:
    obj = _decode(entry, WATCHED_KINDS[entry.kind])
    if not obj.metadata.uid:
        entry.check_spelling(obj)
    match obj:
        case Node() if not obj.status.allocatable:
            with _blaming(entry):
                obj.status = replace(obj.status, allocatable=entry.decode(manifests.NodeCapacity).status.capacity)
                obj.status.__post_init__()
        case Namespace():
            obj.metadata.labels = obj.labels | {NAME_LABEL: obj.name}
        case PersistentVolume() if not (obj.metadata.uid or obj.status.phase):
            obj.status = Phase(phase="Available")
    return obj


def _pods(entries: list[Entry], admission: Admission) -> tuple[list[Pod], list[PersistentVolumeClaim]]:
    pods: dict[str, Pod] = {}
    claims: list[PersistentVolumeClaim] = []
    # A pod further on may tell what a priority class is worth, so pods that ask are admitted again at the end.
    again: dict[str, tuple[Entry, PodManifest]] = {}

    def admit(entry: Entry, manifest: PodManifest) -> Pod:
        try:
            pod = admission.pod(manifest)
        except ValueError as error:
            raise entry.error(error) from None
        pods[pod.key] = pod
        return pod

    for entry in entries:
        manifest = entry.decode(PodManifest)
        _locate(manifest.metadata, entry)
        pod = admit(entry, manifest)
        again.pop(pod.key, None)
        if not pod.metadata.uid:
            if pod.pending:
                entry.proofread(manifest)
            claims += admission.ephemeral_claims(pod, manifest.spec)
            if pod.spec.priority_class_name and not pod.priority:
                again[pod.key] = entry, manifest
    for entry, manifest in again.values():
        admit(entry, manifest)
    return list(pods.values()), _latest(claims)


def _workloads(entries: dict[str, list[Entry]], admission: Admission) -> dict[Workload, Entry]:
    workloads = {}
    for kind in WORKLOAD_APIS:
        for entry in entries[kind]:
            workload = Workload(kind, _workload_manifest(entry), admission)
            workloads[workload.ref] = workload, entry
            with _blaming(entry):
                workload.sample()
    return dict(workloads.values())


def _workload_manifest(entry: Entry) -> WorkloadManifest:
    written = _decode(entry, manifests.CronJob) if entry.kind == "CronJob" else _decode(entry, WorkloadManifest)
    if not written.metadata.uid:
        entry.proofread(written)
    if isinstance(written, WorkloadManifest):
        return written
    return WorkloadManifest(metadata=written.metadata, spec=written.spec.job_template.spec)


def _implied_namespaces(known: list[Object], tenants: list[Object]) -> list[Namespace]:
    """A namespace that holds a pod exists, and selectors can find it by its name."""
    missing = {obj.namespace for obj in tenants} - {obj.name for obj in known if type(obj) is Namespace}
    return [Namespace(metadata=Meta(name=name, labels={NAME_LABEL: name})) for name in sorted(missing)]
