"""Judges one pod against every node."""

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.pod_counts import Placement
from scheduler_core.cluster.terms import TermKind, terms_of
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.verdict import Scored, Verdict
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.base import Rejection
from scheduler_core.policy.profile import Profile


def judge(pod: Pod, profile: Profile, cluster: Cluster) -> Verdict:
    """Changes nothing. The verdict reads the live cluster, so use it before the cluster changes."""
    failed, feasible = run_filters(pod, profile, cluster)
    rows, scored = feasible.nonzero()[0], []
    if len(rows):
        for plugin, weight in profile.scorers:
            if (scores := plugin.score(pod, cluster, rows)) is not None:
                scored.append(Scored(plugin.name, weight, *scores))
    return Verdict(pod, cluster, failed, feasible, rows, scored)


def run_filters(
    pod: Pod, profile: Profile, cluster: Cluster, among: Mask | None = None
) -> tuple[list[FailedFilter], Mask]:
    """Every failed rule, and the nodes left. A node must fit both with and without the pods nominated to it."""
    failed, feasible = _filter(pod, profile, cluster, cluster.nodes.present if among is None else among)
    if not cluster.nominated:
        return failed, feasible
    rivals = _nominated_rivals(pod, cluster, feasible)
    for rows in independent_batches(pod, profile, cluster, list(rivals), rivals):
        with cluster.placed.trial(Placement(rival, row) for row in rows for rival in rivals[row]):
            for failure in _filter(pod, profile, cluster, cluster.nodes.at_rows(rows))[0]:
                failed.append(failure._replace(rejection=_held_for(failure.rejection, rivals)))
                feasible = feasible & ~failure.nodes
    return failed, feasible


def independent_batches(
    pod: Pod, profile: Profile, cluster: Cluster, rows: list[int], rivals: dict[int, list[Pod]] | None = None
) -> list[list[int]]:
    """Nodes whose pods can be changed and judged together: all at once, unless a rule looks from node to node."""
    if len(rows) < 2:
        return [rows] if rows else []
    terms = (term for pods in (rivals or {}).values() for rival in pods for term in terms_of(rival))
    repels = any(term.kind is TermKind.FORBIDS and term.selector.matches(pod.labels) for term in terms)
    if repels or any(plugin.spans_nodes(pod, cluster) for plugin in profile.filters):
        return [[row] for row in rows]
    return [rows]


def _filter(pod: Pod, profile: Profile, cluster: Cluster, among: Mask) -> tuple[list[FailedFilter], Mask]:
    failed: list[FailedFilter] = []
    feasible, unscreened = among, {}
    for plugin in profile.pre_filters:
        for rejection in plugin.pre_filter(pod, cluster):
            nodes = rejection.nodes & among
            if rejection.whole_pod and any(rejection.reason == known.rejection.reason for known in failed):
                continue
            if rejection.whole_pod or np.count_nonzero(nodes):
                failed.append(FailedFilter(plugin, rejection, nodes, from_pre_filter=True))
                feasible = feasible & ~nodes
                # The plugin's filter would only say the same again of these nodes.
                unscreened[plugin] = among & ~nodes
    for plugin in profile.filters:
        for rejection in plugin.filter(pod, cluster):
            if not np.count_nonzero(rejection.nodes):  # As for most rules, most of the time.
                continue
            nodes = rejection.nodes & unscreened.get(plugin, among)
            if np.count_nonzero(nodes):
                failed.append(FailedFilter(plugin, rejection, nodes))
                feasible = feasible & ~nodes
    return failed, feasible


def _nominated_rivals(pod: Pod, cluster: Cluster, among: Mask) -> dict[int, list[Pod]]:
    rivals: dict[int, list[Pod]] = {}
    for uid, node in cluster.nominated.items():
        row = cluster.nodes.row_of.get(node)
        if row is not None and among[row] and uid != pod.uid and cluster.pods[uid].priority >= pod.priority:
            rivals.setdefault(row, []).append(cluster.pods[uid])
    return rivals


def _held_for(rejection: Rejection, rivals: dict[int, list[Pod]]) -> Rejection:
    """The rule's own detail would be read after the rivals have left the node again."""
    return rejection._replace(
        detail=lambda row: "the room is held for " + ", ".join(rival.key for rival in rivals[row]),
        eviction_helps=True,
        gap=None,
    )
