"""The nodes from which a volume can be reached."""

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import meeting_all
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.node import OLD_REGION, OLD_ZONE, REGION, ZONE
from scheduler_core.objects.selectors import Requirement
from scheduler_core.objects.storage import PersistentVolume
from scheduler_core.plugins.volumes.attachments import Attachments

Terms = list[tuple[Requirement, ...]]

# The node labels by which the CSI drivers that took over from in-tree plugins know their zones.
DRIVER_ZONE_KEYS = {
    "kubernetes.io/aws-ebs": "topology.ebs.csi.aws.com/zone",
    "kubernetes.io/cinder": "topology.cinder.csi.openstack.org/zone",
    "kubernetes.io/gce-pd": "topology.gke.io/zone",
}


def reachable_from(cluster: Cluster, volume: PersistentVolume) -> Mask:
    required = volume.required_nodes
    # kube-scheduler shows a volume only the node's labels, so a term's matchFields hold everywhere.
    given = required.node_selector_terms if required else ()
    terms = [term.match_expressions for term in given if term.match_expressions or term.match_fields]
    terms = terms if required else [()]
    mask = _meeting_any(cluster.nodes, terms)
    in_tree = volume.spec.in_tree_attachment
    if in_tree and (zone_key := DRIVER_ZONE_KEYS.get(in_tree.in_tree_plugin)):
        migrated = cluster.index(Attachments).current().migrated.column(in_tree.in_tree_plugin) > 0
        mask[migrated] = _meeting_any(cluster.nodes, _as_the_driver_sees(terms, volume, zone_key))[migrated]
    return mask


def zones_in_label(volume: PersistentVolume, key: str) -> list[str]:
    """A regional disk lists its zones in one value. There are none if the label is absent or malformed."""
    zones = [zone.strip() for zone in volume.labels.get(key, "").split("__")]
    return zones if all(zones) else []


def _meeting_any(nodes: NodeTable, terms: Terms) -> Mask:
    mask = nodes.none()
    for requirements in terms:
        mask |= meeting_all(nodes, requirements)
    return mask


def _as_the_driver_sees(terms: Terms, volume: PersistentVolume, zone_key: str) -> Terms:
    keys = {requirement.key for term in terms for requirement in term}
    in_affinity = next((key for key in (ZONE, OLD_ZONE) if key in keys), None)
    in_use = in_affinity or next((key for key in (ZONE, OLD_ZONE) if key in volume.labels), ZONE)
    renamed = {in_use: zone_key} | ({OLD_REGION: REGION} if in_use == OLD_ZONE else {})
    zones = [] if in_affinity else zones_in_label(volume, in_use)
    from_label = (Requirement(zone_key, "In", tuple(zones)),) if zones else ()
    return [
        (*(Requirement(renamed.get(r.key, r.key), r.operator, r.values) for r in term), *from_label) for term in terms
    ]
