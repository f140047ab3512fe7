"""A pod's spec and status."""

from datetime import datetime
from typing import Annotated

import msgspec

from scheduler_core.objects.affinity import Affinity, SpreadConstraint
from scheduler_core.objects.base import Condition, Labels, Model
from scheduler_core.objects.choices import one_of
from scheduler_core.objects.disks import DiskSource
from scheduler_core.objects.quantity import ResourceList
from scheduler_core.objects.storage import ClaimTemplate, Requests
from scheduler_core.objects.taints import Toleration

DEFAULT_SCHEDULER = "default-scheduler"
# Every running pod has these conditions beside PodScheduled and Ready, and Berth reads none of them.
_STEPS_TO_READY = frozenset({"PodReadyToStartContainers", "Initialized", "ContainersReady"})

Int32 = Annotated[int, msgspec.Meta(ge=-(1 << 31), lt=1 << 31)]
PreemptionPolicy = Annotated[str, one_of("PreemptLowerPriority", "Never")]


class Named(Model, gc=False):
    name: str


class Resources(Model, gc=False):
    requests: ResourceList = {}
    limits: ResourceList = {}


class Port(Model, gc=False):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = ""
    name: str = ""


class RestartRule(Model, gc=False):
    action: str = ""


class VolumeMount(Model, gc=False):
    bind_mount_options: tuple[str, ...] = ()


class Container(Model, gc=False):
    name: str = ""
    image: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()  # Only those with options, which need a feature of the node.

    def __post_init__(self) -> None:
        if self.volume_mounts:
            self.volume_mounts = tuple([mount for mount in self.volume_mounts if mount.bind_mount_options])

    @property
    def is_sidecar(self) -> bool:
        """Whether an init container keeps running beside the other containers."""
        return self.restart_policy == "Always"


class ClaimSource(Model, gc=False):
    claim_name: str


class EphemeralSource(Model, gc=False):
    volume_claim_template: ClaimTemplate | None = None


class EmptyDirSource(Model, gc=False):
    medium: str = ""


class ImageSource(Model, gc=False):
    reference: str = ""


class Volume(DiskSource, kw_only=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: EmptyDirSource | None = None
    image: ImageSource | None = None

    @property
    def bears_on_scheduling(self) -> bool:
        return self != Volume(name=self.name, empty_dir=self.empty_dir)


class PodResourceClaim(Model, gc=False):
    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodResourceClaimStatus(Model, gc=False):
    name: str
    resource_claim_name: str = ""  # Empty if the pod turned out to need no claim.


class SchedulingGroup(Model, gc=False):
    pod_group_name: str = ""


class WorkloadReference(Model, gc=False):
    """Kubernetes 1.35's forerunner of `SchedulingGroup`."""

    name: str = ""
    pod_group: str = ""


class PodSpec(Model, gc=False):
    scheduler_name: str = DEFAULT_SCHEDULER
    node_name: str = ""
    priority: Int32 = 0
    priority_class_name: str = ""
    preemption_policy: PreemptionPolicy = "PreemptLowerPriority"
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    node_selector: Labels = {}
    affinity: Affinity = msgspec.field(default_factory=Affinity)
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadReference | None = None
    host_network: bool = False
    host_users: bool = True
    # Not a Kubernetes field: the fields of a live pod's spec that were left out because they could not be decoded.
    undecoded: tuple[str, ...] = ()
    # Only admission, the controllers and advice read the rest.
    os: Named | None = None
    runtime_class_name: str = ""
    service_account_name: str = ""
    active_deadline_seconds: int | None = None
    # Berth's own field: a Pod keeps only the volumes that bear on scheduling, and names its emptyDir volumes here.
    empty_dirs: tuple[str, ...] = ()


class ContainerWaiting(Model, gc=False):
    reason: str = ""


class ContainerState(Model, gc=False):
    waiting: ContainerWaiting | None = None


class ContainerStatus(Model, gc=False):
    name: str = ""
    state: ContainerState | None = None
    resources: Requests | None = None
    allocated_resources: ResourceList = {}


class PodStatus(Model, gc=False):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: ResourceList | None = None
    resource_claim_statuses: tuple[PodResourceClaimStatus, ...] = ()

    def __post_init__(self) -> None:
        if len(self.conditions) > 2:
            self.conditions = tuple([each for each in self.conditions if each.type not in _STEPS_TO_READY])
