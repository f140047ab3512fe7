"""The pod that a controller would make, worked out from one that it has made."""

from msgspec.structs import replace

from scheduler_core.files.workloads import identity_labels
from scheduler_core.objects.base import OwnerReference
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import ClaimSource, Volume
from scheduler_core.objects.storage import PersistentVolumeClaim, StorageAnnotations, StorageMeta
from scheduler_core.sources.sandbox.world import World


def create_copy(world: World, model: Pod, name: str) -> Pod:
    """It is pending, and has fresh claims where the model's are its own. A StatefulSet's that exist are used again."""
    own = identity_labels(name)
    labels = {key: own.get(key, value) for key, value in model.labels.items()}
    uid = f"{model.uid}/{name}"
    meta = replace(model.metadata, name=name, uid=uid, labels=labels, creation_timestamp=world.now)
    volumes = tuple(_volume(volume, model, name) for volume in model.spec.volumes)
    pod = Pod(metadata=replace(meta, deletion_timestamp=None), spec=replace(model.spec, node_name="", volumes=volumes))
    for old, new in zip(model.claims, pod.claims, strict=True):
        claim = world.get(PersistentVolumeClaim, old.key)
        if claim and (new.ephemeral or not world.get(PersistentVolumeClaim, new.key)):
            owners = (OwnerReference(kind="Pod", name=name, uid=uid, controller=True),) if new.ephemeral else ()
            world.put(_unbound(claim, new.name, owners))
    world.put(pod)
    return pod


def _volume(volume: Volume, model: Pod, name: str) -> Volume:
    source, owner, suffix = volume.persistent_volume_claim, model.controller, f"-{model.name}"
    if not (source and owner and owner.kind == "StatefulSet" and source.claim_name.endswith(suffix)):
        return volume
    return replace(
        volume, persistent_volume_claim=ClaimSource(claim_name=f"{source.claim_name[: -len(suffix)]}-{name}")
    )


def _unbound(claim: PersistentVolumeClaim, name: str, owners: tuple[OwnerReference, ...]) -> PersistentVolumeClaim:
    meta = StorageMeta(
        name=name,
        namespace=claim.namespace,
        uid=f"{claim.uid}/{name}",
        owner_references=owners,
        annotations=StorageAnnotations(storage_class=claim.metadata.annotations.storage_class),
    )
    return PersistentVolumeClaim(metadata=meta, spec=replace(claim.spec, volume_name=""))
