"""Dynamic resource allocation: the devices that drivers publish, and the claims that pods make on them.

A driver's opaque configuration may hold secrets, so none of it is decoded. `sources/kube/claim_writes.py` copies it
into an allocation straight from the API server.
"""

from collections import Counter
from datetime import datetime
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.base import Annotations, Condition, Meta, Model, Object, Value, annotation
from scheduler_core.objects.choices import one_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import Amounts, Quantity, ResourceList, parse_nanos
from scheduler_core.objects.selectors import NodeSelector
from scheduler_core.objects.taints import Taint, Toleration

RESOURCE_API = "resource.k8s.io/v1"
FINALIZER = "resource.kubernetes.io/delete-protection"
IMPLICIT_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
QUOTA_SUFFIX = ".deviceclass.resource.k8s.io/devices"  # After a class's name, it is the name of its devices in a quota.
MOST_DEVICES_IN_A_CLAIM = 32
ALL = "All"  # The allocation mode that takes every matching device of a node.


def _check_quantities(*quantities: Quantity | None) -> None:
    for quantity in quantities:
        if quantity is not None:
            parse_nanos(quantity)


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str


class CelExpression(Value, frozen=True):
    expression: str


class DeviceSelector(Value, frozen=True):
    cel: CelExpression | None = None

    @property
    def expression(self) -> str:
        return self.cel.expression if self.cel else ""


class Undecoded(Value, frozen=True):
    """Only its presence is decoded."""


