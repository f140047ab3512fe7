from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Annotated

import msgspec
from msgspec.structs import replace

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.changes import ChangeKind, ObjectChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.arguments import Count, Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.fixes.labels import alternatives, labellings
from scheduler_core.framework.hooks import PreBind, Reserve, Score
from scheduler_core.framework.results import PreBindStatus, Rejection, Scores, Topic, reject_pod
from scheduler_core.objects.pod import ClaimUse, Pod
from scheduler_core.objects.quantity import STORAGE, format_amount
from scheduler_core.objects.selectors import Requirement
from scheduler_core.objects.storage import (
    ClaimReference,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    StorageMeta,
)
from scheduler_core.plugins.node_affinity import describe_mismatch
from scheduler_core.plugins.resource_scoring import ShapePoint, check_shape, scores_by_percent
from scheduler_core.plugins.volumes.attachments import Attachments
from scheduler_core.plugins.volumes.capacity_score import capacity_scores
from scheduler_core.plugins.volumes.claims import VolumeFilter, claims_of, missing_claim, waits_for_consumer
from scheduler_core.plugins.volumes.matching import Supply, VolumesByClaim, find_supplies
from scheduler_core.plugins.volumes.topology import reachable_from

NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
EMPTIEST_FIRST = (ShapePoint(utilization=0, score=10), ShapePoint(utilization=100, score=0))


class VolumeBinding(VolumeFilter, Score, Reserve, PreBind):
    """Keeps a pod on nodes that can reach its volumes, or where volumes can be found or made for its claims."""

    retry_on = (ChangeKind.NODE_LABELS,)
    reads = (PersistentVolumeClaim, PersistentVolume, StorageClass, CSINode, CSIDriver, CSIStorageCapacity)
    indexes = (VolumesByClaim, Attachments)
    subject, failure = "volumes", "Volume binding failed"
    topic = Topic.IN_REACH
    counts_every_reason = True

    class Args(Settings):
        bind_timeout_seconds: Annotated[
            Count, msgspec.Meta(description="How long a pod keeps its node while it waits for its volumes.")
        ] = 600
        shape: Annotated[
            tuple[ShapePoint, ...],
            msgspec.Meta(
                description="Scores from 0 to 10 at rising percentages of a node's storage that new volumes would use. "
                "Without it, the emptiest storage scores best from Kubernetes 1.37, and nothing is scored before."
            ),
        ] = ()

        def __post_init__(self) -> None:
            check_shape(self.shape)

    args: Args

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for use in pod.claims:
            yield from missing_claim(use, cluster)
            claim = cluster.store[PersistentVolumeClaim].get(use.key)
            if claim and (fault := _fault(pod, use, claim)):
                yield reject_pod(
                    cluster, fault, retry_on=(ObjectChange(PersistentVolumeClaim, use.key),), code=Code.CLAIM_UNUSABLE
                )
        for _, claim in claims_of(pod, cluster):
            if not claim.bound and not waits_for_consumer(claim, cluster):
                detail = f"claim {claim.key} {_why_unbound(claim, cluster)}"
                triggers = ObjectChange(PersistentVolumeClaim, claim.key), StorageClass
                yield reject_pod(
                    cluster, "pod has unbound immediate PersistentVolumeClaims", detail, triggers, Code.CLAIM_UNBOUND
                )

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        if not (claims := [claim for _, claim in claims_of(pod, cluster)]):
            return
        supplies = _supplies(pod, cluster)
        yield from _first_for_each_node(_out_of_reach(claim, cluster) for claim in claims if claim.bound)
        yield from _first_for_each_node(chain(_selected_elsewhere(supplies, cluster), *map(_unsupplied, supplies)))

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        """A volume cannot move, but a new node can be put where the volume is or may be made."""
        cluster = refusing.cluster
        for _, claim in claims_of(refusing.pod, cluster) if refusing.is_new else ():
            volume = cluster.store[PersistentVolume].get(claim.spec.volume_name)
            if volume and not reachable_from(cluster, volume)[refusing.row]:
                required = volume.spec.node_affinity and volume.spec.node_affinity.required
                yield list(labellings(refusing.node, alternatives(required) if required else [], is_new=True))
            elif waits_for_consumer(claim, cluster):
                terms = cluster.store[StorageClass][claim.class_name].allowed_topologies
                places = [[Requirement(one.key, "In", one.values) for one in t.match_label_expressions] for t in terms]
                if plans := list(labellings(refusing.node, places, is_new=True)):
                    yield plans

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        # An earlier kube-scheduler accepts a shape only where its feature gate for this score is on.
        if not (self.args.shape or cluster.release.scores_storage_capacity):
            return None
        supplies = _supplies(pod, cluster) if pod.spec.volumes else []
        scores = capacity_scores(supplies, self._curve, cluster, rows) if supplies else 0
        return Scores(scores, scores)

    @cached_property
    def _curve(self) -> Column:
        return scores_by_percent(self.args.shape or EMPTIEST_FIRST)

    def reserve(self, pod: Pod, row: int, cluster: Cluster) -> None:
        """Promises a volume to each claim that waits for the pod, or marks the claim for the node's provisioner."""
        node = cluster.nodes.names[row]
        for supply in _supplies(pod, cluster):
            claim, volume = supply.claim, supply.volume_on(row)
            if volume is None and claim.selected_node != node:
                cluster.assume(pod, replace(claim, metadata=annotated(claim.metadata, selected_node=node)))
            elif volume is not None and not volume.is_promised_to(claim):
                cluster.assume(pod, promised(volume, claim))

    @property
    def timeout(self) -> float:
        return self.args.bind_timeout_seconds

    def pre_bind(self, pod: Pod, node: str, cluster: Cluster) -> PreBindStatus:
        """Waits until the volume controller has bound every claim."""
        unbound = []
        for use in dict.fromkeys(pod.claims):
            if (claim := cluster.store[PersistentVolumeClaim].get(use.key)) is None:
                return PreBindStatus(error=f"claim {use.name} was deleted")
            volume = cluster.store[PersistentVolume].get(claim.spec.volume_name) if claim.bound else None
            if volume is None:
                unbound.append(claim.name)
            if problem := _binding_problem(claim, volume, node, cluster):
                return PreBindStatus(error=problem)
        return PreBindStatus(waiting_for=", ".join(unbound))


