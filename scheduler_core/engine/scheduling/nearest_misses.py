"""Ranks the nodes that refused a pod by how nearly each would have taken it."""

import numpy as np

from scheduler_core.cluster.arrays import Mask, Reals, lowest
from scheduler_core.engine.scheduling.failed_filters import FailedFilter

WORST_MISS = 2  # The most by which a node can miss one rule.


def nearest_rows(failed: list[FailedFilter], refused: Mask, meant_for: Mask, limit: int) -> list[int]:
    """The nodes that the pod is meant for come first, then those that fail the fewest rules, then by how little.

    One node is shown for each set of failed rules first.
    """
    distance = _distances(failed, refused, meant_for)
    if np.count_nonzero(refused) <= limit:
        rows = refused.nonzero()[0]
    elif len(failed) == 1 or len(ways := _ways_of_failing(failed, refused, limit)) == 1:
        rows = lowest(distance, limit)
    else:
        foremost = distance.copy()
        for way in ways:
            foremost[np.where(way, distance, np.inf).argmin()] -= 1e9
        rows = lowest(foremost, limit)
    nearest: list[int] = rows[np.lexsort((rows, distance[rows]))].tolist()
    return nearest


def _distances(failed: list[FailedFilter], refused: Mask, meant_for: Mask) -> Reals:
    one_rule = WORST_MISS * len(failed)  # More than all misses add up to.
    distance = np.where(refused, 0.0, np.inf)
    for _, rejection, nodes, _ in failed:
        # Of two rules that are missed outright, the one that bars fewer nodes is more likely the one to mend.
        miss = rejection.gap() if rejection.gap else 1 + np.count_nonzero(nodes) / len(nodes)
        distance += nodes * (one_rule + miss)
    if np.count_nonzero(strays := refused & ~meant_for):
        distance += strays * float(len(failed) * (one_rule + WORST_MISS))
    return distance


def _ways_of_failing(failed: list[FailedFilter], refused: Mask, enough: int) -> list[Mask]:
    """Groups of nodes that fail the same rules."""
    ways = [refused]
    for failure in failed:
        if len(ways) < enough:
            parts = (part for way in ways for part in (way & failure.nodes, way & ~failure.nodes))
            ways = [part for part in parts if np.count_nonzero(part)]
    return ways
