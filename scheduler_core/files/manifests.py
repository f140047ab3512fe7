"""Objects as people submit them: with the fields that the API server turns into others before a scheduler looks."""

from typing import Annotated, Literal

import msgspec

from scheduler_core.objects.base import Condition, Labels, Meta, Model, Object
from scheduler_core.objects.pod_parts import Container, EphemeralSource, Int32, PodSpec, PodStatus, Resources, Volume
from scheduler_core.objects.quantity import ResourceList
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.storage import ClaimSpec, StorageAnnotations
from scheduler_core.objects.taints import Toleration

ReplicaCount = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]


class TemplateMeta(Model, gc=False):
    name: str = ""
    labels: Labels = {}
    annotations: StorageAnnotations = msgspec.field(default_factory=StorageAnnotations)


class ClaimTemplate(Model, gc=False):
    metadata: TemplateMeta = msgspec.field(default_factory=TemplateMeta)
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)


class ManifestEphemeral(EphemeralSource):
    volume_claim_template: ClaimTemplate | None = None


class ManifestVolume(Volume, kw_only=True):
    ephemeral: ManifestEphemeral | None = None


class ManifestResources(Resources):
    limits: ResourceList = {}


class ManifestContainer(Container):
    resources: ManifestResources = msgspec.field(default_factory=ManifestResources)


class ManifestSpec(PodSpec):
    containers: tuple[ManifestContainer, ...] = ()
    init_containers: tuple[ManifestContainer, ...] = ()
    resources: ManifestResources | None = None
    volumes: tuple[ManifestVolume, ...] = ()
    host_network: bool = False
    runtime_class_name: str = ""


class PodManifest(Model, gc=False):
    metadata: Meta
    spec: ManifestSpec = msgspec.field(default_factory=ManifestSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


class PodTemplate(Model):
    metadata: TemplateMeta = msgspec.field(default_factory=TemplateMeta)
    spec: ManifestSpec = msgspec.field(default_factory=ManifestSpec)


class Ordinals(Model):
    start: ReplicaCount = 0


class WorkloadSpec(Model):
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)
    selector: LabelSelector | None = None
    replicas: ReplicaCount | None = None
    parallelism: ReplicaCount = 1
    completions: ReplicaCount | None = None
    ordinals: Ordinals = msgspec.field(default_factory=Ordinals)
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class WorkloadStatus(Model):
    conditions: tuple[Condition, ...] = ()


class WorkloadManifest(Object):
    """A Deployment, StatefulSet, DaemonSet or Job."""

    spec: WorkloadSpec = msgspec.field(default_factory=WorkloadSpec)
    status: WorkloadStatus = msgspec.field(default_factory=WorkloadStatus)


class JobTemplate(Model):
    spec: WorkloadSpec


class CronJobSpec(Model):
    job_template: JobTemplate


class CronJob(Object, kw_only=True):
    spec: CronJobSpec


class Capacity(Model):
    capacity: ResourceList = {}


class NodeCapacity(Model):
    status: Capacity = msgspec.field(default_factory=Capacity)


class ClassAnnotations(Model):
    default: str = msgspec.field(default="", name="storageclass.kubernetes.io/is-default-class")
    beta_default: str = msgspec.field(default="", name="storageclass.beta.kubernetes.io/is-default-class")


class ClassMeta(Meta):
    annotations: ClassAnnotations = msgspec.field(default_factory=ClassAnnotations)


class StorageClassManifest(Object):
    namespaced = False

    metadata: ClassMeta

    @property
    def is_default(self) -> bool:
        return "true" in (self.metadata.annotations.default, self.metadata.annotations.beta_default)


class PriorityClass(Object):
    api_version = "scheduling.k8s.io/v1"
    plural = "priorityclasses"
    namespaced = False

    value: Int32 = 0
    global_default: bool = False
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"


class Overhead(Model):
    pod_fixed: ResourceList = {}


class RuntimeScheduling(Model):
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object):
    api_version = "node.k8s.io/v1"
    plural = "runtimeclasses"
    namespaced = False

    overhead: Overhead = msgspec.field(default_factory=Overhead)
    scheduling: RuntimeScheduling = msgspec.field(default_factory=RuntimeScheduling)


class Limit(Model):
    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}


class LimitRangeSpec(Model):
    limits: tuple[Limit, ...] = ()


class LimitRange(Object):
    plural = "limitranges"

    spec: LimitRangeSpec = msgspec.field(default_factory=LimitRangeSpec)

    @property
    def default_requests(self) -> ResourceList:
        requests: ResourceList = {}
        for limit in self.spec.limits:
            if limit.type == "Container":
                requests |= limit.min | limit.max | limit.default | limit.default_request
        return requests
