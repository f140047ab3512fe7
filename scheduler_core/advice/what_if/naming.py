"""Finds what a person has named, or says what they may have meant."""

from collections import defaultdict
from collections.abc import Collection

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.errors import BadInput
from scheduler_core.objects.node import ZONE, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WorkloadRef, workload_of
from scheduler_core.spelling import with_suggestion


def find_node(cluster: Cluster, name: str) -> Node:
    if (node := cluster.nodes.get(name.removeprefix("node/"))) is None:
        raise _unknown(f"There is no node {name}.", name, list(filter(None, cluster.nodes.roster)))
    return node


def find_place(cluster: Cluster, place: str) -> list[Node]:
    key, value = place.split("=", 1) if "=" in place else (ZONE, place)
    nodes = [node for node in cluster.nodes.objects if node and key in node.labels]
    if not (inside := [node for node in nodes if node.labels[key] == value]):
        raise _unknown(f"No node has the label {key}={value}.", value, {node.labels[key] for node in nodes})
    return inside


def find_workload(cluster: Cluster, wanted: str, or_pod: bool = False) -> tuple[WorkloadRef, list[Pod]]:
    """By [KIND/]NAMESPACE/NAME, or by less where that is enough. Its pods come oldest first."""
    groups: dict[WorkloadRef, list[Pod]] = defaultdict(list)
    for pod in cluster.pods.values():
        if not (pod.finished or pod.deleting):
            if ref := workload_of(pod):
                groups[ref].append(pod)
            if or_pod and wanted.endswith(pod.name):
                groups[WorkloadRef("Pod", pod.namespace, pod.name)].append(pod)
    matches = [ref for ref in groups if wanted.lower() in _spellings(ref)]
    if len(matches) > 1:
        raise BadInput(f"{wanted} could be {' or '.join('/'.join(ref) for ref in sorted(matches)[:5])}. Say which.")
    if not matches:
        known = [f"{ref.namespace}/{ref.name}" for ref in groups]
        raise _unknown(f"No workload {wanted} has a pod to copy. If it has none, apply its manifest.", wanted, known)
    return matches[0], sorted(groups[matches[0]], key=lambda pod: (pod.created, pod.name))


def _spellings(ref: WorkloadRef) -> tuple[str, ...]:
    kind, namespace, name = (part.lower() for part in ref)
    return name, f"{namespace}/{name}", f"{kind}/{name}", f"{kind}/{namespace}/{name}", f"{kind} {namespace}/{name}"


def _unknown(problem: str, given: str, known: Collection[str]) -> BadInput:
    return BadInput(with_suggestion(problem, given, known))
