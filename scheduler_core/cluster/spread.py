"""A topology spread constraint as it applies to one pod: which nodes and which other pods count."""

from functools import lru_cache
from typing import NamedTuple

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.groups import live_pods
from scheduler_core.cluster.matching import tainted_against, wanted_by
from scheduler_core.cluster.measures import Matching
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.affinity import SpreadConstraint
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import NOTHING, Selector

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"


class CompiledConstraint(NamedTuple):
    rule: SpreadConstraint
    selector: Selector

    def eligible(self, pod: Pod, nodes: NodeTable, labelled: Mask) -> Mask:
        """The nodes whose pods count, and whose label values are the domains."""
        wanted = wanted_by(nodes, pod) if self.rule.node_affinity_policy == "Honor" else labelled
        mask = labelled if wanted is labelled else labelled & wanted
        return mask & ~tainted_against(nodes, pod.spec.tolerations) if self.rule.node_taints_policy == "Honor" else mask

    def peers(self, pod: Pod) -> Matching:
        """An empty selector matches the pod itself, and counts no other."""
        return _peers(pod.metadata.namespace, self.selector)


@lru_cache(maxsize=4096)
def _peers(namespace: str, selector: Selector) -> Matching:
    return Matching(live_pods(namespace, selector) if selector.requirements else NOTHING)
