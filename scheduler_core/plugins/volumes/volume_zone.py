from collections.abc import Iterator

from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.framework.codes import Code
from scheduler_core.framework.results import Rejection, Topic, reject_pod
from scheduler_core.objects.node import OLD_REGION, OLD_ZONE, REGION, ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.plugins.volumes.claims import VolumeFilter, claims_of
from scheduler_core.plugins.volumes.topology import zones_in_label

# A volume's deprecated zone or region label also matches the node label that replaced it.
SUCCESSORS = {OLD_ZONE: ZONE, OLD_REGION: REGION, ZONE: ZONE, REGION: REGION}


class VolumeZone(VolumeFilter):
    """Keeps a pod in the zones and regions with which its volumes are labelled."""

    retry_on = (ChangeKind.NODE_LABELS,)
    reads = (PersistentVolume, PersistentVolumeClaim)
    topic = Topic.IN_REACH

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for name in _volume_names(pod, cluster):
            if name not in cluster.store[PersistentVolume]:
                yield reject_pod(
                    cluster,
                    f'persistentvolume "{name}" not found',
                    "a claim of the pod is bound to it",
                    code=Code.VOLUME_MISSING,
                )

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        for name in _volume_names(pod, cluster):
            if volume := cluster.store[PersistentVolume].get(name):
                for key in SUCCESSORS:
                    if places := zones_in_label(volume, key):
                        yield _elsewhere(name, key, places, cluster.nodes)


def _volume_names(pod: Pod, cluster: Cluster) -> list[str]:
    return [name for use, claim in claims_of(pod, cluster) if not use.ephemeral and (name := claim.spec.volume_name)]


def _elsewhere(volume: str, key: str, places: list[str], nodes: NodeTable) -> Rejection:
    label, successor = nodes.label(key), nodes.label(SUCCESSORS[key])
    inside = label.among(places) | (~label.given & successor.among(places))
    # A node with none of these labels is taken to be in a cluster of one zone.
    located = nodes.none()
    for each in SUCCESSORS:
        located |= nodes.label(each).given
    return Rejection(
        located & ~inside,
        "node(s) had no available volume zone",
        lambda row: (
            f"volume {volume} is in {' or '.join(places)}, and the node is in "
            + (label.at(row) or successor.at(row) or "none")
        ),
        code=Code.VOLUME_ZONE,
    )
