"""Copies out of a verdict what its decision keeps."""

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows, lowest
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.reporting.evidence import KEPT_MISSES, KEPT_SCORES, Evidence, Miss, Ranking, StoredRejection
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.policy.profile import is_stock


def gather(verdict: Verdict) -> Evidence:
    nodes = verdict.cluster.nodes
    evidence = Evidence(nodes.count, len(verdict.rows), _refusals(verdict))
    if verdict.chosen_row is not None:
        evidence.ranking = _ranking(verdict, _chosen_first(verdict, verdict.chosen_row))
    else:
        evidence.misses = [Miss(nodes.names[row], verdict.failures(row)) for row in verdict.nearest_misses(KEPT_MISSES)]
        evidence.pod_at_fault = bool(verdict.pod_fault)
        evidence.only_berth_refuses = _stock_rules_accept(verdict)
    return evidence


def no_evidence(cluster: Cluster) -> Evidence:
    """For a cycle that did not finish, or whose decision no one will read."""
    return Evidence(cluster.nodes.count, feasible=0)


def _refusals(verdict: Verdict) -> list[StoredRejection]:
    merged: dict[tuple[str, str], Mask] = {}
    for plugin, rejection, nodes, _ in verdict.failed:
        key = plugin.name, rejection.reason
        merged[key] = nodes | merged[key] if key in merged else nodes
    return [
        StoredRejection(plugin, reason, int(np.count_nonzero(nodes)), np.packbits(nodes).tobytes())
        for (plugin, reason), nodes in merged.items()
    ]


def _stock_rules_accept(verdict: Verdict) -> bool:
    accepted = verdict.cluster.nodes.present
    for failure in verdict.failed:
        if is_stock(failure.plugin):
            accepted = accepted & ~failure.nodes
    return bool(np.count_nonzero(accepted))


def _ranking(verdict: Verdict, positions: Rows) -> Ranking:
    columns = [verdict.rows.take(positions).astype("<i4").tobytes()]

    def packed(values: Column | int) -> bytes:
        if isinstance(values, int):
            return values.to_bytes(4, "little", signed=True) * len(positions)
        return values.take(positions).astype("<i4").tobytes()

    for _, _, raw, normalised in verdict.scored:
        columns += [packed(raw)] * 2 if raw is normalised else (packed(raw), packed(normalised))
    return Ranking({scored.plugin: scored.weight for scored in verdict.scored}, b"".join(columns))


def _chosen_first(verdict: Verdict, chosen_row: int) -> Rows:
    """Among the best positions, the chosen node's swaps with the first, or else takes the place of the last."""
    if len(verdict.rows) == 1:
        return verdict.best
    chosen, positions = int(verdict.rows.searchsorted(chosen_row)), _best_positions(verdict).copy()
    found = (positions == chosen).nonzero()[0]
    positions[found[0] if len(found) else -1], positions[0] = positions[0], chosen
    return positions


def _best_positions(verdict: Verdict) -> Rows:
    """The lowest score is last, so the chosen node can replace it."""
    if len(verdict.best) >= KEPT_SCORES:
        return verdict.best[:KEPT_SCORES]
    totals = verdict.totals
    if len(totals) <= KEPT_SCORES:
        return np.arange(len(totals))
    return lowest(-totals, KEPT_SCORES)
