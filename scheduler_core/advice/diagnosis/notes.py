"""Notes: what lies behind a refusal, and what to do where no edit of the pod is the remedy.

A decision keeps too little for these, so they are worked out on a copy of the cluster when someone asks.
"""

from collections.abc import Iterator

import numpy as np

from scheduler_core.advice.diagnosis.blockers import Blockers
from scheduler_core.advice.diagnosis.claims import notes_on_claims, notes_on_placed_claims
from scheduler_core.advice.diagnosis.topology import notes_on_topology
from scheduler_core.advice.diagnosis.typos import other_names, similar_label, typos_in
from scheduler_core.advice.words import counted, some
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.health import NodeState
from scheduler_core.cluster.managed import is_control_plane, is_managed_taint, is_role_label
from scheduler_core.cluster.matching import meeting, untolerated
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.labels import requirements_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import format_amount, is_extended
from scheduler_core.objects.taints import CORDON
from scheduler_core.policy.policy import Policy, stock_profile

NO_FIX = "Berth found no change to the pod or to a node that lets it fit. What the answer names has to change."
HELD_BY_LIMIT = (
    "No new node would help. Ask for less, wait for other pods under the queue's limit to end, "
    "or have an admin raise the limit or the guarantee in the policy."
)
MOST_NODES_NAMED = 3
COMPUTE_TYPE = "eks.amazonaws.com/compute-type"

_TAINTS_EXPLAINED = {
    "node.kubernetes.io/disk-pressure": "is short of disk space. Free some there, and the taint goes by itself",
    "node.kubernetes.io/memory-pressure": "is short of memory. Free some there, and the taint goes by itself",
    "node.kubernetes.io/pid-pressure": "is short of process IDs. End some processes, and the taint goes by itself",
    "node.kubernetes.io/network-unavailable": "has no pod network. Look at the network plugin's pod there",
    "CriticalAddonsOnly": "is kept for the cluster's own add-ons (CriticalAddonsOnly). Other pods need another pool",
}
_PASSING_STATES = (Code.NOT_READY, Code.OUT_OF_SYNC, Code.TAINT, Code.CORDON)


