"""Likely slips in a pod's spec: a missing or wrong unit, or a name that the cluster spells differently."""

from collections import defaultdict
from collections.abc import Iterator

from scheduler_core.advice.fixes.selectors import requirements_of
from scheduler_core.advice.words import counted
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import CPU, MEMORY, format_amount, is_bytes, is_extended, parse_quantity
from scheduler_core.objects.taints import Taint
from scheduler_core.spelling import NEARLY_EQUAL, closest

MASTER, CONTROL_PLANE = "node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"
LEAST_MEMORY = 1 << 20  # No container starts in less.
# A request is taken for a slip of the unit if it is at least this number, and this many times the largest node.
LEAST_MISTAKEN, TIMES_LARGEST = 50, 3


def slips_in(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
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
    amount = parse_quantity(resource, written)
    if not (is_bytes(resource) and 0 < amount < LEAST_MEMORY):
        return ""
    if written.endswith("m"):
        return f"where m means thousandths of a byte, so nothing can run in it. Was {written[:-1]}Mi meant?"
    if resource == MEMORY and written.isdecimal():
        return f"which without a unit is {counted(amount, 'byte')}. Was {written}Mi meant?"
    return ""


def _too_large(resource: str, written: str, largest: int) -> str:
    amount, unit = parse_quantity(resource, written), {CPU: 1000, MEMORY: 1 << 30}.get(resource)
    if unit is None or amount < max(LEAST_MISTAKEN * unit, TIMES_LARGEST * largest) or amount // 1000 > largest:
        return ""
    limit = f"the largest node has {format_amount(resource, largest)}"
    if resource == CPU:
        return f"which is {amount // unit:,} whole cores, and {limit}. Was {amount // unit}m meant?"
    return f"and {limit}. Was {written.replace('G', 'M')} meant?" if "G" in written else ""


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
