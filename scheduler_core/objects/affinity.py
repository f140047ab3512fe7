"""Where a pod asks to be: relative to nodes, to other pods, and to its own kind."""

from typing import Annotated, TypeVar

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.base import Model, Value
from scheduler_core.objects.choices import one_of
from scheduler_core.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Weight = Annotated[int, msgspec.Meta(ge=0, le=100)]
Positive = Annotated[int, msgspec.Meta(ge=1, lt=1 << 31)]


class PreferredNodeTerm(Value, frozen=True):
    weight: Weight
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinitySpec(Value, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(default=(), name=PREFERRED)

    @property
    def terms(self) -> list[NodeSelectorTerm]:
        return [*(self.required.node_selector_terms if self.required else ()), *(s.preference for s in self.preferred)]


class PodAffinityTerm(Model, gc=False):
    """The API server folds the two lists of label keys into `label_selector` when it creates a pod."""

    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPodTerm(Model, gc=False):
    weight: Weight
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Model, gc=False):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=REQUIRED)
    preferred: tuple[PreferredPodTerm, ...] = msgspec.field(default=(), name=PREFERRED)

    @property
    def terms(self) -> list[PodAffinityTerm]:
        return [*self.required, *(soft.pod_affinity_term for soft in self.preferred)]


class Affinity(Value, frozen=True):
    node_affinity: NodeAffinitySpec = NodeAffinitySpec()
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Model, gc=False):
    max_skew: Positive
    topology_key: str
    when_unsatisfiable: Annotated[str, one_of("DoNotSchedule", "ScheduleAnyway")]
    label_selector: LabelSelector | None = None
    min_domains: Positive | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: Annotated[str, one_of("Honor", "Ignore")] = "Honor"
    node_taints_policy: Annotated[str, one_of("Honor", "Ignore")] = "Ignore"


Rule = TypeVar("Rule", PodAffinityTerm, SpreadConstraint)


def as_submitted(rule: Rule) -> Rule:
    """The rule without the requirements that the API server derives from its label keys when it creates a pod.

    The server would derive them again, and it refuses a key that is given twice.
    """
    keys = rule.match_label_keys + (rule.mismatch_label_keys if isinstance(rule, PodAffinityTerm) else ())
    if not (keys and (selector := rule.label_selector)):
        return rule
    own = tuple(each for each in selector.match_expressions if each.key not in keys)
    return replace(rule, label_selector=replace(selector, match_expressions=own))
