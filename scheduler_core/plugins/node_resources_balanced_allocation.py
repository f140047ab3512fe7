from operator import itemgetter
from typing import Annotated

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.usage import Selection, Usage
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.hooks import Score
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.resource_scoring import (
    DEFAULT_RESOURCES,
    WeightedRequests,
    WeightedResource,
    weighted_requests,
)


class NodeResourcesBalancedAllocation(Score):
    """Prefers nodes whose resources would be about equally used. Skips a pod that requests none of them."""

    class Args(Settings):
        resources: Annotated[
            tuple[WeightedResource, ...], msgspec.Meta(description="The resources to balance. Each weighs 1.")
        ] = DEFAULT_RESOURCES

        def __post_init__(self) -> None:
            if len({resource.name for resource in self.resources}) < len(self.resources):
                raise ValueError("resources: a resource is listed twice")
            if any(resource.weight != 1 for resource in self.resources):
                raise ValueError("resources: every weight must be 1")

    args: Args

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        usage, wanted = cluster.usage, weighted_requests(self.args.resources, pod.requests)
        if not any(map(itemgetter(2), wanted)):
            return None
        score = _change_in_balance if cluster.release.scores_change_in_balance else _balance
        scores = usage.derive((score, wanted), lambda changed: score(usage, wanted, changed), rows)
        return Scores(scores, scores)


def _change_in_balance(usage: Usage, wanted: WeightedRequests, rows: Selection) -> Column:
    """75 where the pod leaves the balance as it is, up to 100 where it improves it, and down to 50 otherwise."""
    without_pod = tuple((resource, weight, 0) for resource, weight, _ in wanted)
    gain: Column = _balance(usage, wanted, rows) - _balance(usage, without_pod, rows)
    return MAX_SCORE // 2 + (MAX_SCORE // 2 + gain) // 2


def _balance(usage: Usage, wanted: WeightedRequests, rows: Selection) -> Column:
    """Floating-point steps are in kube-scheduler's order, since the result is truncated."""
    offered, shares = [], []
    for resource, _, amount in wanted:
        capacity = usage.allocatable(resource)[rows]
        offered.append(capacity > 0)
        shares.append(np.minimum(usage.requested(resource)[rows] + amount, capacity) / np.maximum(capacity, 1))
    if len(wanted) == 2:
        deviation = np.abs(shares[0] - shares[1]) / 2 * (offered[0] & offered[1])
    else:
        mask, table = np.array(offered), np.array(shares)
        count = np.maximum(mask.sum(axis=0), 1)
        spread = np.sqrt((((table - table.sum(axis=0) / count) * mask) ** 2).sum(axis=0) / count)
        half_range = (table.max(axis=0) - np.where(mask, table, 1).min(axis=0)) / 2
        deviation = np.select([count > 2, count == 2], [spread, half_range])
    balance: Column = ((1 - deviation) * MAX_SCORE).astype(np.int64)
    return balance
