"""The claims that a pod needs: those that it names, and one for the extended resources that DeviceClasses back."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import ObjectChange, Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.store import NOT_SERVED
from scheduler_core.objects.admission import ResourceQuota
from scheduler_core.objects.base import Object, OwnerReference
from scheduler_core.objects.choices import unknown_values
from scheduler_core.objects.devices import (
    MOST_DEVICES_IN_A_CLAIM,
    DeviceClaim,
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimAnnotations,
    ResourceClaimMeta,
    ResourceClaimSpec,
    ResourceClaimTemplate,
    ResourceSlice,
)
from scheduler_core.objects.pod import DeviceClaimUse, Pod
from scheduler_core.plugins.devices.extended_resources import requests_for
from scheduler_core.plugins.devices.inventory import is_backed_by_class

MOST_CONSUMERS = 256  # Of one claim.
_COUNT_OF_CLAIMS = "count/resourceclaims.resource.k8s.io"
_EXTENDED = "extended-resources"


class PodClaim(NamedTuple):
    label: str  # For messages. Replicas share answers, so a claim from a template goes by its name in the pod.
    claim: ResourceClaim


class ClaimFault(NamedTuple):
    reason: str
    detail: str
    retry_on: tuple[Trigger, ...]


class ClaimsOnNodes(NamedTuple):
    """Nodes differ in which extended resources their device plugins serve, and so in what a pod must claim there."""

    nodes: Mask
    claims: list[PodClaim]

    @property
    def unallocated(self) -> list[PodClaim]:
        return [each for each in self.claims if each.claim.status.allocation is None]

    @property
    def specs(self) -> list[ResourceClaimSpec]:
        """Of the claims that are yet to be allocated."""
        return [each.claim.spec for each in self.unallocated]


def claims_on(row: int, pod: Pod, cluster: Cluster) -> ClaimsOnNodes | None:
    return next((group for group in claims_by_nodes(pod, cluster) if group.nodes[row]), None)


def backed_resources(pod: Pod, cluster: Cluster) -> list[str]:
    if not cluster.store[DeviceClass]:
        return []
    return [resource for resource in pod.requests if is_backed_by_class(resource, cluster)]


def needs_devices(pod: Pod, cluster: Cluster) -> bool:
    return bool(pod.spec.resource_claims or backed_resources(pod, cluster))


def named_claims(pod: Pod, cluster: Cluster) -> list[PodClaim]:
    """Leaves out those that are missing. A claim that is yet to be made from its template counts as if it had been."""
    found = {}
    for use in pod.device_claims:
        if use.key:
            claim = cluster.store[ResourceClaim].get(use.key)
        elif template := cluster.store[ResourceClaimTemplate].get(use.template):
            meta = _owned_by(pod, use.alias)
            claim = cluster.store[ResourceClaim].get(f"{pod.namespace}/{meta.name}")
            claim = claim or ResourceClaim(metadata=meta, spec=template.spec.spec)
        else:
            claim = None
        if claim:
            found[claim.key] = PodClaim(f"claim {use.alias if use.template else claim.name}", claim)
    return list(found.values())


def claims_by_nodes(pod: Pod, cluster: Cluster) -> list[ClaimsOnNodes]:
    named, resources = named_claims(pod, cluster), backed_resources(pod, cluster)
    if not resources:
        return [ClaimsOnNodes(cluster.nodes.present, named)]
    groups: list[tuple[Mask, list[str]]] = [(cluster.nodes.present, [])]
    for resource in resources:
        has_plugin = cluster.usage.allocatable(resource) > 0
        halves = (((nodes & has_plugin, each), (nodes & ~has_plugin, [*each, resource])) for nodes, each in groups)
        groups = [group for pair in halves for group in pair if np.count_nonzero(group[0])]
    found = []
    for nodes, claimed in groups:
        own = _for_extended_resources(pod, claimed, cluster)
        found.append(ClaimsOnNodes(nodes, [*named, PodClaim(" and ".join(claimed), own)] if claimed else named))
    # After a bind that failed, the pod's status names that attempt's claim, and the kubelet would wait for it.
    if earlier := extended_claim_of(pod, cluster):
        same = [each for each in found if each.claims[len(named) :] and each.claims[-1].claim.spec == earlier.spec]
        if same:
            nodes, (*_, (label, wanted)) = same[0]
            earlier = replace(earlier, request_mappings=wanted.request_mappings)
            return [ClaimsOnNodes(nodes, [*named, PodClaim(label, earlier)])]
        return []
    return found


def extended_claim_of(pod: Pod, cluster: Cluster) -> ResourceClaim | None:
    return cluster.store[ResourceClaim].get(f"{pod.namespace}/{_owned_by(pod, _EXTENDED).name}")


def existing_claims(pod: Pod, cluster: Cluster) -> list[ResourceClaim]:
    named = (cluster.store[ResourceClaim].get(use.key) for use in pod.device_claims)
    return [claim for claim in (*named, extended_claim_of(pod, cluster)) if claim]


def _owned_by(pod: Pod, purpose: str) -> ResourceClaimMeta:
    """The name follows from the pod, so that neither a retry nor a new leader makes a second claim."""
    owner = OwnerReference(api_version="v1", kind="Pod", name=pod.name, uid=pod.metadata.uid, controller=True)
    name = f"{pod.name[:160].rstrip('.-')}-{purpose}-{zlib.crc32(pod.uid.encode()):08x}"
    return ResourceClaimMeta(name=name, namespace=pod.namespace, owner_references=(owner,))


def _for_extended_resources(pod: Pod, resources: list[str], cluster: Cluster) -> ResourceClaim:
    requests, mappings = requests_for(pod, resources, cluster)
    meta = _owned_by(pod, _EXTENDED)
    meta.annotations = ResourceClaimAnnotations(extended_resource_claim="true")
    spec = ResourceClaimSpec(devices=DeviceClaim(requests=tuple(requests)))
    return ResourceClaim(metadata=meta, spec=spec, request_mappings=tuple(mappings))


def unreadable_kind(cluster: Cluster) -> ClaimFault | None:
    """Without any one of these kinds, Berth could give out a device that is taken or tainted."""
    unavailable = cluster.store.unavailable
    kinds: tuple[type[Object], ...] = ResourceClaim, ResourceSlice, DeviceClass, DeviceTaintRule
    for kind in kinds if unavailable else ():
        why = unavailable.get(kind)
        if why and not (kind is DeviceTaintRule and why == NOT_SERVED):
            return ClaimFault(f"the pod needs devices, and so {kind.group_kind()}, but {why}", "", (kind,))
    return None


def unusable_claim(pod: Pod, use: DeviceClaimUse, cluster: Cluster) -> ClaimFault | None:
    """What kube-scheduler holds a pod back for, before it tries any node."""
    if not use.key:
        template = ObjectChange(ResourceClaimTemplate, use.template)
        detail = f"the resource claim controller has yet to make claim {use.alias} from the template {use.template}"
        if found := cluster.store[ResourceClaimTemplate].get(use.template):
            detail += _quota_remark(found, cluster)
        else:
            detail = f"there is no ResourceClaimTemplate {use.template}"
        return ClaimFault(f'pod "{pod.key}": ResourceClaim not created yet', detail, (template,))
    claim, name = cluster.store[ResourceClaim].get(use.key), use.key.partition("/")[2]
    retry_on = (ObjectChange(ResourceClaim, use.key),)
    if claim is None:
        reason = f'resourceclaim.resource.k8s.io "{name}" not found'
        return ClaimFault(reason, f"there is no ResourceClaim {use.key}", retry_on)
    if claim.deleting:
        reason = f'resourceclaim "{name}" is being deleted'
        return ClaimFault(reason, f"the ResourceClaim {use.key} is being deleted", retry_on)
    if use.template and (claim.controller is None or claim.controller.uid != pod.metadata.uid):
        reason = f"ResourceClaim {use.key} was not created for pod {pod.key} (pod is not owner)"
        return ClaimFault(reason, f"the ResourceClaim {use.key} belongs to another pod", retry_on)
    return None


def _quota_remark(template: ResourceClaimTemplate, cluster: Cluster) -> str:
    """A quota that refuses the claim leaves no trace but an event."""
    for quota in cluster.store[ResourceQuota].values():
        if quota.metadata.namespace == template.metadata.namespace:
            for name in sorted(quota.spec.hard.keys() & {*template.spec.spec.most_by_class, _COUNT_OF_CLAIMS}):
                return f", which the quota {quota.key} may refuse: it allows {quota.spec.hard[name]} of {name}"
    return ""


def faults(pod: Pod, cluster: Cluster) -> Iterator[ClaimFault]:
    """Why the pod can go to no node at all."""
    for use in pod.device_claims:
        is_foreseen = not use.key and use.template in cluster.store[ResourceClaimTemplate]
        if not is_foreseen and (fault := unusable_claim(pod, use, cluster)):
            yield fault
    for label, claim in named_claims(pod, cluster):
        retry_on = (ObjectChange(ResourceClaim, claim.key),)
        if claim.status.allocation is None:
            yield from _faults_of_spec(label, claim, retry_on, cluster)
        elif len(claim.status.reserved_for) >= MOST_CONSUMERS and not claim.is_reserved_for(pod.uid):
            detail = f"{label} is reserved for {MOST_CONSUMERS} pods, which is the most that can share a claim"
            yield ClaimFault("resourceclaim in use", detail, retry_on)


def _faults_of_spec(
    label: str, claim: ResourceClaim, retry_on: tuple[Trigger, ...], cluster: Cluster
) -> Iterator[ClaimFault]:
    fewest = 0
    for request in claim.spec.devices.requests:
        alternatives = request.alternatives
        if not alternatives:
            yield ClaimFault(f"{label}, request {request.name}: unknown request type", "", retry_on)
        for name, each in alternatives.items():
            if (class_name := each.device_class_name) not in cluster.store[DeviceClass]:
                reason = f"request {name}: device class {class_name} does not exist"
                detail = f"{label} needs the DeviceClass {class_name}, which its driver should have installed"
                yield ClaimFault(reason, detail, (*retry_on, ObjectChange(DeviceClass, class_name)))
            if each.allocation_mode not in ("ExactCount", "All") or each.tolerations:
                for unknown in unknown_values(each):
                    reason = f"{label}, request {name}: {unknown.path} is {unknown.value!r}, which Berth does not know"
                    yield ClaimFault(reason, "", retry_on)
        fewest += min((each.count for each in alternatives.values()), default=0)
    if fewest > MOST_DEVICES_IN_A_CLAIM:
        reason = f"{label}: number of requested devices {fewest} exceeds the claim limit of {MOST_DEVICES_IN_A_CLAIM}"
        yield ClaimFault(reason, "", retry_on)
    if not all(rule.match_attribute or rule.distinct_attribute for rule in claim.spec.devices.constraints):
        yield ClaimFault(f"{label} has a kind of constraint that Berth does not know", "", retry_on)
