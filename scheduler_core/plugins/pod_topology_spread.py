import math
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Reals, Rows
from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.groups import live_pods
from scheduler_core.cluster.matching import meeting_all, tainted_against, wanted_by
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.affinity import SpreadConstraint
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Requirement, Selector, compile_selector
from scheduler_core.plugins.base import MAX_SCORE, Filter, Rejection, Scorer, Scores, Settings

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"
MISMATCH = "node(s) didn't match pod topology spread constraints"

SYSTEM_DEFAULTS = (
    SpreadConstraint(max_skew=3, topology_key=HOSTNAME, when_unsatisfiable="ScheduleAnyway"),
    SpreadConstraint(max_skew=5, topology_key=ZONE, when_unsatisfiable="ScheduleAnyway"),
)


class CompiledConstraint(NamedTuple):
    rule: SpreadConstraint
    selector: Selector

    def eligible(self, pod: Pod, nodes: NodeTable, labelled: Mask) -> Mask:
        """The nodes whose pods count, and whose label values are the domains."""
        mask = labelled & wanted_by(nodes, pod) if self.rule.node_affinity_policy == "Honor" else labelled
        return mask & ~tainted_against(nodes, pod.spec.tolerations) if self.rule.node_taints_policy == "Honor" else mask

    def pods_by_node(self, pod: Pod, cluster: Cluster) -> Column:
        if not self.selector.requirements:
            return np.zeros(len(cluster.nodes), np.int64)  # An empty selector matches the pod and counts no other.
        return cluster.placed.pod_counts.count(live_pods(pod.namespace, self.selector))


class PodTopologySpread(Filter, Scorer):
    """Spreads pods by their topologySpreadConstraints, or else the pods of a Service or controller by default."""

    retry_on = (
        Change.NODE_REMOVED
        | Change.NODE_LABELS
        | Change.NODE_SPEC
        | Change.POD_ADDED
        | Change.POD_REMOVED
        | Change.GROUPS
    )

    class Args(Settings):
        defaulting_type: Annotated[
            Literal["System", "List"],
            msgspec.Meta(description="System spreads softly over nodes and zones. List uses the constraints below."),
        ] = "System"
        default_constraints: Annotated[
            tuple[SpreadConstraint, ...], msgspec.Meta(description="For pods that have no constraints of their own.")
        ] = ()

        def __post_init__(self) -> None:
            rules = self.default_constraints
            if rules and self.defaulting_type == "System":
                raise ValueError("defaultConstraints needs defaultingType: List")
            if any(rule.label_selector is not None for rule in rules):
                raise ValueError("defaultConstraints: no labelSelector is allowed, since each pod's is deduced")
            if len({(rule.topology_key, rule.when_unsatisfiable) for rule in rules}) < len(rules):
                raise ValueError("defaultConstraints: a topologyKey and whenUnsatisfiable are listed twice")

    args: Args

    def _spreads(self, pod: Pod, cluster: Cluster, strictness: str) -> list[CompiledConstraint]:
        if own := pod.spec.topology_spread_constraints:
            return [
                CompiledConstraint(
                    rule, compile_selector(rule.label_selector).narrowed(rule.match_label_keys, pod.labels)
                )
                for rule in own
                if rule.when_unsatisfiable == strictness
            ]
        defaults = SYSTEM_DEFAULTS if self.args.defaulting_type == "System" else self.args.default_constraints
        rules = [rule for rule in defaults if rule.when_unsatisfiable == strictness]
        if not rules or not (selector := cluster.groups.default_selector(pod)).requirements:
            return []
        return [CompiledConstraint(rule, selector) for rule in rules]

    def spans_nodes(self, pod: Pod, cluster: Cluster) -> bool:
        return bool(self._spreads(pod, cluster, HARD))

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if spreads := self._spreads(pod, cluster, HARD):
            labelled = _with_every_key(cluster.nodes, spreads)
            for spread in spreads:
                yield from _violations(spread, pod, cluster, labelled)

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        spreads, nodes = self._spreads(pod, cluster, SOFT), cluster.nodes
        if not spreads:
            return None
        # The system's defaults must work in clusters whose nodes have no zone.
        lenient = self.args.defaulting_type == "System" and not pod.spec.topology_spread_constraints
        labelled = nodes.present if lenient else _with_every_key(nodes, spreads)
        scored = labelled[rows]
        candidates = rows if lenient else rows[scored]
        if not len(candidates):
            return Scores(0, 0)
        penalty = np.zeros(len(candidates))
        for spread in spreads:
            penalty += _crowding(spread, pod, cluster, labelled, candidates)
        raw = (penalty + 0.5).astype(np.int64)
        least, most = int(raw.min()), int(raw.max())
        normalised = (most + least - raw) * MAX_SCORE // most if most else raw + MAX_SCORE
        if len(candidates) == len(rows):
            return Scores(raw, normalised)
        padded = np.zeros((2, len(rows)), np.int64)
        padded[:, scored] = raw, normalised
        return Scores(*padded)


def _with_every_key(nodes: NodeTable, spreads: list[CompiledConstraint]) -> Mask:
    return meeting_all(nodes, (Requirement(spread.rule.topology_key, "Exists") for spread in spreads))


def _violations(spread: CompiledConstraint, pod: Pod, cluster: Cluster, labelled: Mask) -> Iterator[Rejection]:
    rule, key = spread.rule, spread.rule.topology_key
    topology, eligible = cluster.nodes.label(key), spread.eligible(pod, cluster.nodes, labelled)
    yield Rejection(~topology.given, f"{MISMATCH} (missing required label)", lambda row: f"the node has no {key} label")

    by_domain = topology.sum_by_value(spread.pods_by_node(pod, cluster) * eligible)
    domains = np.zeros(len(by_domain), bool)
    domains[topology.codes[eligible]] = True
    found, required = np.count_nonzero(domains), rule.min_domains or 1
    emptiest = int(by_domain[domains].min()) if found >= required else 0
    with_pod = by_domain + spread.selector.matches(pod.labels)
    too_full = with_pod - emptiest > rule.max_skew
    too_full[0] = False

    def detail(row: int) -> str:
        floor = f"the emptiest holds {emptiest}" if found >= required else f"{found} of {required} minDomains exist"
        return (
            f"{key}={topology.at(row)} would hold {with_pod[topology.codes[row]]} pods of {spread.selector} "
            f"while {floor}, and maxSkew is {rule.max_skew}"
        )

    yield Rejection(too_full[topology.codes], MISMATCH, detail, eviction_helps=True)


def _crowding(spread: CompiledConstraint, pod: Pod, cluster: Cluster, labelled: Mask, rows: Rows) -> Reals:
    """Each matching pod in a node's domain weighs more, the more domains there are to choose from."""
    topology, counts = cluster.nodes.label(spread.rule.topology_key), spread.pods_by_node(pod, cluster)
    codes, allowance = topology.codes[rows], spread.rule.max_skew - 1
    if spread.rule.topology_key == HOSTNAME:
        return (counts[rows] * math.log(len(rows) + 2) + allowance) * (codes > 0)
    by_domain = topology.sum_by_value(counts * spread.eligible(pod, cluster.nodes, labelled))
    offered = np.zeros(len(by_domain), bool)
    offered[codes] = True
    if blank := topology.code_of(""):
        # kube-scheduler takes a missing label and an empty one for the same domain.
        by_domain[blank] += by_domain[0]
        offered[blank], offered[0] = offered[blank] | offered[0], False
    penalties = by_domain * math.log(np.count_nonzero(offered) + 2) + allowance
    penalties[0] = 0
    return penalties[codes]
