"""Copies out of a verdict what its decision keeps."""

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows, at_rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.reporting.evidence import (
    KEPT_MISSES,
    KEPT_SCORES,
    Evidence,
    Miss,
    Narrowed,
    Ranking,
    Shortage,
    StoredRejection,
)
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.codes import Code
from scheduler_core.framework.results import Topic
from scheduler_core.objects.quantity import PODS
from scheduler_core.policy.profile import is_stock

INT32 = np.dtype("<i4")


def gather(verdict: Verdict, kept_misses: int = KEPT_MISSES) -> Evidence:
    nodes = verdict.cluster.nodes
    evidence = Evidence(nodes.count, len(verdict.rows), _refusals(verdict))
    if verdict.chosen_row is not None:
        evidence.ranking = _ranking(verdict, _chosen_first(verdict, verdict.chosen_row))
    else:
        evidence.misses = misses_of(verdict, kept_misses)
        evidence.pod_at_fault = bool(verdict.pod_fault)
        evidence.only_berth_refuses = _stock_rules_accept(verdict)
        evidence.narrowed = _narrowed(verdict, evidence.refusals)
        add_numbers(verdict, evidence.refusals, verdict.narrowing.left)
    return evidence


def misses_of(verdict: Verdict, limit: int) -> list[Miss]:
    return [Miss(verdict.cluster.nodes.names[row], verdict.failures(row)) for row in verdict.nearest_misses(limit)]


def add_numbers(verdict: Verdict, refusals: list[StoredRejection], among: Mask) -> None:
    """Adds what an answer says of a reason's nodes together. A decision has it for those that narrowing left."""
    for failure in verdict.failed:
        rejection = failure.rejection
        if rejection.summary:
            stored = refusals[_index(failure, refusals)]
            stored.summary = rejection.summary() if stored.count == verdict.cluster.nodes.count else ""
        elif rejection.code == Code.RESOURCE and rejection.lacks != PODS:
            shortage = _shortage(verdict, rejection.lacks, (failure.nodes & among).nonzero()[0])
            refusals[_index(failure, refusals)].shortages += (shortage,) if shortage else ()


def no_evidence(cluster: Cluster) -> Evidence:
    """For a cycle that did not finish, or whose decision no one will read."""
    return Evidence(cluster.nodes.count, feasible=0)


def _refusals(verdict: Verdict) -> list[StoredRejection]:
    merged: dict[tuple[str, str], Mask] = {}
    codes = {}
    for plugin, rejection, nodes, _ in verdict.failed:
        key = plugin.name, rejection.reason
        merged[key] = nodes | merged[key] if key in merged else nodes
        codes[key] = str(rejection.code)
    return [
        StoredRejection(
            plugin, reason, int(np.count_nonzero(nodes)), np.packbits(nodes).tobytes(), codes[plugin, reason]
        )
        for (plugin, reason), nodes in merged.items()
    ]


def _index(failure: FailedFilter, refusals: list[StoredRejection]) -> int:
    plugin, reason = failure.plugin.name, failure.rejection.reason
    return next(index for index, one in enumerate(refusals) if one.reason == reason and one.plugin == plugin)


def _narrowed(verdict: Verdict, refusals: list[StoredRejection]) -> Narrowed:
    def indexes(failed: list[FailedFilter]) -> list[int]:
        # An answer keeps this order among obstacles that stop as many nodes.
        ordered = sorted(failed, key=lambda failure: not failure.plugin.is_root_cause)
        return list(dict.fromkeys(_index(failure, refusals) for failure in ordered))

    if verdict.pod_fault:
        return Narrowed(indexes([failure for failure in verdict.failed if failure.rejection.whole_pod]))
    passed, meant_for, left, obstacles = verdict.narrowing
    if not passed:
        return Narrowed(indexes(obstacles))
    return Narrowed(
        indexes(obstacles),
        [(str(step.topic), step.resource) for step in passed],
        np.packbits(meant_for).tobytes(),
        np.packbits(left).tobytes(),
        indexes(passed[-1].failed) if len(passed) > 1 and passed[-1].topic is Topic.ADMITTING else [],
    )


def _shortage(verdict: Verdict, resource: str, rows: Rows) -> Shortage | None:
    """None if the roomiest node holds room for a nominated pod, which only that node's detail explains."""
    if not len(rows):
        return None
    usage = verdict.cluster.usage
    allocatable, requested = at_rows(usage.allocatable(resource), rows), at_rows(usage.requested(resource), rows)
    best = (allocatable - requested).argmax()
    row, free = rows.item(best), max(allocatable.item(best) - requested.item(best), 0)
    if verdict.infos.nominated is not None and verdict.infos.nominated_to(row):
        return None
    needed, largest = verdict.pod.requests.get(resource, 0), allocatable.item(allocatable.argmax())
    return Shortage(resource, needed, len(rows), free, verdict.cluster.nodes.names[row], largest)


def _stock_rules_accept(verdict: Verdict) -> bool:
    accepted = verdict.cluster.nodes.present
    for failure in verdict.failed:
        if is_stock(failure.plugin):
            accepted = accepted & ~failure.nodes
    return bool(np.count_nonzero(accepted))


def _ranking(verdict: Verdict, positions: Rows) -> Ranking:
    columns, weights = [_packed(verdict.rows, positions)], {}
    for plugin, weight, raw, normalised in verdict.scored:
        weights[plugin], packed = weight, _packed(raw, positions)
        columns += packed, packed if raw is normalised else _packed(normalised, positions)
    return Ranking(weights, b"".join(columns))


def _packed(values: Column | int, positions: Rows) -> bytes:
    if isinstance(values, int):
        return values.to_bytes(4, "little", signed=True) * len(positions)
    return values[positions].astype(INT32).tobytes()


def _chosen_first(verdict: Verdict, chosen_row: int) -> Rows:
    """Among the best positions, the chosen node's swaps with the first, or else takes the place of the last."""
    if len(verdict.rows) == 1:
        return verdict.best
    chosen, positions = verdict.rows.searchsorted(chosen_row), _best_positions(verdict)
    found_or_last = (positions == chosen).tobytes().find(1)
    positions[found_or_last], positions[0] = positions[0], chosen
    return positions


def _best_positions(verdict: Verdict) -> Rows:
    """The lowest score is last, so the chosen node can replace it."""
    if len(verdict.best) >= KEPT_SCORES:
        return verdict.best[:KEPT_SCORES].copy()
    positions = np.arange(count := len(verdict.rows))
    if count <= KEPT_SCORES:
        return positions
    positions -= verdict.totals * count  # No two are equal now, which `partition` needs to be quick.
    positions.partition(KEPT_SCORES - 1)
    return positions[:KEPT_SCORES] % count