class DeviceClassSpec(Value, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[Undecoded, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object):
    api_version, plural, namespaced, optional = RESOURCE_API, "deviceclasses", False, True

    spec: DeviceClassSpec = DeviceClassSpec()


class DeviceAttribute(Value, frozen=True):
    """One of the fields is set."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None
    ints: tuple[int, ...] = ()
    bools: tuple[bool, ...] = ()
    strings: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()

    @property
    def is_list(self) -> bool:
        return bool(self.ints or self.bools or self.strings or self.versions)

    @property
    def values(self) -> list["DeviceAttribute"]:
        """The items of a list, or else the single value."""
        return [
            *(DeviceAttribute(integer=each) for each in self.ints),
            *(DeviceAttribute(boolean=each) for each in self.bools),
            *(DeviceAttribute(string=each) for each in self.strings),
            *(DeviceAttribute(version=each) for each in self.versions),
        ] or [self]


class CapacityRange(Value, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None

    def __post_init__(self) -> None:
        _check_quantities(self.min, self.max, self.step)


class CapacityRequestPolicy(Value, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: CapacityRange | None = None

    def __post_init__(self) -> None:
        _check_quantities(self.default, *self.valid_values)


class DeviceCapacity(Value, frozen=True):
    """A capacity, or a shared counter."""

    value: Quantity
    request_policy: CapacityRequestPolicy | None = None

    def __post_init__(self) -> None:
        parse_nanos(self.value)


class CounterSet(Model, gc=False):
    name: str
    counters: dict[str, DeviceCapacity] = {}


class CounterConsumption(Model, gc=False):
    counter_set: str
    counters: dict[str, DeviceCapacity] = {}


class DeviceTaint(Taint, frozen=True):
    effect: Annotated[str, one_of("None", "NoSchedule", "NoExecute")]

    @property
    def hard(self) -> bool:
        """The API asks that an unknown effect on a device be taken as None."""
        return self.effect in ("NoSchedule", "NoExecute")


class NodeAccess(Model, gc=False):
    """From which nodes a slice's devices, or one device, can be used."""

    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Device(NodeAccess, kw_only=True):
    name: str
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[DeviceTaint, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    # The node's cpu or memory that the device would take, under the names of 1.37 and 1.36.
    node_allocatable_resources: dict[str, Undecoded] = {}
    node_allocatable_resource_mappings: dict[str, Undecoded] = {}


class ResourcePool(Value, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(NodeAccess, kw_only=True):
    driver: str = ""
    pool: ResourcePool = ResourcePool()
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()
    skip_node_operations: tuple[str, ...] = ()


class ResourceSlice(Object):
    api_version, plural, namespaced, optional = RESOURCE_API, "resourceslices", False, True

    spec: ResourceSliceSpec = msgspec.field(default_factory=ResourceSliceSpec)


class DeviceTaintSelector(Value, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceTaintRuleSpec(Value, frozen=True):
    device_selector: DeviceTaintSelector | None = None
    taint: DeviceTaint | None = None


class DeviceTaintRule(Object):
    api_version, plural, namespaced, optional = RESOURCE_API, "devicetaintrules", False, True
    older_versions = ("v1beta2", "v1alpha3")

    spec: DeviceTaintRuleSpec = DeviceTaintRuleSpec()


class CapacityRequirements(Model, gc=False):
    requests: ResourceList = {}

    def __post_init__(self) -> None:
        _check_quantities(*self.requests.values())


class ExactDeviceRequest(Model, gc=False):
    """A request's `exactly`, or with a name, one entry of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: Annotated[str, one_of("ExactCount", "All")] = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequirements | None = None


class DeviceRequest(Model, gc=False):
    name: str
    exactly: ExactDeviceRequest | None = None
    first_available: tuple[ExactDeviceRequest, ...] = ()

    @property
    def alternatives(self) -> dict[str, ExactDeviceRequest]:
        """In order of preference, by the names that an allocation gives them."""
        if self.exactly:
            return {self.name: self.exactly}
        return {f"{self.name}/{each.name}": each for each in self.first_available}


class DeviceConstraint(Value, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


def names_request(names: tuple[str, ...], alternative: str) -> bool:
    """Whether the `requests` of a constraint or a configuration cover a request, or a `request/subrequest`."""
    return not names or alternative in names or alternative.partition("/")[0] in names


class DeviceClaim(Model, gc=False):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()


class ResourceClaimSpec(Model, gc=False):
    devices: DeviceClaim = msgspec.field(default_factory=DeviceClaim)

    @property
    def most_by_class(self) -> Amounts:
        """As a ResourceQuota counts: the most devices of each class that an allocation could hold, by quota name."""
        counts: Counter[str] = Counter()
        for request in self.devices.requests:
            most: Counter[str] = Counter()
            for each in request.alternatives.values():
                count = MOST_DEVICES_IN_A_CLAIM if each.allocation_mode == ALL else each.count
                most |= Counter({each.device_class_name + QUOTA_SUFFIX: count})
            counts += most
        return counts


class AllocatedDevice(Model, gc=False, kw_only=True):
    request: str = ""
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    share_id: str = msgspec.field(default="", name="shareID")
    consumed_capacity: ResourceList = {}
    skip_node_operations: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_quantities(*self.consumed_capacity.values())

    @property
    def id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)


class AllocatedDevices(Model, gc=False):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Model, gc=False):
    devices: AllocatedDevices = msgspec.field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None
    allocation_timestamp: datetime | None = None
    # Berth's own field, until the allocation is written: the classes whose configuration must be copied into it.
    configured_classes: tuple[str, ...] = ()


class ClaimConsumer(Value, frozen=True):
    resource: str
    name: str
    uid: str = ""
    api_group: str = ""


class DeviceStatus(Model, gc=False):
    driver: str
    pool: str
    device: str
    share_id: str = msgspec.field(default="", name="shareID")
    conditions: tuple[Condition, ...] | None = None


class ResourceClaimStatus(Model, gc=False):
    allocation: Allocation | None = None
    reserved_for: tuple[ClaimConsumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ResourceClaimAnnotations(Annotations, frozen=True):
    extended_resource_claim: str | None = annotation("resource.kubernetes.io/extended-resource-claim")


class ResourceClaimMeta(Meta):
    annotations: ResourceClaimAnnotations = ResourceClaimAnnotations()
    finalizers: tuple[str, ...] = ()


class RequestMapping(Value, frozen=True):
    """Tells the kubelet which request of a claim stands for which extended resource of a container."""

    container_name: str
    resource_name: str
    request_name: str


class ResourceClaim(Object):
    api_version, plural, optional = RESOURCE_API, "resourceclaims", True

    metadata: ResourceClaimMeta
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus = msgspec.field(default_factory=ResourceClaimStatus)
    # Berth's own field, until the claim for a pod's extended resources is written: what goes into that pod's status.
    request_mappings: tuple[RequestMapping, ...] = ()

    @property
    def results(self) -> tuple[AllocatedDevice, ...]:
        return self.status.allocation.devices.results if self.status.allocation else ()

    @property
    def allocated_by_class(self) -> Amounts:
        """By each class's quota name. Admin access takes a device from no one, so it does not count."""
        wanted = {name: each for request in self.spec.devices.requests for name, each in request.alternatives.items()}
        requests = (wanted.get(result.request) for result in self.results if not result.admin_access)
        return Counter(each.device_class_name + QUOTA_SUFFIX for each in requests if each)

    def is_reserved_for(self, uid: str) -> bool:
        return any(consumer.uid == uid for consumer in self.status.reserved_for)

    def without_consumer(self, uid: str, deallocate: bool) -> "ResourceClaim":
        """A claim that another pod still uses keeps its allocation."""
        others = tuple(consumer for consumer in self.status.reserved_for if consumer.uid != uid)
        status = ResourceClaimStatus() if deallocate and not others else replace(self.status, reserved_for=others)
        return replace(self, status=status)

    def after_end_of(self, pod: Pod) -> "ResourceClaim | None":
        """As the controllers leave the claim once the pod has ended. None if the claim was made for that pod."""
        if (owner := self.controller) and (owner.kind, owner.name, owner.uid) == ("Pod", pod.name, pod.metadata.uid):
            return None
        return self.without_consumer(pod.uid, deallocate=True) if self.is_reserved_for(pod.uid) else self


class ResourceClaimTemplateSpec(Model, gc=False):
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(Object):
    api_version, plural, optional = RESOURCE_API, "resourceclaimtemplates", True

    spec: ResourceClaimTemplateSpec = msgspec.field(default_factory=ResourceClaimTemplateSpec)
