import math
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Reals, Rows, at_rows
from scheduler_core.cluster.changes import ChangeKind, PodChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import meeting_all
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.slices import Sliced
from scheduler_core.cluster.spread import HARD, SOFT, CompiledConstraint
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.hooks import Filter, Score
from scheduler_core.framework.results import MAX_SCORE, Rejection, Scores
from scheduler_core.objects.affinity import SpreadConstraint
from scheduler_core.objects.groups import Service
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import LARGEST
from scheduler_core.objects.selectors import Requirement, compile_selector
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.workloads import ReplicaSet, ReplicationController, StatefulSet
from scheduler_core.plugins.pod_topology_spread_fixes import raise_skew, soften_spread

MISMATCH = "node(s) didn't match pod topology spread constraints"

FEW_CONSTRAINTS = 4  # The label columns for more than this are built in slices.
SYSTEM_DEFAULTS = (
    SpreadConstraint(max_skew=3, topology_key=HOSTNAME, when_unsatisfiable="ScheduleAnyway"),
    SpreadConstraint(max_skew=5, topology_key=ZONE, when_unsatisfiable="ScheduleAnyway"),
)


class PodTopologySpread(Filter, Score):
    """Spreads pods by their topologySpreadConstraints, or else the pods of a Service or controller by default."""

    retry_on = (
        ChangeKind.NODE_REMOVED,
        ChangeKind.NODE_LABELS,
        ChangeKind.NODE_SPEC,
        ChangeKind.POD_ADDED,
        ChangeKind.POD_REMOVED,
    )
    spans_nodes = True
    reads = (Service, ReplicationController, ReplicaSet, StatefulSet)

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

    def constraints(self, pod: Pod, cluster: Cluster, strictness: str) -> list[CompiledConstraint]:
        if own := pod.spec.topology_spread_constraints:
            return [
                CompiledConstraint(
                    rule, compile_selector(rule.label_selector).narrowed(rule.match_label_keys, pod.labels)
                )
                for rule in own
                if rule.when_unsatisfiable == strictness
            ]
        defaults = SYSTEM_DEFAULTS if self.args.defaulting_type == "System" else self.args.default_constraints
        if not (selector := cluster.groups.default_selector(pod)).requirements:
            return []
        return [CompiledConstraint(rule, selector) for rule in defaults if rule.when_unsatisfiable == strictness]

    def spread_of(self, pod: Pod, cluster: Cluster) -> list[CompiledConstraint]:
        return self.constraints(pod, cluster, HARD) + self.constraints(pod, cluster, SOFT)

    def concerns(self, shape: Shape) -> bool:
        """The system's default constraints only score."""
        return bool(shape.spec.topology_spread_constraints or self.args.default_constraints)

    def prepare(self, pod: Pod, cluster: Cluster) -> Sliced[None] | None:
        return self._first_counts(pod, cluster) if len(pod.spec.topology_spread_constraints) > 1 else None

    def _first_counts(self, pod: Pod, cluster: Cluster) -> Sliced[None]:
        spreads = self.spread_of(pod, cluster)
        if len(spreads) > FEW_CONSTRAINTS:
            yield from cluster.nodes.prepare_labels(spread.rule.topology_key for spread in spreads)
        for spread in spreads:
            yield from NodeInfos(cluster, pod).prepare(spread.peers(pod))

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        if spreads := self.constraints(pod, cluster, HARD):
            labelled = _with_every_key(cluster.nodes, spreads)
            for spread in spreads:
                yield from _violations(spread, pod, cluster, infos, labelled)

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        if rules := [one for one in refusing.pod.spec.topology_spread_constraints if one.when_unsatisfiable == HARD]:
            yield [tuple(map(relax, rules)) for relax in (raise_skew, soften_spread)]

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        spreads, nodes = self.constraints(pod, cluster, SOFT), cluster.nodes
        if not spreads:
            return None
        # The system's defaults must work in clusters whose nodes have no zone.
        lenient = self.args.defaulting_type == "System" and not pod.spec.topology_spread_constraints
        labelled = nodes.present if lenient else _with_every_key(nodes, spreads)
        candidates = rows if lenient else rows[labelled.take(rows)]
        if not len(candidates):
            return Scores(0, 0)
        penalty = _crowding(spreads[0], pod, cluster, labelled, candidates)
        for spread in spreads[1:]:
            penalty += _crowding(spread, pod, cluster, labelled, candidates)
        penalty += 0.5
        raw = penalty.astype(np.int64)
        least, most = raw.item(raw.argmin()), raw.item(raw.argmax())
        normalised = (most + least - raw) * MAX_SCORE // most if most else raw + MAX_SCORE
        if len(candidates) == len(rows):
            return Scores(raw, normalised)
        padded = np.zeros((2, len(rows)), np.int64)
        padded[:, labelled.take(rows)] = raw, normalised
        return Scores(*padded)


