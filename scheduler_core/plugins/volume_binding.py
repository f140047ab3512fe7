from collections.abc import Iterator
from typing import Annotated

import msgspec

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.volume_holds import VolumeChoice
from scheduler_core.objects.pod import ClaimUse, Pod
from scheduler_core.objects.quantity import STORAGE, format_amount
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.plugins.base import Filter, Rejection, Settings, reject_pod
from scheduler_core.plugins.claims import claims_of, missing_claim, waits_for_consumer
from scheduler_core.plugins.fields import Count
from scheduler_core.plugins.node_affinity import describe_mismatch
from scheduler_core.plugins.volume_matching import Supply, find_supplies, reachable_from


class VolumeBinding(Filter):
    """Keeps a pod on nodes that can reach its volumes, or where volumes can be found or made for its claims."""

    points = ("reserve", "preBind", "preScore", "score")  # kube-scheduler's score here is an alpha feature, and off.
    retry_on = Change.NODE_LABELS | Change.STORAGE
    counts_every_reason = True

    class Args(Settings):
        bind_timeout_seconds: Annotated[
            Count, msgspec.Meta(description="How long a pod keeps its node while it waits for its volumes.")
        ] = 600

    args: Args

    def screen(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for use in pod.claims:
            yield from missing_claim(use, cluster)
            claim = cluster.store[PersistentVolumeClaim].get(use.key)
            if claim and (fault := _fault(pod, use, claim)):
                yield reject_pod(cluster, fault)
        for _, claim in claims_of(pod, cluster):
            if not claim.bound and not waits_for_consumer(claim, cluster):
                detail = f"claim {claim.key} has no volume yet, and does not wait for its first consumer"
                yield reject_pod(cluster, "pod has unbound immediate PersistentVolumeClaims", detail)

    def reject(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        reached = cluster.nodes.present
        for _, claim in claims_of(pod, cluster):
            if claim.bound:
                rejection = _out_of_reach(claim, cluster, reached)
                reached = reached & ~rejection.nodes
                yield rejection
        for supply in _supplies(pod, cluster):
            yield from _unsupplied(supply)

    def choose(self, pod: Pod, cluster: Cluster, row: int) -> list[VolumeChoice]:
        """For the claims that wait for the pod, on a node that fits."""
        return [supply.choice(row) for supply in _supplies(pod, cluster)]


def _fault(pod: Pod, use: ClaimUse, claim: PersistentVolumeClaim) -> str:
    if claim.status.phase == "Lost":
        return f'persistentvolumeclaim "{claim.name}" bound to non-existent persistentvolume "{claim.spec.volume_name}"'
    if claim.deleting:
        return f'persistentvolumeclaim "{claim.name}" is being deleted'
    if use.ephemeral and (claim.controller is None or claim.controller.uid != pod.metadata.uid):
        return f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"
    return ""


def _supplies(pod: Pod, cluster: Cluster) -> list[Supply]:
    waiting = [claim for _, claim in claims_of(pod, cluster) if waits_for_consumer(claim, cluster)]
    return find_supplies(waiting, cluster) if waiting else []


def _out_of_reach(claim: PersistentVolumeClaim, cluster: Cluster, reached: Mask) -> Rejection:
    name = claim.spec.volume_name
    if (volume := cluster.store[PersistentVolume].get(name)) is None:
        reason = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
        return Rejection(reached, reason, lambda row: f"claim {claim.key} is bound to {name}, which does not exist")
    required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
    return Rejection(
        reached & ~reachable_from(cluster.nodes, volume),
        "node(s) didn't match PersistentVolume's node affinity",
        lambda row: f"volume {name} {describe_mismatch(cluster.nodes[row], required)}",
    )


def _unsupplied(supply: Supply) -> Iterator[Rejection]:
    claim = supply.claim
    wanted = f"{format_amount(STORAGE, claim.size)} of class {claim.class_name} for claim {claim.key}"
    yield Rejection(
        supply.unavailable,
        "node(s) didn't find available persistent volumes to bind",
        lambda row: f"no volume is free or can be provisioned there with {wanted}",
    )
    yield Rejection(supply.no_capacity, "node(s) did not have enough free storage", lambda row: f"no pool has {wanted}")
