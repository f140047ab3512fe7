"""A claim's allocation: how the picked devices are written down, and whether the driver has got them ready."""

import uuid
from datetime import UTC, datetime
from math import inf

from scheduler_core.objects.base import find_condition
from scheduler_core.objects.devices import (
    AllocatedDevice,
    AllocatedDevices,
    Allocation,
    DeviceClass,
    ResourceClaim,
)
from scheduler_core.objects.quantity import format_nanos
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from scheduler_core.plugins.devices.allocator import Amount
from scheduler_core.plugins.devices.availability import Availability, NamedRequest
from scheduler_core.plugins.devices.node_groups import NodeDevice

_SHARES = uuid.UUID("6d1f6c0e-5d7b-4c53-9f0a-3b8e2a7c41d9")


def allocations_on(row: int, claims: list[ResourceClaim], availability: Availability) -> list[Allocation]:
    """For each of the claims that `availability` stands for."""
    picked: list[list[tuple[int, NodeDevice]]] = [[] for _ in claims]
    for alternative, device in availability.picked_at(row):
        picked[availability.requirements.alternatives[alternative].claim].append((alternative, device))
    return [_allocation(claim, own, row, availability) for claim, own in zip(claims, picked, strict=True)]


def _allocation(
    claim: ResourceClaim, picked: list[tuple[int, NodeDevice]], row: int, availability: Availability
) -> Allocation:
    cluster, named = availability.inventory.cluster, availability.named
    results = tuple(_result(claim, named[number], device, device.shares[number]) for number, device in picked)
    classes = dict.fromkeys(named[number].spec.device_class_name for number, _ in picked)
    waits = any(result.binding_conditions for result in results)
    return Allocation(
        devices=AllocatedDevices(results=results),
        node_selector=_node_selector([device for _, device in picked], cluster.nodes.names[row]),
        allocation_timestamp=datetime.fromtimestamp(int(cluster.now), UTC) if waits else None,
        configured_classes=tuple(name for name in classes if cluster.store[DeviceClass][name].spec.config),
    )


def _result(claim: ResourceClaim, request: NamedRequest, picked: NodeDevice, share: Amount) -> AllocatedDevice:
    device, (driver, pool) = picked.device, picked.pool.id
    result = AllocatedDevice(
        request=request.name,
        driver=driver,
        pool=pool,
        device=device.name,
        admin_access=request.spec.admin_access,
        tolerations=request.spec.tolerations,
        binding_conditions=device.binding_conditions,
        binding_failure_conditions=device.binding_failure_conditions,
        skip_node_operations=picked.pool.skipped_operations[picked.position],
    )
    if device.allow_multiple_allocations:
        # The engine draws no random numbers, and no two shares of a device have the same claim and request.
        result.share_id = str(uuid.uuid5(_SHARES, f"{claim.uid} {request.name} {result.id}"))
        result.consumed_capacity = dict(zip(device.capacity, map(format_nanos, share), strict=True))
    return result


def _node_selector(devices: list[NodeDevice], node: str) -> NodeSelector | None:
    """The nodes that reach every one of the devices. None stands for all."""
    expressions: dict[Requirement, None] = {}
    fields: dict[Requirement, None] = {}
    for each in devices:
        access = each.pool.access[each.position]
        terms = access.node_selector.node_selector_terms if access.node_selector else ()
        if access.node_name or each.device.binds_to_node or len(terms) > 1:
            return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),))
        for term in terms:
            expressions |= dict.fromkeys(term.match_expressions)
            fields |= dict.fromkeys(term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(expressions), tuple(fields)),)) if expressions or fields else None


def binding_failure(claim: ResourceClaim) -> str:
    for result in claim.results:
        if failed := _true_conditions(claim, result, result.binding_failure_conditions):
            return f"the driver reports {failed[0]} for {result.device}"
    return ""


def awaited_conditions(claim: ResourceClaim) -> list[str]:
    awaited = []
    for result in claim.results:
        met = _true_conditions(claim, result, result.binding_conditions)
        awaited += [f"{name} of {result.device}" for name in result.binding_conditions if name not in met]
    return awaited


def binding_deadline(claim: ResourceClaim, timeout: float) -> float:
    """When the wait for the claim's binding conditions is given up."""
    stamp = claim.status.allocation.allocation_timestamp if claim.status.allocation else None
    return stamp.timestamp() + timeout if stamp and awaited_conditions(claim) else inf


def _true_conditions(claim: ResourceClaim, result: AllocatedDevice, names: tuple[str, ...]) -> list[str]:
    for status in claim.status.devices if names else ():
        if (status.driver, status.pool, status.device) == result.id and status.share_id in ("", result.share_id):
            conditions = (find_condition(status.conditions or (), name) for name in names)
            return [condition.type for condition in conditions if condition and condition.status == "True"]
    return []
