"""The three APIs that have a PodGroup."""

import msgspec

from scheduler_core.objects.base import Condition, Model, Object, VersionedObject


class GangPolicy(Model, gc=False):
    min_count: int = 1


class SchedulingPolicy(Model, gc=False):
    gang: GangPolicy | None = None
    basic: dict[str, str] | None = None


class TopologyConstraint(Model, gc=False):
    key: str


class SchedulingConstraints(Model, gc=False):
    topology: tuple[TopologyConstraint, ...] = ()


class DisruptionMode(Model, gc=False):
    single: dict[str, str] | None = None
    all: dict[str, str] | None = None


class PodGroupSpec(Model, gc=False):
    scheduling_policy: SchedulingPolicy = msgspec.field(default_factory=SchedulingPolicy)
    scheduling_constraints: SchedulingConstraints = msgspec.field(default_factory=SchedulingConstraints)
    disruption_mode: DisruptionMode | str | None = None  # In v1alpha2 it is "Pod" or "PodGroup".
    parent_composite_pod_group_name: str = ""

    @property
    def is_disrupted_whole(self) -> bool:
        mode = self.disruption_mode
        return mode.all is not None if isinstance(mode, DisruptionMode) else mode == "PodGroup"


class PodGroupCondition(Condition, kw_only=True):
    """A write replaces the whole list of conditions, so no field of another controller's condition may be lost."""

    observed_generation: int = 0
    message: str = msgspec.field(default_factory=str)  # The API requires the field, even when it is empty.


class PodGroupStatus(Model, gc=False):
    conditions: tuple[PodGroupCondition, ...] = ()


class PodGroup(VersionedObject):
    """Kubernetes' own, from 1.36."""

    api_version = "scheduling.k8s.io/v1beta1"
    older_versions = ("v1alpha3", "v1alpha2")
    plural = "podgroups"
    optional = True
    has_status_subresource = True

    spec: PodGroupSpec = msgspec.field(default_factory=PodGroupSpec)
    status: PodGroupStatus = msgspec.field(default_factory=PodGroupStatus)


class CoschedulingSpec(Model, gc=False):
    min_member: int = 1


class CoschedulingPodGroup(Object):
    """Of scheduler-plugins. It has a controller of its own, so Berth writes nothing to it."""

    api_version = "scheduling.x-k8s.io/v1alpha1"
    kind_name = "PodGroup"
    plural = "podgroups"
    optional = True

    spec: CoschedulingSpec = msgspec.field(default_factory=CoschedulingSpec)


class VolcanoSpec(Model, gc=False):
    min_member: int = 1
    min_task_member: dict[str, int] = {}


class VolcanoStatus(Model, gc=False):
    phase: str = ""


class VolcanoPodGroup(Object):
    api_version = "scheduling.volcano.sh/v1beta1"
    kind_name = "PodGroup"
    plural = "podgroups"
    optional = True

    spec: VolcanoSpec = msgspec.field(default_factory=VolcanoSpec)
    status: VolcanoStatus = msgspec.field(default_factory=VolcanoStatus)
