"""The objects that the API server consults before it admits a pod."""

from typing import Annotated

import msgspec

from scheduler_core.objects.base import Labels, Model, Object
from scheduler_core.objects.choices import one_of
from scheduler_core.objects.pod_parts import Int32
from scheduler_core.objects.quantity import ResourceList, parse_amounts
from scheduler_core.objects.taints import Toleration


class PriorityClass(Object):
    api_version = "scheduling.k8s.io/v1"
    plural = "priorityclasses"
    namespaced = False
    optional = True

    value: Int32 = 0
    global_default: bool = False
    preemption_policy: Annotated[str, one_of("PreemptLowerPriority", "Never")] = "PreemptLowerPriority"


class Overhead(Model, gc=False):
    pod_fixed: ResourceList = {}

    def __post_init__(self) -> None:
        parse_amounts(self.pod_fixed)  # A bad quantity fails here, where the decoder can say whose it is.


class RuntimeScheduling(Model, gc=False):
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object):
    api_version = "node.k8s.io/v1"
    plural = "runtimeclasses"
    namespaced = False
    optional = True

    overhead: Overhead = msgspec.field(default_factory=Overhead)
    scheduling: RuntimeScheduling = msgspec.field(default_factory=RuntimeScheduling)


class ServiceAccount(Object):
    plural = "serviceaccounts"
    optional = True


class Limit(Model, gc=False):
    type: str = ""  # Container, Pod or PersistentVolumeClaim.
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}

    def __post_init__(self) -> None:
        for resources in (self.min, self.max, self.default, self.default_request, self.max_limit_request_ratio):
            parse_amounts(resources)


class LimitRangeSpec(Model, gc=False):
    limits: tuple[Limit, ...] = ()


class LimitRange(Object):
    plural = "limitranges"
    optional = True

    spec: LimitRangeSpec = msgspec.field(default_factory=LimitRangeSpec)


class ScopeRequirement(Model, gc=False):
    scope_name: str
    operator: Annotated[str, one_of("In", "NotIn", "Exists", "DoesNotExist")] = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Model, gc=False):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class QuotaSpec(Model, gc=False):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = msgspec.field(default_factory=ScopeSelector)

    def __post_init__(self) -> None:
        parse_amounts(self.hard)


class QuotaStatus(Model, gc=False):
    used: ResourceList = {}

    def __post_init__(self) -> None:
        parse_amounts(self.used)


class ResourceQuota(Object):
    plural = "resourcequotas"
    optional = True

    spec: QuotaSpec = msgspec.field(default_factory=QuotaSpec)
    status: QuotaStatus = msgspec.field(default_factory=QuotaStatus)
