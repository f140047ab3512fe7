"""Notes: advice in words, for causes that no edit removes, such as a missing claim or a node that is not ready."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.advice.fixes.selectors import requirements_of
from scheduler_core.advice.managed import is_control_plane, is_managed_taint
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.health import NodeState
from scheduler_core.cluster.matching import meeting, untolerated
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import is_extended
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.objects.taints import CORDON
from scheduler_core.plugins.node_affinity import NodeAffinity
from scheduler_core.plugins.node_health import NodeHealth
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.plugins.node_unschedulable import NodeUnschedulable
from scheduler_core.plugins.taint_toleration import TaintToleration
from scheduler_core.plugins.volumes.volume_binding import VolumeBinding
from scheduler_core.plugins.volumes.volume_restrictions import IN_USE
from scheduler_core.plugins.volumes.volume_zone import VolumeZone

NOT_EVALUATED = "Not evaluated: the pod has resourceClaims, and Berth has no dynamic resource allocation."
NO_FIX = "No change that Berth may advise lets it fit, not even a new node. Its volumes or other pods must move."
MOST_NODES_NAMED = 3


def notes_on(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> list[str]:
    if not cluster.nodes.count:
        return ["The cluster has no nodes. Wait for one to join."]
    notes = [
        *_claims(pod, cluster, failed),
        *_unknown_to_nodes(pod, cluster, failed),
        *_recovering_nodes(pod, cluster, failed),
    ]
    if node := cluster.nominated.get(pod.uid):
        notes.insert(0, f"Room is being made on {node}. Wait for the pods that were preempted there to end.")
    return list(dict.fromkeys(notes))


def _claims(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    for use in pod.claims:
        if use.key not in cluster.store[PersistentVolumeClaim]:
            remedy = "Wait for its controller to create it" if use.ephemeral else "Create it, or correct claimName"
            yield f"The claim {use.key} does not exist. {remedy}."
    row = int(cluster.nodes.present.argmax())
    for plugin, rejection, nodes, _ in failed:
        if rejection.reason == IN_USE:
            yield f"Only one pod at a time may use the claim, and {rejection.detail(row)}. Wait for that pod to end."
        elif not isinstance(plugin, VolumeBinding | VolumeZone):
            continue
        elif not rejection.whole_pod:
            if np.count_nonzero(nodes) == cluster.nodes.count:
                yield f"No node can have the pod's storage: {rejection.detail(row)}. Add a node or a volume for it."
        elif "unbound" in rejection.reason:
            yield f"The {rejection.detail(row)}. Wait for its provisioner, or see the claim's events for why it fails."
        elif not rejection.detail(row).startswith("there is no claim"):
            yield f"Its storage needs repair: {rejection.reason}."


def _unknown_to_nodes(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    nodes = cluster.nodes
    for plugin in dict.fromkeys(failure.plugin for failure in failed):
        if isinstance(plugin, NodeResourcesFit):
            for resource in filter(is_extended, pod.requests):
                if not (plugin.ignores(resource) or cluster.usage.allocatable(resource).any()):
                    yield (
                        f"No node reports {resource}. Its device plugin may not be running, "
                        "or its nodes may belong to a pool that is scaled to zero."
                    )
        elif isinstance(plugin, NodeAffinity):
            for wanted in requirements_of(pod):
                if wanted.operator in ("In", "Exists") and not (meeting(nodes, wanted) & nodes.present).any():
                    yield (
                        f"No node has {wanted}. The label may belong to a pool that is scaled to zero, "
                        "which an autoscaler would start."
                    )


def _recovering_nodes(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    """Notes on nodes that refuse the pod only for a state that should pass by itself."""
    otherwise_fit, short = cluster.nodes.present, cluster.nodes.at_rows(list(cluster.states.shortages))
    for plugin, _, nodes, _ in failed:
        if not isinstance(plugin, NodeHealth | TaintToleration | NodeUnschedulable):
            otherwise_fit = otherwise_fit & ~(nodes & ~short if isinstance(plugin, NodeResourcesFit) else nodes)
    otherwise_fit = otherwise_fit & ~cluster.nodes.taints.where(
        lambda taints: not all(map(is_managed_taint, untolerated(taints, pod.spec.tolerations, hard=True)))
    )
    named = 0
    for row in np.flatnonzero(otherwise_fit).tolist():
        if note := _what_it_waits_for(pod, cluster, row):
            yield note
            if (named := named + 1) == MOST_NODES_NAMED:
                return


def _what_it_waits_for(pod: Pod, cluster: Cluster, row: int) -> str:
    node, health = cluster.nodes[row], cluster.states.health[row]
    if is_control_plane(node):
        return ""
    if health.state in (NodeState.NOT_READY, NodeState.UNINITIALIZED):
        return f"{node.name} may take the pod once it is ready. {health.why}."
    if health.state is NodeState.OUT_OF_SYNC and any(map(is_extended, cluster.states.shortages[row].resources)):
        return f"{node.name} may take the pod once its device plugin reports again. {health.why}."
    if taints := [one for one in untolerated(node.spec.taints, pod.spec.tolerations, hard=True) if one != CORDON]:
        return f"{node.name} is held back by {taints[0].key}, which a controller manages. Leave that taint to it."
    return ""
