"""The objects that controllers make pods from, and the way back from a pod to its workload."""

from datetime import datetime
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec

from scheduler_core.objects.base import (
    NO_ANNOTATIONS,
    Annotations,
    Condition,
    Labels,
    Model,
    Object,
    OwnerReference,
    find_condition,
)
from scheduler_core.objects.choices import one_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.storage import ClaimTemplate

TEMPLATE_HASH = "pod-template-hash"
REVISION_HASH = "controller-revision-hash"

ReplicaCount = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
CountOrPercent = ReplicaCount | Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}%$")]


def count_of(value: CountOrPercent, total: int, round_up: bool) -> int:
    if isinstance(value, int):
        return value
    hundredths = int(value.removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100


class TemplateMeta(Model, gc=False):
    labels: Labels = {}
    annotations: Annotations = NO_ANNOTATIONS


class PodTemplate(Model, gc=False):
    metadata: TemplateMeta = msgspec.field(default_factory=TemplateMeta)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


NO_TEMPLATE = PodTemplate()


class RollingUpdate(Model, gc=False):
    """Each kind has defaults of its own, and reads only some of these fields."""

    max_surge: CountOrPercent | None = None
    max_unavailable: CountOrPercent | None = None
    partition: ReplicaCount = 0


class Strategy(Model, gc=False):
    type: Annotated[str, one_of("RollingUpdate", "Recreate", "OnDelete")] = "RollingUpdate"
    rolling_update: RollingUpdate = msgspec.field(default_factory=RollingUpdate)


class ReplicasStatus(Model, gc=False):
    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    updated_replicas: int = 0
    conditions: tuple[Condition, ...] = ()  # ReplicaFailure holds the API server's reason for refusing a pod.


class ReplicaSetSpec(Model, gc=False):
    replicas: ReplicaCount | None = None  # A manifest leaves it out to keep what an autoscaler has set.
    selector: LabelSelector | None = None
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)


class ReplicaSet(Object):
    api_version = "apps/v1"
    plural = "replicasets"

    spec: ReplicaSetSpec = msgspec.field(default_factory=ReplicaSetSpec)
    status: ReplicasStatus = msgspec.field(default_factory=ReplicasStatus)

    def __post_init__(self) -> None:
        # Each Deployment keeps ten old ReplicaSets. They make no pods, and the template is most of their memory.
        if self.spec.replicas == 0 and self.controller:
            self.spec.template = NO_TEMPLATE


class ReplicationControllerSpec(Model, gc=False):
    replicas: ReplicaCount | None = None
    selector: Labels = {}
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)


class ReplicationController(Object):
    plural = "replicationcontrollers"

    spec: ReplicationControllerSpec = msgspec.field(default_factory=ReplicationControllerSpec)
    status: ReplicasStatus = msgspec.field(default_factory=ReplicasStatus)


class DeploymentSpec(ReplicaSetSpec):
    strategy: Strategy = msgspec.field(default_factory=Strategy)
    paused: bool = False


class Deployment(Object):
    api_version = "apps/v1"
    plural = "deployments"
    optional = True

    spec: DeploymentSpec = msgspec.field(default_factory=DeploymentSpec)
    status: ReplicasStatus = msgspec.field(default_factory=ReplicasStatus)


class Ordinals(Model, gc=False):
    start: ReplicaCount = 0


class StatefulSetSpec(ReplicaSetSpec):
    service_name: str = ""
    ordinals: Ordinals = msgspec.field(default_factory=Ordinals)
    pod_management_policy: Annotated[str, one_of("OrderedReady", "Parallel")] = "OrderedReady"
    update_strategy: Strategy = msgspec.field(default_factory=Strategy)
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class StatefulSetStatus(ReplicasStatus):
    current_revision: str = ""
    update_revision: str = ""


class StatefulSet(Object):
    api_version = "apps/v1"
    plural = "statefulsets"

    spec: StatefulSetSpec = msgspec.field(default_factory=StatefulSetSpec)
    status: StatefulSetStatus = msgspec.field(default_factory=StatefulSetStatus)


class DaemonSetSpec(Model, gc=False):
    selector: LabelSelector | None = None
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)
    update_strategy: Strategy = msgspec.field(default_factory=Strategy)


class DaemonSetStatus(Model, gc=False):
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_ready: int = 0


class DaemonSet(Object):
    api_version = "apps/v1"
    plural = "daemonsets"
    optional = True

    spec: DaemonSetSpec = msgspec.field(default_factory=DaemonSetSpec)
    status: DaemonSetStatus = msgspec.field(default_factory=DaemonSetStatus)


class ConditionPattern(Model, gc=False):
    type: str
    status: str = "True"


class FailureRule(Model, gc=False):
    """Rules on exit codes are not decoded, since nothing tells what code a container will end with."""

    action: str
    on_pod_conditions: tuple[ConditionPattern, ...] | None = None


class FailurePolicy(Model, gc=False):
    rules: tuple[FailureRule, ...] = ()


