"""The nodes that cannot allocate a pod's claims, and the changes that should wake the pod."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import ChangeOnNode, InTurn, ObjectChange, Trigger
from scheduler_core.cluster.matching import tainted_against, wanted_by
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import finish
from scheduler_core.framework.codes import Code
from scheduler_core.framework.results import Rejection, reject_pod
from scheduler_core.objects.devices import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.devices.availability import Availability, FitsByNow, NodeAnswer
from scheduler_core.plugins.devices.claims import ClaimsOnNodes
from scheduler_core.plugins.devices.evictions import EvictionRights, fitting_after_evictions, kept_for_nominees
from scheduler_core.plugins.devices.explanation import listed, why_not_allocated
from scheduler_core.plugins.devices.inventory import devices_freed

CANNOT_ALLOCATE = "cannot allocate all claims"
TOO_COSTLY = "timed out trying to allocate devices"


def rejections_for(
    pod: Pod, group: ClaimsOnNodes, availability: Availability, infos: NodeInfos, rights: EvictionRights
) -> Iterator[Rejection]:
    cluster = availability.inventory.cluster
    finish(availability.refresh())
    answers, labels = availability.answers, [each.label for each in group.unallocated]
    own_claims = (ObjectChange(ResourceClaim, each.claim.key) for each in group.unallocated)
    edits: tuple[Trigger, ...] = (ResourceSlice, DeviceClass, DeviceTaintRule, *own_claims)
    retry_on = (*edits, *map(devices_freed, availability.drivers))

    def failure(row: int) -> str:
        alternative, problem = availability.failure_at(row)
        label = labels[availability.requirements.alternatives[alternative].claim]
        return f"{label}, request {availability.named[alternative].name}: {problem}"

    if np.count_nonzero(failing := group.nodes & (answers == NodeAnswer.SELECTOR_FAILS.value)):
        # kube-scheduler gives the pod up, but evaluates selectors only on nodes that its other filters leave.
        tried = failing & wanted_by(cluster.nodes, pod) & ~tainted_against(cluster.nodes, pod.spec.tolerations)
        if np.count_nonzero(tried):
            rejection = reject_pod(cluster, failure(int(tried.argmax())), "", retry_on, Code.DEVICE_SELECTOR_FAILS)
            yield rejection._replace(gap=lambda: 1.0 - tried)
            return
        yield Rejection(failing, "node(s) had a device on which a selector fails", failure, retry_on=retry_on)
    refused = group.nodes & (answers < NodeAnswer.FITS.value)
    if cluster.nominator.by_uid:
        yield from _kept(pod, group, availability, infos, rights, retry_on)
    if np.count_nonzero(refused):
        in_use = refused & (answers == NodeAnswer.IN_USE.value)
        may_evict = rights.may_evict(pod)
        if may_evict:
            keeps = partial(rights.keeps_devices, against=pod)
            refused[fitting_after_evictions(in_use, group, availability, infos, keeps)] = False
        yield Rejection(
            refused,
            CANNOT_ALLOCATE,
            lambda row: why_not_allocated(availability, labels, row),
            eviction_helps=(lambda: in_use) if may_evict else False,
            gap=availability.gaps,
            retry_on=retry_on if may_evict else (*edits, *_turns(pod, in_use, availability)),
            code=Code.DEVICES,
            held_by_pods=in_use,
        )
    yield Rejection(
        group.nodes & (answers == NodeAnswer.TOO_COSTLY.value),
        TOO_COSTLY,
        lambda row: f"{' and '.join(labels)}: there are too many combinations of devices to try",
        retry_on=retry_on,
    )


def _turns(pod: Pod, in_use: Mask, availability: Availability) -> Iterator[Trigger]:
    """Freed devices wake one pod at a time, and only while a node that the pod is meant for has enough."""
    if not np.count_nonzero(in_use):
        return
    cluster = availability.inventory.cluster
    meant_for = wanted_by(cluster.nodes, pod) & ~tainted_against(cluster.nodes, pod.spec.tolerations)
    is_enough = FitsByNow(availability, np.packbits(in_use & meant_for).tobytes())
    yield from (InTurn(devices_freed(driver), is_enough) for driver in availability.drivers)


def _kept(
    pod: Pod,
    group: ClaimsOnNodes,
    availability: Availability,
    infos: NodeInfos,
    rights: EvictionRights,
    retry_on: tuple[Trigger, ...],
) -> Iterator[Rejection]:
    """The nodes whose free devices are kept for nominated pods."""
    cluster = availability.inventory.cluster
    fitting = group.nodes & (availability.answers == NodeAnswer.FITS.value)
    if kept := kept_for_nominees(fitting, group, availability, infos, partial(rights.keeps_devices, against=pod)):
        nodes = cluster.nodes.at_rows(list(kept))
        yield Rejection(
            nodes,
            CANNOT_ALLOCATE,
            lambda row: f"its free devices are kept for {listed([nominee.key for nominee in kept[row]])}",
            eviction_helps=rights.may_evict(pod),
            retry_on=(*retry_on, *map(ChangeOnNode, kept)),
            code=Code.DEVICES,
            held_by_pods=nodes,
        )
