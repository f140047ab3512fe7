"""Ways to bring a pod's node selector and a node's labels together, from either side."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache

from msgspec.structs import replace

from scheduler_core.advice.fixes import node_edits
from scheduler_core.advice.fixes.edits import Cost, Edits, PodEdit
from scheduler_core.advice.fixes.pod_edits import FULL_WEIGHT
from scheduler_core.advice.managed import is_managed_label, is_role_label
from scheduler_core.cluster.matching import matching_any_term
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.affinity import NodeAffinity, PreferredNodeTerm
from scheduler_core.objects.node import HOSTNAME, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.selectors import NodeSelector, Requirement, Selector

TYPO_LIKENESS = 0.65


@lru_cache(maxsize=1 << 14)
def similarity(one: str, other: str) -> float:
    return SequenceMatcher(None, one.lower(), other.lower()).ratio()


def requirements_of(pod: Pod) -> list[Requirement]:
    """Of its nodeSelector, and of every term of its required node affinity."""
    required = pod.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return [*Selector.of(pod.spec.node_selector).requirements, *(r for term in terms for r in term.match_expressions)]


def alternatives(selector: NodeSelector) -> list[tuple[Requirement, ...]]:
    return [term.match_expressions for term in selector.node_selector_terms if term.match_expressions]


def labellings(node: Node, choices: Iterable[Iterable[Requirement]], is_new: bool) -> Iterator[Edits]:
    """For each choice that labels could meet, the labels."""
    for requirements in choices:
        wanted = [one for one in requirements if not one.accepts(node.labels.get(one.key))]
        fixed = (lambda key: key == HOSTNAME or is_role_label(key)) if is_new else is_managed_label
        if wanted and not any(fixed(one.key) or one.problem() for one in wanted):
            yield tuple(node_edits.label(node, one.key, _value_for(one)) for one in wanted)


def _value_for(requirement: Requirement) -> str | None:
    match requirement.operator:
        case "In":
            return requirement.values[0]
        case "Exists":
            return "true"
        case "Gt" | "Lt":
            return str(int(requirement.values[0]) + (1 if requirement.operator == "Gt" else -1))
    return None


def selector_remedies(pod: Pod, nodes: NodeTable, row: int, is_new: bool) -> Iterator[list[Edits]]:
    """The alternatives for each entry of the nodeSelector that the node fails, and then for the node affinity."""
    node = nodes[row]

    def labels_for(choices: list[tuple[Requirement, ...]]) -> list[Edits]:
        """What looks like a slip may be a pool that has no node now, but is not to be spread to the nodes there are."""
        meant = (choice for choice in choices if is_new or not any(_looks_misspelt(one, nodes) for one in choice))
        return list(labellings(node, meant, is_new))

    for entry in Selector.of(pod.spec.node_selector).requirements:
        if not entry.accepts(node.labels.get(entry.key)):
            correction = _correct(entry, node, nodes)
            yield [*labels_for([(entry,)]), (correction or _drop(entry),)]
    required = pod.spec.affinity.node_affinity.required
    if required is None or matching_any_term(nodes, required)[row]:
        return
    plans = labels_for(alternatives(required))
    if not pod.is_node_agent or not any(term.match_fields for term in required.node_selector_terms):
        plans.append((_soften(required),))
        for term in alternatives(required):
            edits = [_correct(one, node, nodes) for one in term if not one.accepts(node.labels.get(one.key))]
            if edits and all(edits):
                plans.append(tuple(filter(None, edits)))
    yield plans


def _looks_misspelt(wanted: Requirement, nodes: NodeTable) -> bool:
    label = nodes.label(wanted.key)
    if wanted.operator != "In" or label.among(wanted.values).any():
        return False
    return bool(label.where(lambda value: any(similarity(one, value) >= TYPO_LIKENESS for one in wanted.values)).any())


def _correct(wrong: Requirement, node: Node, nodes: NodeTable) -> PodEdit | None:
    """To the node's value or, where no node has the key at all, to a key of the node's that it may be a slip for."""
    if wrong.operator != "In" or not wrong.values:
        return None
    if (value := node.labels.get(wrong.key)) is not None:
        slip = max(wrong.values, key=lambda wanted: similarity(wanted, value))
        is_typo = similarity(slip, value) >= TYPO_LIKENESS and not nodes.label(wrong.key).among([slip]).any()
        right = replace(wrong, values=tuple(value if one == slip else one for one in wrong.values))
    else:
        keys = [key for key, held in node.labels.items() if held in wrong.values]
        key = max(keys, key=lambda key: similarity(key, wrong.key), default="")
        if similarity(key, wrong.key) < TYPO_LIKENESS or nodes.label(wrong.key).given.any():
            return None
        is_typo, right = True, replace(wrong, key=key)
    return PodEdit(
        slot=("selector", wrong.key),
        cost=Cost.TYPO if is_typo else Cost.OTHER_VALUE,
        summary=f"change the selector {wrong} to {right}",
        gives_up=f"The pod no longer asks for {wrong}.",
        apply=lambda spec: _substituted(spec, wrong, right),
    )


def _substituted(spec: PodSpec, wrong: Requirement, right: Requirement) -> PodSpec:
    if (spec.node_selector.get(wrong.key),) == wrong.values:
        spec = replace(spec, node_selector=_without(spec, wrong.key) | {right.key: right.values[0]})
    affinity = spec.affinity.node_affinity
    if affinity.required is None:
        return spec
    terms = tuple(
        replace(term, match_expressions=tuple(right if one == wrong else one for one in term.match_expressions))
        for term in affinity.required.node_selector_terms
    )
    return _with_affinity(spec, replace(affinity, required=NodeSelector(terms)))


def _drop(entry: Requirement) -> PodEdit:
    return PodEdit(
        slot=("selector", entry.key),
        cost=Cost.DROP_SELECTOR,
        summary=f"remove {entry} from the nodeSelector",
        gives_up=f"The pod may run on nodes without {entry}.",
        apply=lambda spec: replace(spec, node_selector=_without(spec, entry.key)),
    )


def _soften(required: NodeSelector) -> PodEdit:
    terms = [term for term in required.node_selector_terms if term.match_expressions or term.match_fields]
    wishes = tuple(PreferredNodeTerm(FULL_WEIGHT, term) for term in terms)
    wanted = " or ".join(str(Selector(term.match_expressions + term.match_fields)) for term in terms)
    return PodEdit(
        slot="node affinity",
        cost=Cost.DROP_SELECTOR,
        summary="make the required node affinity a preference",
        gives_up=f"The pod may run on nodes without {wanted}." if wanted else "The pod may run on any node.",
        apply=lambda spec: _with_affinity(spec, NodeAffinity(preferred=spec.affinity.node_affinity.preferred + wishes)),
    )


def _without(spec: PodSpec, key: str) -> dict[str, str]:
    return {known: value for known, value in spec.node_selector.items() if known != key}


def _with_affinity(spec: PodSpec, affinity: NodeAffinity) -> PodSpec:
    return replace(spec, affinity=replace(spec.affinity, node_affinity=affinity))
