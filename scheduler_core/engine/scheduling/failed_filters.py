"""The rules that nodes failed, and how kube-scheduler's messages count them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.reporting.evidence import NodeReason
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection


class FailedFilter(NamedTuple):
    plugin: Filter
    rejection: Rejection
    nodes: Mask  # Those of the rejection that exist.
    from_pre_filter: bool = False

    @property
    def beyond_eviction(self) -> Mask:
        helps = self.rejection.eviction_helps
        if callable(helps):
            return self.nodes & ~helps()
        return np.zeros(len(self.nodes), bool) if helps else self.nodes

    @property
    def even_if_empty(self) -> Mask:
        """The nodes that would refuse the pod with no other pod on them."""
        held = self.rejection.held_by_pods
        return self.beyond_eviction if held is None else self.nodes & ~held


def one_for_each_reason(failures: list[NodeReason]) -> list[NodeReason]:
    details: dict[tuple[str, str], dict[str, None]] = {}
    for failure in failures:
        details.setdefault((failure.plugin, failure.reason), {})[failure.detail] = None
    return [NodeReason(plugin, reason, "; ".join(texts)) for (plugin, reason), texts in details.items()]


def first_failures(failed: list[FailedFilter]) -> Iterator[tuple[FailedFilter, Mask]]:
    """kube-scheduler stops at a node's first failing plugin, and reports only that."""
    if not failed:
        return
    unreported = within_plugin = np.ones_like(failed[0].nodes)
    previous = None
    for failure in failed:
        if failure.plugin is not previous or not failure.plugin.counts_every_reason:
            within_plugin = unreported
        yield failure, failure.nodes & within_plugin
        unreported, previous = unreported & ~failure.nodes, failure.plugin


def reason_counts(failed: list[FailedFilter]) -> dict[str, int]:
    nodes_by_reason: dict[str, Mask] = {}
    older: set[tuple[str, int]] = set()
    for failure, nodes in first_failures(failed):
        reason, older_reason = failure.rejection.reason, failure.rejection.older_reason
        if older_reason:
            older.update((older_reason(row), row) for row in nodes.nonzero()[0].tolist())
        else:
            nodes_by_reason[reason] = nodes | nodes_by_reason[reason] if reason in nodes_by_reason else nodes
    counts = {reason: int(np.count_nonzero(nodes)) for reason, nodes in nodes_by_reason.items()}
    return counts | Counter(reason for reason, _ in older) if older else counts


def histogram(counts: Mapping[str, int]) -> str:
    return ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items() if count))


def refused_by_spanning_rules(failed: list[FailedFilter], cluster: Cluster) -> Mask:
    """The nodes that a spread or an affinity rules out, since it counts the pods on other nodes."""
    refused = cluster.nodes.none()
    for failure in failed:
        if failure.plugin.spans_nodes:
            refused |= failure.nodes
    return refused