class Notes:
    """Tries changes on the cluster and undoes them. Create another once the cluster has changed."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cluster, self._blockers = cluster, Blockers(cluster, policy)

    def on(self, pod: Pod, failed: list[FailedFilter] | None) -> list[str]:
        """`failed` is None for a pod that fits."""
        cluster = self._cluster
        if failed is None:
            return list(typos_in(pod, cluster, []))
        if not cluster.nodes.count:
            return ["Berth sees no nodes. If this is a dump, add them to it. Otherwise wait for a node to join."]
        leaving = list(self._blockers.notes_on(pod, failed))
        notes = [
            *leaving,
            *([HELD_BY_LIMIT] if any(failure.rejection.code == Code.QUEUE_LIMIT for failure in failed) else []),
            *typos_in(pod, cluster, failed),
            *notes_on_claims(pod, cluster, failed),
            *_wrong_kind_of_nodes(pod, cluster, failed),
            *_unknown_to_nodes(pod, cluster, failed),
            *_scattered_devices(pod, cluster, failed),
            *(() if leaving else notes_on_topology(pod, cluster, failed)),
            *_recovering_nodes(pod, cluster, failed),
        ]
        return list(dict.fromkeys(notes))


def notes_on_placed(pod: Pod, cluster: Cluster) -> list[str]:
    """What keeps a pod Pending on its node, as far as objects other than the pod show it."""
    if pod.status.phase != "Pending" or pod.deleting:
        return []
    return [*notes_on_placed_claims(pod, cluster), *typos_in(pod, cluster, [])]


def notes_on_ignored_gang(pod: Pod, cluster: Cluster, policy: Policy) -> Iterator[str]:
    """For a pod that names a gang to a scheduler that will not heed it, as when its schedulerName was left out."""
    grouping = stock_profile("one that heeds every gang").grouping
    if grouping and not policy.gang_of(pod, cluster) and (gang := grouping.gang_of(pod, cluster)):
        yield (
            f"The pod is in the gang {gang.name}, which needs {counted(gang.minimum, 'pod')} at once. Its scheduler, "
            f"{pod.spec.scheduler_name}, ignores that unless it has a plugin for such gangs, so it may start some "
            "members and leave the others waiting. Set schedulerName to a scheduler that has gangs."
        )


def _wrong_kind_of_nodes(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    """For a cluster that has no ordinary worker."""
    nodes = cluster.nodes
    if not any(one.rejection.code == Code.TAINT and np.count_nonzero(one.nodes) == nodes.count for one in failed):
        return
    if np.count_nonzero(nodes.label(COMPUTE_TYPE).among(["fargate"]) & nodes.present) == nodes.count:
        yield (
            "Every node is a Fargate node. Nobody can add or share one: EKS makes one for each pod that a Fargate "
            f"profile selects when the pod is created. Add a profile that selects this pod in {pod.namespace} and then "
            "recreate the pod, or add a node group."
        )
    elif all(map(is_control_plane, filter(None, nodes.objects))):
        keys = {taint.key for node in filter(None, nodes.objects) for taint in node.spec.taints}
        if roles := sorted(filter(is_role_label, keys)):
            yield (
                "The cluster has no worker node: every node belongs to the control plane. Add a worker. In a cluster "
                f"that is meant to run pods on its control plane, remove the taint {some(roles)} instead."
            )


def _unknown_to_nodes(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    nodes = cluster.nodes
    for resource in filter(is_extended, (failure.rejection.lacks for failure in failed)):
        if cluster.usage.allocatable(resource).any():
            continue
        if offered := other_names(resource, nodes):
            yield f"No node offers {resource}, but {some(offered)}. If that is the same device, request that name."
        else:
            yield (
                f"No node reports {resource}. Its device plugin may not be running, "
                "or its nodes may belong to a pool that is scaled to zero."
            )
    if any(failure.rejection.code == Code.NODE_SELECTOR for failure in failed):
        for wanted in requirements_of(pod):
            absent = wanted.operator in ("In", "Exists") and not (meeting(nodes, wanted) & nodes.present).any()
            if absent and not is_role_label(wanted.key):
                meant = similar_label(wanted, nodes)
                yield (
                    f"No node has {wanted}. {f'Was {meant} meant? If not, the' if meant else 'The'} label may belong "
                    "to a pool that is scaled to zero, which an autoscaler would start."
                )


def _scattered_devices(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    for failure in failed:
        resource = failure.rejection.lacks
        if is_extended(resource) and np.count_nonzero(failure.nodes) == cluster.nodes.count:
            free, needed = np.maximum(cluster.usage.free(resource)[cluster.nodes.present], 0), pod.requests[resource]
            if free.max() < needed <= free.sum():
                yield (
                    f"The cluster has {format_amount(resource, int(free.sum()))} {resource} free, but spread over "
                    f"{np.count_nonzero(free):,} nodes. A pod must get all of its {needed:,} from one node."
                )


def _recovering_nodes(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    """Notes on nodes that refuse the pod only for a state that should pass by itself."""
    otherwise_fit, short = cluster.nodes.present, cluster.nodes.at_rows(list(cluster.states.shortages))
    for _, rejection, nodes, _ in failed:
        if rejection.code not in _PASSING_STATES:
            otherwise_fit = otherwise_fit & ~(nodes & ~short if rejection.code == Code.RESOURCE else nodes)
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
        return f"{node.name} may take the pod once it is ready ({health.why}). Look at its kubelet."
    if health.state is NodeState.OUT_OF_SYNC and any(map(is_extended, cluster.states.shortages[row].resources)):
        return f"{node.name} may take the pod once its device plugin reports again. {health.why}."
    if taints := [one for one in untolerated(node.spec.taints, pod.spec.tolerations, hard=True) if one != CORDON]:
        if explained := _TAINTS_EXPLAINED.get(taints[0].key):
            return f"{node.name} {explained}."
        return (
            f"{node.name} has the taint {taints[0].key}, which a controller sets while a node starts or leaves. "
            "Do not remove or tolerate it. If it stays, look at that controller."
        )
    return ""
