"""Sorts nodes into pools, and adds up the resources of each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from scheduler_core.advice.capacity.report import LargestPod, Pool, ResourceUse
from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.managed import is_failing
from scheduler_core.errors import BadInput
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import CPU, MEMORY, PODS, is_extended
from scheduler_core.objects.workloads import is_daemon
from scheduler_core.spelling import with_suggestion

# A node's pool is named by the first of these that it has. One cluster may use several.
POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
    "node-role.kubernetes.io/control-plane",
    "nodepool",
    "node-pool",
    "pool",
    "node.kubernetes.io/instance-type",
)


def rows_by_pool(cluster: Cluster, by: str) -> dict[tuple[str, str], Rows]:
    """By each pool's label and its value. The nodes in no pool come last."""
    nodes = {row: node for row, node in enumerate(cluster.nodes.objects) if node}
    if by and not any(by in node.labels for node in nodes.values()):
        keys = {key for node in nodes.values() for key in node.labels}
        endings = sorted(key for key in keys if key.endswith(f"/{by}"))
        raise BadInput(with_suggestion(f"No node has the label {by}.", endings[0] if endings else by, keys))
    pools = defaultdict(list)
    for row, node in nodes.items():
        pools[_pool_of(node, (by,) if by else POOL_LABELS)].append(row)
    return {pool: np.array(pools[pool]) for pool in sorted(pools, key=lambda pool: (not pool[0], pool))}


def _pool_of(node: Node, labels: Iterable[str]) -> tuple[str, str]:
    return next(((label, node.labels[label]) for label in labels if label in node.labels), ("", ""))


def schedulable_nodes(cluster: Cluster) -> Mask:
    healthy = [row for row, node in enumerate(cluster.nodes.objects) if node and not is_failing(node)]
    return cluster.nodes.at_rows(healthy) & ~cluster.nodes.cordoned


def summarise_pool(
    cluster: Cluster, label: str, name: str, rows: Rows, schedulable: Mask, devices: Mapping[str, tuple[Column, Column]]
) -> Pool:
    """`devices` has, for each DeviceClass, how many devices each node has and how many of them are free."""
    usage, pods_by_row = cluster.usage, cluster.placed.by_row
    offered = {resource for row in rows.tolist() for resource in cluster.nodes[row].status.allocatable}
    others = sorted(each for each in offered - {CPU, MEMORY, PODS} if usage.allocatable(each)[rows].any())
    amounts = {each: (usage.allocatable(each), usage.free(each)) for each in (CPU, MEMORY, PODS, *others)}
    amounts |= {each: columns for each, columns in devices.items() if columns[0][rows].any()}
    free = {resource: np.maximum(left[rows], 0) for resource, (_, left) in amounts.items()}
    takes_pods = schedulable[rows] & (free[PODS] > 0)
    pods = [pod for row in rows.tolist() for pod in pods_by_row[row].values() if not is_daemon(pod)]
    requests = _requests_of(pods, cluster, free)
    resources = {
        resource: ResourceUse(
            allocatable=_total(amounts[resource][0][rows]),
            requested=_total(amounts[resource][0][rows] - amounts[resource][1][rows]),
            free=_total(left),
            stranded=_total(left[~(takes_pods & _typical_pod_fits(resource, requests, free))]),
            most_on_a_node=int(left[takes_pods].max(initial=0)),
        )
        for resource, left in free.items()
    }
    return Pool(
        label=label,
        name=name,
        nodes=len(rows),
        unschedulable=int(np.count_nonzero(~schedulable[rows])),
        resources=resources,
        largest_pod=_largest_pod(cluster, rows, free, takes_pods),
    )


def _total(amounts: Column) -> int:
    return sum(amounts.tolist())  # Some nodes declare "infinite" amounts, whose sum would overflow in NumPy.


def _requests_of(pods: list[Pod], cluster: Cluster, resources: Iterable[str]) -> dict[str, Column]:
    """For each resource, what each pod requests, or holds through its claims."""
    claims = cluster.claim_reservations
    shapes = Counter(pod.shape for pod in pods if pod.uid not in claims.by_pod)
    claiming = [pod.requests | claims.devices_of(pod.uid) for pod in pods if pod.uid in claims.by_pod]
    kinds = [*(shape.requests for shape in shapes), *claiming]
    counts = np.array([*shapes.values(), *[1] * len(claiming)], np.int64)
    return {
        resource: np.repeat(np.array([each.get(resource, 0) for each in kinds], np.int64), counts)
        for resource in resources
    }


def _typical_pod_fits(resource: str, requests: dict[str, Column], free: dict[str, Column]) -> Mask:
    """The typical pod has the median requests of the pool's pods that use `resource`, or else of all its pods."""
    users = requests[resource] > 0 if requests[resource].any() else requests[PODS] > 0
    fits = (free[CPU] > 0) & (free[MEMORY] > 0)
    if count := np.count_nonzero(users):
        for other, amounts in requests.items():
            fits &= free[other] >= np.sort(amounts[users])[(count - 1) // 2]
    return fits


def _largest_pod(cluster: Cluster, rows: Rows, free: dict[str, Column], takes_pods: Mask) -> LargestPod | None:
    """All that is free on the node with the most devices, and then with the largest product of cpu and memory."""
    if not (takes_pods := takes_pods & (free[CPU] > 0) & (free[MEMORY] > 0)).any():
        return None
    devices = list(filter(is_extended, free))
    best = np.lexsort((free[CPU].astype(float) * free[MEMORY], *(free[name] for name in devices), takes_pods))[-1]
    requests = {name: int(free[name][best]) for name in (CPU, MEMORY, *devices) if free[name][best]}
    return LargestPod(cluster.nodes.names[rows[best]], requests)
