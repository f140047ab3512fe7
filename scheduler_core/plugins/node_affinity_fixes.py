"""Edits that make a pod's selectors match a node: changes to the selectors, or to the node's labels."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.cluster.managed import is_role_label
from scheduler_core.cluster.matching import matching_any_term, meeting
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.framework.fixes.edits import FULL_WEIGHT, Choice, Cost, Edits, PodEdit, RefusingNode
from scheduler_core.framework.fixes.labels import TYPO_SIMILARITY, alternatives, labellings, similarity
from scheduler_core.framework.fixes.platforms import ARCH_LABELS, OS_LABELS, SYSTEM_LABELS
from scheduler_core.objects.affinity import NodeAffinitySpec, PreferredNodeTerm
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector

_ANY_ARCHITECTURE = " Its images must support the architecture of each node that it then fits."


def selector_remedies(refusing: RefusingNode) -> Iterator[Choice]:
    """The alternatives for each entry of the nodeSelector that the node fails, and then for the node affinity."""
    pod, node, nodes, is_new = refusing.pod, refusing.node, refusing.cluster.nodes, refusing.is_new

    def labels_for(choices: list[tuple[Requirement, ...]]) -> list[Edits]:
        """A value that looks misspelt may name a pool with no node, so a new node may get it, but no existing one."""
        meant = (choice for choice in choices if is_new or not any(_looks_misspelt(one, nodes) for one in choice))
        return list(labellings(node, meant, is_new))

    for entry in Selector.of(pod.spec.node_selector).requirements:
        if not entry.accepts(node.labels.get(entry.key)):
            edit = _correct(entry, node, nodes) or _drop(entry)
            yield labels_for([(entry,)]) + ([(edit,)] if edit else [])
    required = pod.spec.affinity.node_affinity.required
    if required is None or matching_any_term(nodes, required)[refusing.row]:
        return
    plans = labels_for(alternatives(required))
    if not pod.is_node_agent or not any(term.match_fields for term in required.node_selector_terms):
        if softened := _soften(required):
            plans.append((softened,))
        for term in alternatives(required):
            edits = [_correct(one, node, nodes) for one in term if not one.accepts(node.labels.get(one.key))]
            if edits and all(edits):
                plans.append(tuple(filter(None, edits)))
    yield plans


def _looks_misspelt(wanted: Requirement, nodes: NodeTable) -> bool:
    label = nodes.label(wanted.key)
    if wanted.operator != "In" or label.among(wanted.values).any():
        return False
    return bool(
        label.where(lambda value: any(similarity(one, value) >= TYPO_SIMILARITY for one in wanted.values)).any()
    )


def _correct(wrong: Requirement, node: Node, nodes: NodeTable) -> PodEdit | None:
    """Changes the value to the node's. If no node has the key, changes the key to a similar one of the node's."""
    if is_role_label(wrong.key) and wrong.operator in ("In", "Exists"):
        return _rename_role(wrong, node, nodes)
    if wrong.operator != "In" or not wrong.values:
        return None
    if (value := node.labels.get(wrong.key)) is not None:
        typo = max(wrong.values, key=lambda wanted: similarity(wanted, value))
        is_typo = similarity(typo, value) >= TYPO_SIMILARITY and not nodes.label(wrong.key).among([typo]).any()
        right = replace(wrong, values=tuple(value if one == typo else one for one in wrong.values))
    else:
        keys = [key for key, held in node.labels.items() if held in wrong.values]
        key = max(keys, key=lambda key: similarity(key, wrong.key), default="")
        if similarity(key, wrong.key) < TYPO_SIMILARITY or nodes.label(wrong.key).given.any():
            return None
        is_typo, right = True, replace(wrong, key=key)
    if wrong.key in SYSTEM_LABELS and not (is_typo and wrong.key in OS_LABELS):
        return None
    is_arch = wrong.key in ARCH_LABELS  # amd64 and arm64 are spelt alike, but neither is a typo.
    return PodEdit(
        slot=("selector", wrong.key),
        cost=Cost.OTHER_ARCHITECTURE if is_arch else Cost.TYPO if is_typo else Cost.OTHER_VALUE,
        summary=f"change the selector {wrong} to {right}",
        gives_up=f"The pod's images must support {value}." if is_arch else f"The pod no longer asks for {wrong}.",
        apply=lambda spec: _substituted(spec, wrong, right),
    )


def _rename_role(wrong: Requirement, node: Node, nodes: NodeTable) -> PodEdit | None:
    """Kubernetes renamed `master` to `control-plane`, and distributions differ on whether the label's value is true."""
    key = min((key for key in node.labels if is_role_label(key) and not key.endswith("/etcd")), default=None)
    if key is None or (meeting(nodes, wrong) & nodes.present).any():
        return None
    right = replace(wrong, key=key, values=(node.labels[key],) if wrong.values else ())
    return PodEdit(
        slot=("selector", wrong.key),
        cost=Cost.TYPO,
        summary=f"change the selector {wrong} to {right}",
        gives_up="The pod runs on the control plane, which it asks for under a name that no node has.",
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


def _drop(entry: Requirement) -> PodEdit | None:
    if entry.key in SYSTEM_LABELS:
        return None
    is_arch = entry.key in ARCH_LABELS
    return PodEdit(
        slot=("selector", entry.key),
        cost=Cost.OTHER_ARCHITECTURE if is_arch else Cost.DROP_SELECTOR,
        summary=f"remove {entry} from the nodeSelector",
        gives_up=f"The pod may run on nodes without {entry}.{_ANY_ARCHITECTURE if is_arch else ''}",
        apply=lambda spec: replace(spec, node_selector=_without(spec, entry.key)),
    )


def _soften(required: NodeSelector) -> PodEdit | None:
    """Makes the required node affinity a preference, except for what it says of the operating system."""
    terms = [term for term in required.node_selector_terms if term.match_expressions or term.match_fields]
    on_system = [tuple(one for one in term.match_expressions if one.key in SYSTEM_LABELS) for term in terms]
    kept = NodeSelector(tuple(map(NodeSelectorTerm, dict.fromkeys(on_system)))) if terms and all(on_system) else None
    if kept == required:
        return None
    preferences = tuple(PreferredNodeTerm(FULL_WEIGHT, term) for term in terms)

    def apply(spec: PodSpec) -> PodSpec:
        if (own := spec.affinity.node_affinity).required != required:
            return spec
        return _with_affinity(spec, NodeAffinitySpec(required=kept, preferred=own.preferred + preferences))

    wanted = " or ".join(str(Selector(term.match_expressions + term.match_fields)) for term in terms)
    gives_up = f"The pod may run on nodes without {wanted}." if wanted else "The pod may run on any node."
    is_arch = any(one.key in ARCH_LABELS for term in terms for one in term.match_expressions)
    return PodEdit(
        slot="node affinity",
        cost=Cost.OTHER_ARCHITECTURE if is_arch else Cost.DROP_SELECTOR,
        summary=f"make the required node affinity a preference{', except for the operating system' if kept else ''}",
        gives_up=gives_up + (_ANY_ARCHITECTURE if is_arch else ""),
        apply=apply,
    )


def _without(spec: PodSpec, key: str) -> dict[str, str]:
    return {known: value for known, value in spec.node_selector.items() if known != key}


def _with_affinity(spec: PodSpec, affinity: NodeAffinitySpec) -> PodSpec:
    return replace(spec, affinity=replace(spec.affinity, node_affinity=affinity))