def annotated(meta: StorageMeta, **annotations: str) -> StorageMeta:
    return replace(meta, annotations=replace(meta.annotations, **annotations))


def promised(volume: PersistentVolume, claim: PersistentVolumeClaim) -> PersistentVolume:
    reference = ClaimReference(
        api_version="v1",
        kind="PersistentVolumeClaim",
        namespace=claim.namespace,
        name=claim.name,
        uid=claim.metadata.uid,
    )
    meta = annotated(volume.metadata, bound_by_controller="yes")
    return replace(volume, metadata=meta, spec=replace(volume.spec, claim_ref=reference))


def _binding_problem(claim: PersistentVolumeClaim, volume: PersistentVolume | None, node: str, cluster: Cluster) -> str:
    if volume is not None:
        reachable = reachable_from(cluster, volume)[cluster.nodes.row_of[node]]
        return "" if reachable else f"volume {volume.name} cannot be reached from {node}"
    if claim.spec.volume_name or claim.selected_node == node or cluster.index(VolumesByClaim).promised_to(claim):
        return ""
    # A provisioner that gives up takes the node's name off the claim.
    return f"provisioning failed for claim {claim.name}, or its volume was taken"


def _fault(pod: Pod, use: ClaimUse, claim: PersistentVolumeClaim) -> str:
    if claim.status.phase == "Lost":
        return f'persistentvolumeclaim "{claim.name}" bound to non-existent persistentvolume "{claim.spec.volume_name}"'
    if claim.deleting:
        return f'persistentvolumeclaim "{claim.name}" is being deleted'
    if use.ephemeral and (claim.controller is None or claim.controller.uid != pod.metadata.uid):
        return f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"
    return ""


def _why_unbound(claim: PersistentVolumeClaim, cluster: Cluster) -> str:
    if claim.spec.volume_name:
        return f"names the volume {claim.spec.volume_name}, and is not bound to it yet"
    if not claim.class_name:
        return "has no volume and no StorageClass"
    if claim.class_name not in cluster.store[StorageClass]:
        return f"has no volume, and there is no StorageClass {claim.class_name}"
    return f"has no volume yet from the StorageClass {claim.class_name}"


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
        return Rejection(
            nodes.present,
            reason,
            lambda row: f"claim {claim.key} is bound to {name}, which is missing",
            code=Code.VOLUME_MISSING,
        )

    def detail(row: int) -> str:
        mismatch = describe_mismatch(nodes[row], volume.required_nodes)
        return f"volume {name} {mismatch or 'is in a zone other than the one that its CSI driver gives the node'}"

    return Rejection(
        ~reachable_from(cluster, volume),
        "node(s) didn't match PersistentVolume's node affinity",
        detail,
        code=Code.VOLUME_OUT_OF_REACH,
    )


def _selected_elsewhere(supplies: list[Supply], cluster: Cluster) -> list[Rejection]:
    def rejection(claim: PersistentVolumeClaim, node: str) -> Rejection:
        detail = f"claim {claim.key} is being provisioned for {node}"
        return Rejection(~cluster.nodes.named((node,)), NO_VOLUME, lambda row: detail, code=Code.NO_VOLUME)

    selected = ((supply.claim, supply.claim.selected_node) for supply in supplies)
    return [rejection(claim, node) for claim, node in selected if node is not None]


def _unsupplied(supply: Supply) -> Iterator[Rejection]:
    claim = supply.claim
    wanted = f"{format_amount(STORAGE, claim.size)} of class {claim.class_name} for claim {claim.key}"
    yield Rejection(
        supply.unavailable,
        NO_VOLUME,
        lambda row: f"no volume is free or can be provisioned there with {wanted}",
        code=Code.NO_VOLUME,
    )
    yield Rejection(
        supply.no_capacity,
        "node(s) did not have enough free storage",
        lambda row: f"no pool has {wanted}",
        code=Code.NO_STORAGE,
    )
