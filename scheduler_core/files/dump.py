"""Reads files into the objects that a cluster would hold had they all been applied, in order."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.errors import BadInput
from scheduler_core.files import manifests
from scheduler_core.files.admission import Admission
from scheduler_core.files.contents import Contents
from scheduler_core.files.entries import Entry
from scheduler_core.files.inputs import InputFile, read_inputs
from scheduler_core.files.limits import OUT_OF_MEMORY
from scheduler_core.files.manifests import PodManifest, WorkloadManifest
from scheduler_core.files.podless import without_pods
from scheduler_core.files.uids import make_uids_unique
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


@dataclass
class Dump:
    objects: list[Object]  # Of the kinds that the scheduler watches. No pod here comes from a template.
    kinds: set[str]  # Those that the input itself holds.
    workloads: list[Workload] = field(default_factory=list)
    templates: list[Workload] = field(default_factory=list)  # The workloads that have no pods yet.
    unknown: set[tuple[str, str]] = field(default_factory=set)  # The kind and name of each class named in vain.
    forbidden: tuple[str, ...] = ()  # The kinds that a live cluster would not list.
    autoscaler_events: list[AutoscalerEvent] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # About the files, such as a key that has two values.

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
    try:
        return parse_dump(read_inputs(paths), beside)
    except MemoryError:
        pass  # Leaving the handler frees what was read, so that there is room to report it.
    raise BadInput(OUT_OF_MEMORY)


def parse_dump(files: Iterable[InputFile | tuple[bytes, str]], beside: Sequence[Object] = ()) -> Dump:
    """Takes each file's bytes and name. Where an object comes twice, the later one counts."""
    contents = Contents(InputFile(*file) for file in files)
    events = autoscaler_events(entry.json for entry in contents.events)
    objects = [obj for kind in KINDS if kind is not Pod for obj in _latest(_stored(e, kind) for e in contents.of(kind))]

    admission = Admission([*beside, *objects])
    objects = [admission.claim(obj) if type(obj) is PersistentVolumeClaim else obj for obj in objects]
    pods, claims = _pods(contents.of(Pod), admission)
    objects += [*claims, *pods]
    make_uids_unique(objects, events, beside)
    origins = _workloads(contents, admission)
    workloads = list(origins)
    objects += _implied_namespaces([*beside, *objects], [*pods, *(workload.manifest for workload in workloads)])
    templates = without_pods(workloads, [*beside, *objects])
    for template in templates:
        if not template.manifest.spec.template.spec.containers:
            raise origins[template].error("spec.template.spec.containers: missing")
    kinds = {kind.__name__ for kind in KINDS if contents.of(kind)}
    return Dump(
        objects, kinds, workloads, templates, admission.unknown, autoscaler_events=events, warnings=contents.warnings
    )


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


def _stored(entry: Entry, kind: type[Object]) -> Object:
    obj = _decode(entry, kind)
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


def _workloads(contents: Contents, admission: Admission) -> dict[Workload, Entry]:
    workloads = {}
    for kind in (kind for kind in KINDS if WORKLOAD_APIS.get(kind.__name__) == kind.api_version):
        for entry in contents.of(kind):
            workload = Workload(entry.kind, _workload_manifest(entry), admission)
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
