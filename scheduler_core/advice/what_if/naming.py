"""Finds what a person has named, or says what they may have meant."""

from scheduler_core.advice.scope.scope import Scope
from scheduler_core.errors import BadInput
from scheduler_core.objects.node import HOSTNAME, ZONE, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import parse_selector
from scheduler_core.objects.workloads import WORKLOAD_KINDS, WorkloadRef, has_template, workload_of
from scheduler_core.simulation.controllers.base import is_active
from scheduler_core.simulation.kubernetes import Kubernetes
from scheduler_core.simulation.world import World
from scheduler_core.spelling import with_suggestion


def find_node(world: World, name: str) -> Node:
    if (node := world.get(Node, name.removeprefix("node/"))) is None:
        raise BadInput(with_suggestion(f"There is no node {name}.", name, (node.name for node in world.all(Node))))
    return node


def find_place(world: World, place: str) -> list[Node]:
    key, value = place.split("=", 1) if "=" in place else (ZONE, place)
    nodes = [node for node in world.all(Node) if key in node.labels]
    if not (inside := [node for node in nodes if node.labels[key] == value]):
        values = {node.labels[key] for node in nodes}
        raise BadInput(with_suggestion(f"No node has the label {key}={value}.", value, values))
    return inside


def select_nodes(world: World, selector: str) -> list[Node]:
    """By a label selector as kubectl takes it, in order of name."""
    try:
        wanted = parse_selector(selector)
    except ValueError as error:
        raise BadInput(f"{error}. A selector looks like pool=web, or like 'zone in (a,b),!spot'.") from None
    nodes = world.all(Node)
    if not (selected := [node for node in nodes if wanted.matches(node.labels)]):
        if world.get(Node, selector):
            raise BadInput(f"{selector} is a node's name, not a selector. Write {HOSTNAME}={selector}.")
        labels = {f"{key}={value}" for node in nodes for key, value in node.labels.items() if key != HOSTNAME}
        raise BadInput(with_suggestion(f"No node matches {selector}.", selector, labels))
    return sorted(selected, key=lambda node: node.name)


def find_workload(kubernetes: Kubernetes, wanted: str, scope: Scope, or_pod: bool = False) -> WorkloadRef:
    """By [KIND/]NAMESPACE/NAME, or by less where that is enough. Nothing outside `scope` is found or suggested."""
    refs = {WorkloadRef.of(one) for one in kubernetes.workloads() if has_template(one) and not one.controller}
    for pod in filter(is_active, kubernetes.world.all(Pod)):
        refs.update(filter(None, (workload_of(pod), kubernetes.controllers.top_owner_of(pod))))
        if or_pod and wanted.endswith(pod.name):
            refs.add(WorkloadRef.of(pod))
    refs = {ref for ref in refs if scope.sees(ref.namespace)}
    matches = sorted(ref for ref in refs if wanted.lower() in _spellings(ref))
    if len(matches) > 1:
        raise BadInput(f"{wanted} could be {' or '.join('/'.join(ref) for ref in matches[:5])}. Say which.")
    if not matches:
        problem = f"The input has neither a workload {wanted} nor a pod of one."
        raise BadInput(with_suggestion(problem, wanted, (ref.key for ref in refs)))
    return matches[0]


def in_namespace(wanted: str, namespace: str) -> str:
    """Adds the namespace to NAME or KIND/NAME, as `kubectl -n` does."""
    *before, name = wanted.split("/")
    kinds = {kind.lower() for kind in (*WORKLOAD_KINDS, "Pod")}
    lacks_one = not before or (len(before) == 1 and before[0].lower() in kinds)
    return "/".join((*before, namespace, name)) if namespace and lacks_one else wanted


def _spellings(ref: WorkloadRef) -> tuple[str, ...]:
    kind, namespace, name = (part.lower() for part in ref)
    return name, f"{namespace}/{name}", f"{kind}/{name}", f"{kind}/{namespace}/{name}", f"{kind} {namespace}/{name}"
