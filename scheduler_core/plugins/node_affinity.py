from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Rows
from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import NAME_FIELD, matching_any_term, matching_term, meeting, wanted_by
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.slices import COLUMN_WORK, SLICE, Sliced
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.fixes.labels import alternatives, labellings
from scheduler_core.framework.hooks import Filter, Score
from scheduler_core.framework.results import Rejection, Scores, Topic, reject_pod, share_of_best
from scheduler_core.objects.affinity import NodeAffinitySpec
from scheduler_core.objects.base import Labels
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import NodeSelector, Requirement, Selector
from scheduler_core.objects.shape import Shape
from scheduler_core.plugins.node_affinity_fixes import selector_remedies

FEW_LABELS = 8  # The first use of a label reads it from every node.
MOST_VALUES_NAMED = 6
NO_AFFINITY = NodeAffinitySpec()


class NodeAffinity(Filter, Score):
    """Holds a pod to its nodeSelector and required node affinity, and scores its preferred node affinity."""

    retry_on = (ChangeKind.NODE_LABELS,)
    topic = Topic.SELECTED

    class Args(Settings):
        added_affinity: Annotated[
            NodeAffinitySpec, msgspec.Meta(description="A node affinity that every pod of the profile gets too.")
        ] = NodeAffinitySpec()

        def __post_init__(self) -> None:
            for term in self.added_affinity.terms:
                for requirement in term.match_expressions + term.match_fields:
                    if problem := requirement.problem():
                        raise ValueError(f"addedAffinity: {problem}")

    args: Args

    def concerns(self, shape: Shape) -> bool:
        spec, added = shape.spec, self.args.added_affinity
        return bool(spec.node_selector) or spec.affinity.node_affinity != NO_AFFINITY or added.required is not None

    def prepare(self, pod: Pod, cluster: Cluster) -> Sliced[None] | None:
        terms = pod.spec.affinity.node_affinity.terms
        keys = [*pod.spec.node_selector, *(each.key for term in terms for each in term.match_expressions)]
        return _read_labels(keys, len(terms), cluster) if len(keys) + len(terms) > FEW_LABELS else None

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        names = _named_nodes(pod.spec.affinity.node_affinity.required)
        if names:
            reason = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
            yield Rejection(
                ~cluster.nodes.named(names),
                reason,
                lambda row: "is pinned to " + ", ".join(sorted(names)),
                code=Code.PINNED,
            )
        elif names is not None:
            yield reject_pod(
                cluster,
                "pod affinity terms conflict",
                "each term's matchFields name two different nodes",
                code=Code.TERMS_CONFLICT,
            )

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        nodes, added = cluster.nodes, self.args.added_affinity.required
        if added is not None:
            yield Rejection(
                nodes.memo(("outside", added), lambda: ~matching_any_term(nodes, added)),
                "node(s) didn't match scheduler-enforced node affinity",
                lambda row: describe_mismatch(nodes[row], added),
                code=Code.POLICY_SELECTOR,
            )
        labels, required = pod.spec.node_selector, pod.spec.affinity.node_affinity.required
        if labels or required is not None:
            yield Rejection(
                ~wanted_by(nodes, pod),
                "node(s) didn't match Pod's node affinity/selector",
                lambda row: describe_mismatch(nodes[row], required, labels) or "no term is valid",
                code=Code.NODE_SELECTOR,
                summary=lambda: nodes.memo(
                    ("absent", *labels.items(), required), lambda: _absent_label(nodes, labels, required)
                ),
            )

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        added = self.args.added_affinity.required
        if added and not matching_any_term(refusing.cluster.nodes, added)[refusing.row]:
            yield list(labellings(refusing.node, alternatives(added), refusing.is_new))
        yield from selector_remedies(refusing)

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        nodes = cluster.nodes
        preferred = self.args.added_affinity.preferred + pod.spec.affinity.node_affinity.preferred
        if not preferred:
            return None

        def add_weights() -> Column:
            weights = np.zeros(len(nodes), np.int64)
            for soft in preferred:
                weights += soft.weight * matching_term(nodes, soft.preference)
            return weights

        raw = nodes.memo(preferred, add_weights)[rows]
        return Scores(raw, share_of_best(raw))


def _read_labels(keys: list[str], terms: int, cluster: Cluster) -> Sliced[None]:
    yield from cluster.nodes.prepare_labels(keys)
    if terms > SLICE // COLUMN_WORK:
        yield SLICE  # So that the pod's long cycle starts in a new step of the loop.


def _named_nodes(required: NodeSelector | None) -> set[str] | None:
    """The only nodes that the terms could match, or None unless every term names some."""
    if required is None or not required.node_selector_terms:
        return None
    names: set[str] = set()
    for term in required.node_selector_terms:
        lists = [set(field.values) for field in term.match_fields if field.key == NAME_FIELD and field.operator == "In"]
        if not lists:
            return None
        names |= set.intersection(*lists)
    return names


def _absent_label(nodes: NodeTable, labels: Labels, required: NodeSelector | None) -> str:
    """Names a label that the pod requires and no node has, with the values that nodes have for its key."""
    insisted = Selector.of(labels).requirements
    if required and len(required.node_selector_terms) == 1:
        insisted += required.node_selector_terms[0].match_expressions
    absent = next((one for one in insisted if not (meeting(nodes, one) & nodes.present).any()), None)
    if absent is None:
        return ""
    key = absent.key
    values = nodes.memo(
        ("values", key), lambda: sorted({one.labels[key] for one in nodes.objects if one and key in one.labels})
    )
    more = f" and {len(values) - MOST_VALUES_NAMED:,} more" if len(values) > MOST_VALUES_NAMED else ""
    there = f"nodes have {', '.join(map(repr, values[:MOST_VALUES_NAMED]))}{more}" if values else "none has that key"
    return f"no node matches {absent}; {there}"


def describe_mismatch(node: Node, required: NodeSelector | None, labels: Labels | None = None) -> str:
    """What the node lacks of `labels`, and of the term that it comes nearest to."""
    unmet = _unmet(Selector.of(labels or {}).requirements, node.labels)
    if required is not None:
        terms = (
            _unmet(term.match_expressions, node.labels) + _unmet(term.match_fields, {NAME_FIELD: node.name})
            for term in required.node_selector_terms
            if term.match_expressions or term.match_fields
        )
        nearest = min(terms, key=len, default=["an empty term matches no node"])
        unmet += nearest
    return "; ".join(unmet)


def _unmet(requirements: Iterable[Requirement], labels: Labels) -> list[str]:
    return [
        f"wants {requirement}, node has {'no such label' if value is None else value or 'an empty value'}"
        for requirement in requirements
        if not requirement.accepts(value := labels.get(requirement.key))
    ]
