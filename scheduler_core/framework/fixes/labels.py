"""What a pod asks of a node's labels, and the edits that give a node such labels."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache

from scheduler_core.cluster.managed import is_managed_label, is_role_label
from scheduler_core.framework.fixes import node_edits
from scheduler_core.framework.fixes.edits import Edits
from scheduler_core.objects.node import HOSTNAME, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import NodeSelector, Requirement, Selector

TYPO_SIMILARITY = 0.65


@lru_cache(maxsize=1 << 14)
def similarity(one: str, other: str) -> float:
    return SequenceMatcher(None, one.lower(), other.lower()).ratio()


def requirements_of(pod: Pod) -> list[Requirement]:
    """The requirements of its nodeSelector and of every term of its required node affinity."""
    required = pod.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return [*Selector.of(pod.spec.node_selector).requirements, *(r for term in terms for r in term.match_expressions)]


def alternatives(selector: NodeSelector) -> list[tuple[Requirement, ...]]:
    return [term.match_expressions for term in selector.node_selector_terms if term.match_expressions]


def labellings(node: Node, choices: Iterable[Iterable[Requirement]], is_new: bool) -> Iterator[Edits]:
    """For each set of requirements that labels could meet, the edits that set those labels on the node."""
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


def is_for_the_control_plane(pod: Pod) -> bool:
    """Whether it selects or tolerates that role, under any of the names that the role has had."""
    selected = (one.key for one in requirements_of(pod) if one.operator in ("In", "Exists"))
    return any(map(is_role_label, (*selected, *(toleration.key for toleration in pod.spec.tolerations))))
