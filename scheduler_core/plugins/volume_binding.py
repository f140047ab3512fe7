from collections.abc import Iterable, Iterator
from itertools import chain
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
from scheduler_core.plugins.volume_matching import Supply, find_supplies, selected_node
from scheduler_core.plugins.volume_topology import reachable_from

NO_VOLUME = "node(s) didn't find available persistent volumes to bind"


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

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for use in pod.claims:
            yield from missing_claim(use, cluster)
            claim = cluster.store[PersistentVolumeClaim].get(use.key)
            if claim and (fault := _fault(pod, use, claim)):
                yield reject_pod(cluster, fault)
        for _, claim in claims_of(pod, cluster):
            if not claim.bound and not waits_for_consumer(claim, cluster):
                detail = f"claim {claim.key} has no volume yet, and does not wait for its first consumer"
                yield reject_pod(cluster, "pod has unbound immediate PersistentVolumeClaims", detail)

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if not (claims := [claim for _, claim in claims_of(pod, cluster)]):
            return
        supplies = _supplies(pod, cluster)
        yield from _first_for_each_node(_out_of_reach(claim, cluster) for claim in claims if claim.bound)
        yield from _first_for_each_node(chain(_selected_elsewhere(supplies, cluster), *map(_unsupplied, supplies)))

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


def _first_for_each_node(rejections: Iterable[Rejection]) -> Iterator[Rejection]:
    """kube-scheduler reports a node's first bound claim that fails, and its first unbound one."""
    failed: Mask | None = None
    for rejection in rejections:
        yield rejection if failed is None else rejection._replace(nodes=rejection.nodes & ~failed)
        failed = rejection.nodes if failed is None else failed | rejection.nodes


def _out_of_reach(claim: PersistentVolumeClaim, cluster: Cluster) -> Rejection:
    name, nodes = claim.spec.volume_name, cluster.nodes
    if (volume := cluster.store[PersistentVolume].get(name)) is None:
        reason = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
        return Rejection(nodes.present, reason, lambda row: f"claim {claim.key} is bound to {name}, which is missing")

    def detail(row: int) -> str:
        mismatch = describe_mismatch(nodes[row], volume.required_nodes)
        return f"volume {name} {mismatch or 'is in a zone other than the one that its CSI driver gives the node'}"

    return Rejection(~reachable_from(cluster, volume), "node(s) didn't match PersistentVolume's node affinity", detail)


def _selected_elsewhere(supplies: list[Supply], cluster: Cluster) -> list[Rejection]:
    def rejection(claim: PersistentVolumeClaim, node: str) -> Rejection:
        detail = f"claim {claim.key} is being provisioned for {node}"
        return Rejection(~cluster.nodes.named((node,)), NO_VOLUME, lambda row: detail)

    selected = ((supply.claim, selected_node(supply.claim, cluster)) for supply in supplies)
    return [rejection(claim, node) for claim, node in selected if node is not None]


def _unsupplied(supply: Supply) -> Iterator[Rejection]:
    claim = supply.claim
    wanted = f"{format_amount(STORAGE, claim.size)} of class {claim.class_name} for claim {claim.key}"
    yield Rejection(
        supply.unavailable,
        NO_VOLUME,
        lambda row: f"no volume is free or can be provisioned there with {wanted}",
    )
    yield Rejection(supply.no_capacity, "node(s) did not have enough free storage", lambda row: f"no pool has {wanted}")
