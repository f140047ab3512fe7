"""Which pods the rules cannot tell apart, so that replicas share one answer."""

from collections.abc import Hashable

import msgspec

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod


def pod_signature(pod: Pod, cluster: Cluster) -> Hashable:
    owner = pod.controller
    return (
        pod.shape,
        pod.namespace,
        frozenset(pod.labels.items()),
        pod.metadata.annotations,
        tuple(pod.claims),
        _device_claims(pod, cluster) if pod.spec.resource_claims else (),
        owner and (owner.kind, owner.name),
        pod.uid in cluster.nominated and pod.uid,
    )


def _device_claims(pod: Pod, cluster: Cluster) -> Hashable:
    """Replicas have claims of their own, which are alike until they are allocated."""
    claims = ((use, cluster.store[ResourceClaim].get(use.key)) for use in pod.device_claims)
    return tuple(
        msgspec.json.encode(claim.spec) if claim and not (claim.status.allocation or claim.deleting) else use
        for use, claim in claims
    )
