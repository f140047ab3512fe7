"""Copies out of a verdict what its decision keeps."""

import numpy as np

from scheduler_core.cluster.arrays import Mask, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.evidence import KEPT_MISSES, KEPT_SCORES, Evidence, Miss, Ranking, Refusal
from scheduler_core.engine.verdict import Verdict
from scheduler_core.plugins.registry import STOCK


def gather(verdict: Verdict) -> Evidence:
    nodes = verdict.cluster.nodes
    evidence = Evidence(nodes.count, len(verdict.rows), _refusals(verdict))
    if verdict.chosen_row is not None:
        evidence.ranking = _ranking(verdict, int(verdict.rows.searchsorted(verdict.chosen_row)))
    else:
        evidence.misses = [Miss(nodes.names[row], verdict.failures(row)) for row in verdict.nearest_misses(KEPT_MISSES)]
        evidence.only_berth_refuses = _stock_rules_accept(verdict)
    return evidence


def no_evidence(cluster: Cluster) -> Evidence:
    """For a cycle that did not finish, or whose decision no one will read."""
    return Evidence(cluster.nodes.count, feasible=0)


def _refusals(verdict: Verdict) -> list[Refusal]:
    merged: dict[tuple[str, str], Mask] = {}
    for plugin, rejection, nodes, _ in verdict.failed:
        key = plugin.name, rejection.reason
        merged[key] = nodes | merged[key] if key in merged else nodes
    return [
        Refusal(plugin, reason, int(np.count_nonzero(nodes)), np.packbits(nodes).tobytes())
        for (plugin, reason), nodes in merged.items()
    ]


def _stock_rules_accept(verdict: Verdict) -> bool:
    accepted = verdict.cluster.nodes.present
    for failure in verdict.failed:
        if failure.plugin.name in STOCK:
            accepted = accepted & ~failure.nodes
    return bool(np.count_nonzero(accepted))


def _ranking(verdict: Verdict, chosen: int) -> Ranking:
    others = _best_positions(verdict)
    positions = np.concatenate(([chosen], others[others != chosen][: KEPT_SCORES - 1]))
    table = np.empty((1 + 2 * len(verdict.scored), len(positions)), "<i4")
    table[0] = verdict.rows[positions]
    for index, values in enumerate((values for scored in verdict.scored for values in scored[2:]), 1):
        table[index] = values if isinstance(values, int) else values[positions]
    return Ranking({scored.plugin: scored.weight for scored in verdict.scored}, table.tobytes())


def _best_positions(verdict: Verdict) -> Rows:
    if len(verdict.best) >= KEPT_SCORES:
        return verdict.best[:KEPT_SCORES]
    totals = verdict.totals
    if len(totals) <= KEPT_SCORES:
        return np.argsort(-totals, kind="stable")
    best = np.argpartition(totals, -KEPT_SCORES)[-KEPT_SCORES:]
    return best[np.argsort(-totals[best], kind="stable")]
