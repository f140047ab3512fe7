"""What is wrong with a pod's claims, and what mends it."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.advice.words import some
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import NAME_FIELD, matching_any_term
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.codes import Code
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.pod import ClaimUse, Pod
from scheduler_core.objects.storage import (
    NO_PROVISIONER,
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler_core.spelling import with_suggestion

MOST_CLASSES_NAMED = 8

_OUT_OF_REACH = (Code.VOLUME_OUT_OF_REACH, Code.VOLUME_ZONE, Code.NO_VOLUME, Code.NO_STORAGE)


def notes_on_claims(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    faults = [fault for use in dict.fromkeys(pod.claims) if (fault := _fault(use, pod, cluster))]
    yield from faults
    row = int(cluster.nodes.present.argmax())
    for _, rejection, nodes, _ in failed:
        if rejection.code == Code.CLAIM_IN_USE:
            yield f"Only one pod at a time may use the claim, and {rejection.detail(row)}. Wait for that pod to end."
        elif faults:
            continue
        elif rejection.code in _OUT_OF_REACH and np.count_nonzero(nodes) == cluster.nodes.count:
            yield f"No node can have the pod's storage: {rejection.detail(row)}. Add a node or a volume for it."
        elif rejection.code in (Code.CLAIM_UNUSABLE, Code.VOLUME_MISSING):
            yield f"The pod's storage needs repair: {rejection.reason}."


def notes_on_placed_claims(pod: Pod, cluster: Cluster) -> Iterator[str]:
    """For a pod that is Pending on a node."""
    claims = cluster.store[PersistentVolumeClaim]
    for use in dict.fromkeys(pod.claims):
        claim = claims.get(use.key)
        if claim and _waits_for_consumer(claim, cluster) and claim.selected_node is None:
            yield (
                f"The claim {claim.key} will never be bound. Its StorageClass {claim.class_name} waits for a "
                "scheduler to choose a node (WaitForFirstConsumer), and the pod's nodeName skips the scheduler. "
                f"Recreate the pod with the nodeSelector {HOSTNAME}: {pod.spec.node_name} in place of nodeName."
            )
        elif (claim is None or not claim.bound) and (fault := _fault(use, pod, cluster)):
            yield fault


def _fault(use: ClaimUse, pod: Pod, cluster: Cluster) -> str:
    claims = cluster.store[PersistentVolumeClaim]
    if (claim := claims.get(use.key)) is None:
        if use.ephemeral:
            return f"The claim {use.key} does not exist. Wait for its controller to create it."
        names = (other.name for other in claims.values() if other.namespace == pod.namespace)
        return with_suggestion(f"The claim {use.key} does not exist. Create it, or correct claimName.", use.name, names)
    if claim.deleting:
        return (
            f"The claim {claim.key} is being deleted, and goes once no pod on a node uses it. Then create it again. "
            "A StatefulSet does that itself when this pod is deleted."
        )
    if claim.spec.volume_name:
        return _fault_of_volume(claim, cluster)
    if not _waits_for_consumer(claim, cluster):
        return _why_unbound(claim, cluster) + _if_from_template(claim, pod, cluster)
    if claim.selected_node and not cluster.nodes.get(claim.selected_node):
        return (
            f"The claim {claim.key} is marked for the node {claim.selected_node}, which is gone, so no other node or "
            f"volume can help. The claim holds no data yet: remove its annotation {SELECTED_NODE}, "
            "and the scheduler chooses again."
        )
    return ""


def _waits_for_consumer(claim: PersistentVolumeClaim, cluster: Cluster) -> bool:
    storage_class = cluster.store[StorageClass].get(claim.class_name)
    return not claim.spec.volume_name and bool(storage_class and storage_class.waits_for_consumer)


def _fault_of_volume(claim: PersistentVolumeClaim, cluster: Cluster) -> str:
    name = claim.spec.volume_name
    if (volume := cluster.store[PersistentVolume].get(name)) is None:
        return (
            f"The claim {claim.key} names the volume {name}, which does not exist. Restore that PersistentVolume, "
            "or delete the claim and create it again to start with an empty one."
        )
    if not claim.bound:
        return f"The claim {claim.key} is not bound to the volume {name} that it names. The claim's events say why."
    if gone := _departed_nodes(volume, cluster):
        return (
            f"The claim {claim.key} is bound to the volume {name}, which only the node {some(gone)} can reach, and "
            "that node is gone. No other node or volume can help. Bring the node back under that name, or give up "
            "the data: delete the claim and then the pod, so that a new claim gets a new volume. (A StatefulSet "
            "creates the new claim itself.)"
        )
    return ""


def _departed_nodes(volume: PersistentVolume, cluster: Cluster) -> list[str]:
    """The nodes that the volume's affinity names, if no node matches it. Some drivers have their own key for that."""
    required = volume.required_nodes
    if required is None or (matching_any_term(cluster.nodes, required) & cluster.nodes.present).any():
        return []
    return [
        value
        for term in required.node_selector_terms
        for one in (*term.match_expressions, *term.match_fields)
        if one.operator == "In"
        and (one.key == NAME_FIELD or one.key.lower().endswith(("hostname", "node", "nodename")))
        for value in one.values
        if not cluster.nodes.get(value)
    ]


def _if_from_template(claim: PersistentVolumeClaim, pod: Pod, cluster: Cluster) -> str:
    """Deleting a StatefulSet's claim only brings the same claim back."""
    owner = pod.controller
    is_generated = owner and owner.kind == "StatefulSet" and claim.name.endswith(f"-{pod.name}")
    if not (owner and is_generated and claim.class_name) or claim.class_name in cluster.store[StorageClass]:
        return ""
    return (
        f" StatefulSet {owner.name} would create the claim with the same class again, and its volumeClaimTemplates "
        "cannot be edited: first delete the StatefulSet with --cascade=orphan, and apply it with the other class."
    )


def _why_unbound(claim: PersistentVolumeClaim, cluster: Cluster) -> str:
    classes = cluster.store[StorageClass]
    existing = f"The classes that exist: {some(sorted(classes), MOST_CLASSES_NAMED) or 'none'}."
    if storage_class := classes.get(claim.class_name):
        if storage_class.provisioner == NO_PROVISIONER:
            return (
                f"The claim {claim.key} has no volume, and its StorageClass {claim.class_name} provisions none. "
                "Create a PersistentVolume of that class."
            )
        return (
            f"The claim {claim.key} has no volume yet. Wait for its provisioner, {storage_class.provisioner}, "
            "or see the claim's events for why that fails."
        )
    if claim.class_name:
        return (
            f"The claim {claim.key} asks for the StorageClass {claim.class_name}, which does not exist, so no "
            f"provisioner will come. {existing} Create that class, or delete the claim and create it with another."
        )
    if claim.spec.storage_class_name == "":
        return (
            f'The claim {claim.key} asks for no StorageClass (storageClassName: ""), so no provisioner will come. '
            f"{existing} Create a PersistentVolume for the claim, or delete the claim and create it with a class."
        )
    if default := next((one.name for one in classes.values() if one.is_default), None):
        return f"The claim {claim.key} names no StorageClass. Wait for it to be given the default one, {default}."
    return (
        f"The claim {claim.key} names no StorageClass and there is no default one, so no provisioner will come. "
        f"{existing} Set the claim's storageClassName, or make a class the default."
    )
