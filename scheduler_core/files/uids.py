"""Repairs the UIDs of a dump in which several objects have the same one.

That happens when a dump is scrubbed before it is shared (`uid: REDACTED`), or when someone copies a pod and renames it.
The cache keys pods, claims and nodes by UID, so it would take them all for one.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from scheduler_core.objects.base import Object
from scheduler_core.objects.events import AutoscalerEvent
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim


def make_uids_unique(objects: Sequence[Object], events: Sequence[AutoscalerEvent], beside: Sequence[Object]) -> None:
    """Changes `objects` and `events` in place. References to an object that gets a new UID follow it by its name."""
    holders: dict[str, set[tuple[type[Object], str]]] = defaultdict(set)
    for obj in (*beside, *objects):
        if obj.metadata.uid:
            holders[obj.metadata.uid].add((type(obj), obj.key))
    existing = {(type(obj), obj.key): obj.metadata.uid for obj in beside}
    new_uids = {}
    for obj in objects:
        if type(obj) in (Pod, PersistentVolumeClaim, Node) and len(holders.get(obj.metadata.uid, ())) > 1:
            kind = type(obj).__name__
            obj.metadata.uid = existing.get((type(obj), obj.key)) or f"{obj.metadata.uid}/{kind}/{obj.key}"
            new_uids[kind, obj.key] = obj.metadata.uid
    if not new_uids:
        return
    for obj in objects:
        obj.metadata.owner_references = tuple(
            replace(owner, uid=new_uids.get((owner.kind, f"{obj.namespace}/{owner.name}"), owner.uid))
            for owner in obj.metadata.owner_references
        )
        if type(obj) is PersistentVolume and (claim := obj.spec.claim_ref):
            claim.uid = new_uids.get(("PersistentVolumeClaim", f"{claim.namespace}/{claim.name}"), claim.uid)
    for event in events:
        event.pod_uid = new_uids.get(("Pod", event.pod_key), event.pod_uid)
