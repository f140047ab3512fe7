"""Which nodes a selector or a pod's tolerations admit. The masks are cached, so do not modify them."""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector
from scheduler_core.objects.taints import Taint, Toleration

NAME_FIELD = "metadata.name"


def meeting(nodes: NodeTable, requirement: Requirement) -> Mask:
    def compute() -> Mask:
        label = nodes.label(requirement.key)
        match requirement.operator:
            case "In":
                return label.among(requirement.values)
            case "NotIn":
                return ~label.among(requirement.values)
            case "Exists":
                return label.given
            case "DoesNotExist":
                return ~label.given
        return label.where(requirement.accepts)

    return nodes.memo(requirement, compute)


def meeting_all(nodes: NodeTable, requirements: Iterable[Requirement]) -> Mask:
    mask = nodes.present
    for requirement in requirements:
        mask = mask & meeting(nodes, requirement)
    return mask


def matching_term(nodes: NodeTable, term: NodeSelectorTerm) -> Mask:
    if not (term.match_expressions or term.match_fields):
        return nodes.none()
    mask = meeting_all(nodes, term.match_expressions)
    for field in term.match_fields:
        if field.operator not in ("In", "NotIn") or len(field.values) != 1:
            return nodes.none()  # kube-scheduler drops a term that it cannot parse.
        named = nodes.named(field.values if field.key == NAME_FIELD else ())
        mask = mask & (named if field.operator == "In" else ~named)
    return mask


def matching_any_term(nodes: NodeTable, selector: NodeSelector) -> Mask:
    terms = selector.node_selector_terms
    if len(terms) == 1:  # Each pod of a DaemonSet has a single term of its own, which is not worth keeping.
        return matching_term(nodes, terms[0])
    return nodes.memo(selector, lambda: reduce(or_, (matching_term(nodes, term) for term in terms), nodes.none()))


def wanted_by(nodes: NodeTable, pod: Pod) -> Mask:
    """By both its nodeSelector and its required node affinity."""
    labels, required = pod.spec.node_selector, pod.spec.affinity.node_affinity.required
    mask = nodes.present if required is None else matching_any_term(nodes, required)
    return mask & meeting_all(nodes, Selector.of(labels).requirements) if labels else mask


def untolerated(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...], *, hard: bool) -> list[Taint]:
    return [taint for taint in taints if taint.hard == hard and not taint.tolerated_by(tolerations)]


def tainted_against(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.memo(
        ("tainted", tolerations),
        lambda: nodes.taints.where(lambda taints: bool(untolerated(taints, tolerations, hard=True))),
    )
