"""Likely typos in a pod's spec: a missing or wrong unit, or a name that the cluster spells differently."""

from collections import defaultdict
from collections.abc import Iterator

from scheduler_core.advice.words import counted
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.fixes.labels import TYPO_SIMILARITY, requirements_of
from scheduler_core.framework.fixes.platforms import ARCH_LABELS
from scheduler_core.framework.fixes.resources import meant_by_huge, meant_by_tiny
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import CPU, format_amount, is_extended
from scheduler_core.objects.selectors import Requirement
from scheduler_core.objects.taints import Taint
from scheduler_core.spelling import NEARLY_EQUAL, closest

MASTER, CONTROL_PLANE = "node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"


def typos_in(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    lacking = {failure.rejection.lacks for failure in failed}
    for container in (*pod.spec.init_containers, *pod.spec.containers):
        resources = container.resources
        for resource, written in dict.fromkeys((*resources.requests.items(), *resources.limits.items())):
            asks = f"The container {container.name} asks for {resource}: {written}"
            if question := _too_small(resource, str(written)):
                yield f"{asks}, {question}"
            elif resource in lacking and resources.requests.get(resource) == written:
                largest = int(cluster.usage.allocatable(resource).max())
                if question := _too_large(resource, str(written), largest):
                    yield f"{asks}, {question}"
    if failed:
        yield from _renamed_role(pod, cluster.nodes)


def _too_small(resource: str, written: str) -> str:
    if not (meant := meant_by_tiny(resource, written)):
        return ""
    if written.endswith("m"):
        return f"where m means thousandths of a byte, so nothing can run in it. Was {meant} meant?"
    return f"which without a unit is {counted(int(written), 'byte')}. Was {meant} meant?"


def _too_large(resource: str, written: str, largest: int) -> str:
    if not (meant := meant_by_huge(resource, written, largest)):
        return ""
    cores = f"which is {int(meant[:-1]):,} whole cores, " if resource == CPU else ""
    return f"{cores}and the largest node has {format_amount(resource, largest)}. Was {meant} meant?"


def _renamed_role(pod: Pod, nodes: NodeTable) -> Iterator[str]:
    """Kubernetes 1.24 renamed the control plane's label, and 1.25 its taint."""
    selected = {requirement.key for requirement in requirements_of(pod) if requirement.operator in ("In", "Exists")}
    tolerated = {toleration.key for toleration in pod.spec.tolerations}
    for used, actual in ((MASTER, CONTROL_PLANE), (CONTROL_PLANE, MASTER)):
        uses = []
        if used in selected and not nodes.label(used).given.any() and nodes.label(actual).given.any():
            uses.append("node selector")
        if used in tolerated and _has_untolerated(actual, pod, nodes):
            uses.append("toleration")
        if uses:
            yield (
                f"The pod is meant for the control plane, but has {used} in its {' and its '.join(uses)}, and this "
                f"cluster's nodes have {actual}. Kubernetes renamed that role: use {actual}."
            )


def _has_untolerated(key: str, pod: Pod, nodes: NodeTable) -> bool:
    def has(taints: tuple[Taint, ...]) -> bool:
        return any(taint.key == key and not pod.tolerates(taint) for taint in taints)

    return bool(nodes.taints.where(has).any())


def similar_label(wanted: Requirement, nodes: NodeTable) -> str:
    """A label of some node that is spelt nearly like one that no node has, such as `pool=general`."""
    if wanted.operator != "In" or not wanted.values or wanted.key in ARCH_LABELS:  # arm64 is no typo for amd64.
        return ""
    labels = [node.labels for node in filter(None, nodes.objects)]
    if values := {own[wanted.key] for own in labels if wanted.key in own}:
        return next((f"{wanted.key}={value}" for value in closest(wanted.values[0], values, TYPO_SIMILARITY)), "")
    keys = {key: value for own in labels for key, value in own.items() if value in wanted.values}
    return next((f"{key}={keys[key]}" for key in closest(wanted.key, keys, TYPO_SIMILARITY)), "")


def other_names(resource: str, nodes: NodeTable) -> list[str]:
    """Such as "2 nodes offer nvidia.com/gpu.shared", for each resource of the same vendor or with a similar name."""
    offering: dict[str, list[str]] = defaultdict(list)
    for node in filter(None, nodes.objects):
        for name, amount in node.allocatable.items():
            if amount and is_extended(name):
                offering[name].append(node.name)
    vendor, _, device = resource.partition("/")
    related = (name for name in sorted(offering) if name.startswith(f"{vendor}/") or name.endswith(f"/{device}"))
    return [
        f"the node {offering[name][0]} offers {name}"
        if len(offering[name]) == 1
        else f"{len(offering[name]):,} nodes offer {name}"
        for name in dict.fromkeys((*closest(resource, offering, NEARLY_EQUAL), *related))
    ]
