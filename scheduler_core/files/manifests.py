"""Objects as people submit them: with the fields that the API server turns into others before a scheduler looks."""

import msgspec

from scheduler_core.objects.base import Condition, Meta, Model, Object
from scheduler_core.objects.pod_parts import PodSpec, PodStatus
from scheduler_core.objects.quantity import ResourceList
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.storage import ClaimTemplate
from scheduler_core.objects.workloads import Ordinals, PodTemplate, ReplicaCount


class PodManifest(Model, gc=False):
    metadata: Meta
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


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
