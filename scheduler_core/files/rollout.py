"""The pods that a dump's templates would bring, had their controllers run."""

from msgspec.structs import replace

from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.files.limits import MAX_REPLICAS
from scheduler_core.files.workloads import Replicas, Workload
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector


def applied(dump: Dump) -> list[Object]:
    """The dump's objects, and every replica of each workload that has no pods."""
    objects = list(dump.objects)
    nodes = [obj for obj in objects if type(obj) is Node]
    if sum(workload.wanted for workload in dump.templates) > MAX_REPLICAS:
        raise BadInput(f"the workloads ask for more than the limit of {MAX_REPLICAS:,} replicas")
    for workload in dump.templates:
        made = daemons(workload, nodes) if workload.kind == "DaemonSet" else workload.replicas(workload.wanted)
        objects += [*made.needs, *made.pods]
    return objects


def daemons(workload: Workload, nodes: list[Node]) -> Replicas:
    """A DaemonSet's pod for each node that it selects and tolerates, tied to that node by `matchFields`."""
    [sample] = workload.sample().pods
    names = [node.name for node in nodes if _belongs_on(sample, node)]
    made = workload.named(f"{workload.manifest.name}-{name}" for name in names)
    return Replicas([_tied_to(name, pod) for name, pod in zip(names, made.pods, strict=True)], made.needs)


def _belongs_on(pod: Pod, node: Node) -> bool:
    required = pod.spec.affinity.node_affinity.required
    return (
        all(pod.tolerates(taint) for taint in node.spec.taints if taint.hard)
        and Selector.of(pod.spec.node_selector).matches(node.labels)
        and (required is None or any(_selects(term, node) for term in required.node_selector_terms))
    )


def _selects(term: NodeSelectorTerm, node: Node) -> bool:
    return (
        term != NodeSelectorTerm()
        and Selector(term.match_expressions).matches(node.labels)
        and Selector(term.match_fields).matches({"metadata.name": node.name})
    )


def _tied_to(node_name: str, pod: Pod) -> Pod:
    only = NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node_name,)),)),))
    affinity = replace(pod.spec.affinity, node_affinity=replace(pod.spec.affinity.node_affinity, required=only))
    return Pod(metadata=pod.metadata, spec=replace(pod.spec, affinity=affinity))