class JobSpec(Model, gc=False):
    selector: LabelSelector | None = None
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)
    parallelism: ReplicaCount = 1
    completions: ReplicaCount | None = None
    completion_mode: Annotated[str, one_of("NonIndexed", "Indexed")] = "NonIndexed"
    suspend: bool = False
    backoff_limit: ReplicaCount | None = None
    backoff_limit_per_index: ReplicaCount | None = None
    pod_failure_policy: FailurePolicy | None = None
    pod_replacement_policy: str = ""
    active_deadline_seconds: int | None = None


class JobStatus(Model, gc=False):
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    completed_indexes: str = ""  # Such as "0,3-5".
    start_time: datetime | None = None
    completion_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()


class Job(Object):
    api_version = "batch/v1"
    plural = "jobs"
    optional = True

    spec: JobSpec = msgspec.field(default_factory=JobSpec)
    status: JobStatus = msgspec.field(default_factory=JobStatus)

    @property
    def finished(self) -> bool:
        ends = (find_condition(self.status.conditions, end) for end in ("Complete", "Failed", "FailureTarget"))
        return any(end is not None and end.status == "True" for end in ends)


class JobTemplate(Model, gc=False):
    spec: JobSpec = msgspec.field(default_factory=JobSpec)


class CronJobSpec(Model, gc=False):
    job_template: JobTemplate = msgspec.field(default_factory=JobTemplate)
    schedule: str = ""
    concurrency_policy: str = "Allow"
    suspend: bool = False

    @property
    def template(self) -> PodTemplate:
        return self.job_template.spec.template


class CronJob(Object):
    api_version = "batch/v1"
    plural = "cronjobs"
    optional = True

    spec: CronJobSpec = msgspec.field(default_factory=CronJobSpec)


Replicated = Deployment | ReplicaSet | ReplicationController | StatefulSet  # Those with `spec.replicas`.
RollsOut = Deployment | StatefulSet | DaemonSet  # Those that replace their pods when their template changes.
Workload = Replicated | DaemonSet | Job | CronJob  # Each has `spec.template`.
WORKLOAD_KINDS: dict[str, type[Workload]] = {
    kind.__name__: kind
    for kind in (Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet, Job, CronJob)
}


def size_of(workload: Workload) -> int:
    """How many pods it asks to run at once. A DaemonSet's number depends on the nodes, and is given as 1."""
    if isinstance(workload, Replicated | DaemonSet):
        return 1 if isinstance(workload, DaemonSet) else replicas_of(workload)
    job = workload.spec if isinstance(workload, Job) else workload.spec.job_template.spec
    if workload.spec.suspend or job.suspend:
        return 0
    return job.parallelism if job.completions is None else min(job.parallelism, job.completions)


def replicas_of(workload: Replicated) -> int:
    return 1 if workload.spec.replicas is None else workload.spec.replicas


class WorkloadRef(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "WorkloadRef":
        return cls(obj.group_kind().kind, obj.namespace, obj.name)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


def workload_of(pod: Pod) -> WorkloadRef | None:
    """What one edits to change the pod."""
    meta, owner = pod.metadata, pod.controller
    return (
        workload_behind(owner.kind, meta.namespace, owner.name, meta.labels.get(TEMPLATE_HASH, "")) if owner else None
    )


@lru_cache(maxsize=4096)
def workload_behind(kind: str, namespace: str, name: str, template_hash: str) -> WorkloadRef:
    """For a pod's direct owner. A Deployment names each of its ReplicaSets after itself and the hash."""
    if kind == "ReplicaSet" and template_hash and name.endswith(suffix := f"-{template_hash}"):
        return WorkloadRef("Deployment", namespace, name.removesuffix(suffix))
    return WorkloadRef(kind, namespace, name)


def pod_revision(pod: Pod) -> str:
    """The hash of the template from which its controller made it."""
    return pod.labels.get(TEMPLATE_HASH) or pod.labels.get(REVISION_HASH, "")


def controller_of(obj: Object) -> WorkloadRef | None:
    """The object's direct owner, which for a Deployment's pod is a ReplicaSet."""
    return _controller_among(obj.metadata.owner_references, obj.metadata.namespace)


@lru_cache(maxsize=8192)
def _controller_among(owners: tuple[OwnerReference, ...], namespace: str) -> WorkloadRef | None:
    return next((WorkloadRef(owner.kind, namespace, owner.name) for owner in owners if owner.controller), None)


def is_daemon(pod: Pod) -> bool:
    """Whether the pod belongs to its node: a DaemonSet's pod, or a static one."""
    owner = pod.controller
    return (owner is not None and owner.kind in ("DaemonSet", "Node")) or pod.metadata.annotations.mirror is not None


def has_template(workload: Workload) -> bool:
    """Not so for an old ReplicaSet, or for one that was written by hand with nothing but its selector."""
    return bool(workload.spec.template.spec.containers)