def _with_every_key(nodes: NodeTable, spreads: list[CompiledConstraint]) -> Mask:
    return meeting_all(nodes, (Requirement(spread.rule.topology_key, "Exists") for spread in spreads))


def _violations(
    spread: CompiledConstraint, pod: Pod, cluster: Cluster, infos: NodeInfos, labelled: Mask
) -> Iterator[Rejection]:
    rule, key, peers = spread.rule, spread.rule.topology_key, spread.peers(pod)
    topology, eligible = cluster.nodes.label(key), spread.eligible(pod, cluster.nodes, labelled)
    # Default constraints select pods by their Services and controller.
    selecting = () if pod.spec.topology_spread_constraints else PodTopologySpread.reads
    yield Rejection(
        ~topology.given,
        f"{MISMATCH} (missing required label)",
        lambda row: f"the node has no {key} label",
        retry_on=(ChangeKind.NODE_LABELS, *selecting),
        code=Code.SPREAD_LABEL,
    )

    placed, change = infos.count(peers)
    by_domain = topology.sum_by_value(placed, eligible)
    domains = topology.codes_among(eligible)
    found, required = np.count_nonzero(domains), rule.min_domains or 1
    here = by_domain.take(topology.codes)
    emptiest: Column | int = int(by_domain[domains].min()) if found >= required else 0
    if change is not None and np.count_nonzero(change):
        changed = here + change * eligible
        if found >= required:
            # A node's own changes can lower the minimum to its domain's count, or raise it up to the second lowest.
            second = int(np.partition(by_domain[domains], 1)[1]) if found > 1 else LARGEST
            others = np.where(eligible & (here == emptiest), second, emptiest)
            emptiest = np.where(eligible, np.minimum(others, changed), emptiest)
        here = changed
    itself = int(spread.selector.matches(pod.labels))

    def detail(row: int) -> str:
        least = emptiest if isinstance(emptiest, int) else emptiest[row]
        floor = f"the emptiest holds {least}" if found >= required else f"{found} of {required} minDomains exist"
        return (
            f"{key}={topology.at(row)} would hold {here[row] + itself} pods of {spread.selector} "
            f"while {floor}, and maxSkew is {rule.max_skew}"
        )

    moves = (PodChange(ChangeKind.POD_ADDED, peers), PodChange(ChangeKind.POD_REMOVED, peers))
    too_full = (here > emptiest + (rule.max_skew - itself)) & topology.given
    yield Rejection(too_full, MISMATCH, detail, eviction_helps=True, retry_on=(*moves, *selecting), code=Code.SPREAD)


def _crowding(spread: CompiledConstraint, pod: Pod, cluster: Cluster, labelled: Mask, rows: Rows) -> Reals:
    """Each matching pod in a node's domain weighs more, the more domains there are to choose from."""
    topology, counts = cluster.nodes.label(spread.rule.topology_key), spread.peers(pod).by_node(cluster.placed)
    allowance = spread.rule.max_skew - 1
    if spread.rule.topology_key == HOSTNAME:
        crowding: Reals = np.multiply(at_rows(counts, rows), math.log(len(rows) + 2), dtype=np.float64)
        crowding += allowance
        return crowding if np.count_nonzero(topology.given) == cluster.nodes.count else crowding * topology.given[rows]
    codes = at_rows(topology.codes, rows)
    by_domain = topology.sum_by_value(counts, spread.eligible(pod, cluster.nodes, labelled))
    if len(rows) == cluster.nodes.count:
        offered = topology.codes_among(cluster.nodes.present).copy()
    else:
        offered = np.zeros(len(by_domain), bool)
        offered[codes] = True
    if blank := topology.code_of(""):
        # kube-scheduler takes a missing label and an empty one for the same domain.
        by_domain[blank] += by_domain[0]
        offered[blank], offered[0] = offered[blank] | offered[0], False
    penalties = by_domain * math.log(np.count_nonzero(offered) + 2) + allowance
    penalties[0] = 0
    return penalties.take(codes)
