"""Hands claims to the volume controller, which then binds or provisions them."""

from scheduler_core.engine.ports import Reply, Result, VolumeChoice
from scheduler_core.objects.base import Object
from scheduler_core.objects.storage import BOUND_BY_CONTROLLER, SELECTED_NODE
from scheduler_core.sources.kube.client import MERGE_PATCH, Request
from scheduler_core.sources.kube.paths import object_path
from scheduler_core.sources.kube.write_queue import RateLimitedClient


async def claim_volumes(choices: list[VolumeChoice], node: str, client: RateLimitedClient) -> Reply:
    for claim, volume in choices:
        if volume is None:
            if claim.metadata.annotations.selected_node != node:
                await client.send(_patch(claim, {SELECTED_NODE: node}))
        elif not volume.is_promised_to(claim):
            reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "uid": claim.metadata.uid}
            reference |= {"namespace": claim.namespace, "name": claim.name}
            await client.send(_patch(volume, {BOUND_BY_CONTROLLER: "yes"}, spec={"claimRef": reference}))
    return Reply(Result.DONE)


def _patch(obj: Object, annotations: dict[str, str], **rest: object) -> Request:
    """It fails if the object has changed since it was chosen, so no volume is promised twice."""
    metadata = {"resourceVersion": obj.metadata.resource_version, "annotations": annotations}
    return Request("PATCH", object_path(obj), {"metadata": metadata, **rest}, MERGE_PATCH)
