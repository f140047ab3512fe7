"""The volume controller, and a provisioner for every storage class."""

from uuid import uuid4

from msgspec.structs import replace

from scheduler_core.objects.node import HOSTNAME, ZONE, Node
from scheduler_core.objects.quantity import STORAGE
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorTerm, Selector
from scheduler_core.objects.storage import (
    ClaimReference,
    CsiSource,
    PersistentVolume,
    PersistentVolumeClaim,
    Phase,
    StorageClass,
    StorageMeta,
    VolumeNodeAffinity,
    VolumeSpec,
)
from scheduler_core.sources.sandbox.world import World

PROVISION_SECONDS = 2.0
_BOUND = Phase(phase="Bound")


def bond(world: World, claim: PersistentVolumeClaim, volume: PersistentVolume) -> None:
    reference = ClaimReference(namespace=claim.namespace, name=claim.name, uid=claim.metadata.uid)
    world.put(replace(volume, spec=replace(volume.spec, claim_ref=reference), status=_BOUND))
    claim = _annotated(claim, bind_completed="yes")
    world.put(replace(claim, spec=replace(claim.spec, volume_name=volume.name), status=_BOUND))


def provision(world: World, claim: PersistentVolumeClaim, node: Node) -> None:
    def finish() -> None:
        current, storage_class = world.current(claim), world.get(StorageClass, claim.class_name)
        if current and storage_class and not current.bound:
            bond(world, current, _new_volume(current, storage_class, node))

    world.put(_annotated(claim, selected_node=node.name))
    world.later(PROVISION_SECONDS, finish)


def _annotated(claim: PersistentVolumeClaim, **annotations: str) -> PersistentVolumeClaim:
    meta = claim.metadata
    return replace(claim, metadata=replace(meta, annotations=replace(meta.annotations, **annotations)))


def _new_volume(claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node) -> PersistentVolume:
    """It can be used in the node's zone or, where there are no zones, on that node."""
    name = f"pvc-{uuid4()}"
    key = next((key for key in (ZONE, HOSTNAME) if key in node.labels), None)
    terms = (NodeSelectorTerm(Selector.of({key: node.labels[key]}).requirements),) if key else ()
    spec = VolumeSpec(
        access_modes=claim.spec.access_modes,
        capacity={STORAGE: claim.size},
        csi=CsiSource(driver=storage_class.provisioner, volume_handle=name),
        node_affinity=VolumeNodeAffinity(required=NodeSelector(terms)) if terms else None,
        storage_class_name=storage_class.name,
        volume_mode=claim.spec.volume_mode,
    )
    return PersistentVolume(metadata=StorageMeta(name=name), spec=spec)
