"""Finds what really stands in a pod's way.

A count of nodes by reason hides it: that 37 nodes have the wrong labels is by design, and that the other three are
full is the news. So this asks as a person would: which nodes is the pod meant for, which of those would have it, and
what stops it there?
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import is_extended
from scheduler_core.plugins.node_resources_fit import shortage_reason


class Topic(Enum):
    PINNED = auto()
    SELECTED = auto()
    EQUIPPED = auto()
    IN_REACH = auto()
    ADMITTING = auto()


_PLUGINS = {
    Topic.SELECTED: ("NodeName", "NodeAffinity", "NodeLabel", "ServiceAffinity"),
    Topic.IN_REACH: ("VolumeBinding", "VolumeZone"),
    Topic.ADMITTING: ("NodeUnschedulable", "NodeHealth", "TaintToleration"),
}


class NarrowingStep(NamedTuple):
    topic: Topic
    failed: list[FailedFilter]
    barred: Mask
    resource: str = ""


class Narrowing(NamedTuple):
    passed: list[NarrowingStep]  # Each ruled out some nodes, and left others.
    meant_for: Mask
    left: Mask  # Those of them that admit it, if any do.
    obstacles: list[FailedFilter]

    @property
    def main_obstacle(self) -> FailedFilter:
        def weight(failure: FailedFilter) -> tuple[int, bool]:
            # A node that is down is tainted for it, and then the taint is only the symptom.
            return int(np.count_nonzero(failure.nodes & self.left)), failure.plugin.name == "NodeHealth"

        return max(self.obstacles, key=weight)


def narrow(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Narrowing:
    left = meant_for = cluster.nodes.present
    passed: list[NarrowingStep] = []
    for question in _questions(pod, cluster, failed):
        remaining = left & ~question.barred
        if not (count := np.count_nonzero(remaining)):
            return Narrowing(passed, meant_for, left, question.failed)
        if count < np.count_nonzero(left):
            passed.append(question)
            left = remaining
            meant_for = meant_for if question.topic is Topic.ADMITTING else left
    return Narrowing(passed, meant_for, left, failed)


def _questions(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[NarrowingStep]:
    def about(topic: Topic, among: list[FailedFilter]) -> Iterator[NarrowingStep]:
        if among:
            yield NarrowingStep(topic, among, np.logical_or.reduce([failure.nodes for failure in among]))

    def by_plugin(topic: Topic) -> list[FailedFilter]:
        return [failure for failure in failed if failure.plugin.name in _PLUGINS[topic]]

    selecting = by_plugin(Topic.SELECTED)
    yield from about(Topic.PINNED, [failure for failure in selecting if failure.from_pre_filter])
    yield from about(Topic.SELECTED, selecting)
    for resource in filter(is_extended, pod.requests):
        if short := [failure for failure in failed if failure.rejection.reason == shortage_reason(resource)]:
            # A node that has lost its device plugin offers none, but its pods give it away.
            lacking = cluster.usage.allocatable(resource) + cluster.usage.requested(resource) == 0
            yield NarrowingStep(Topic.EQUIPPED, short, lacking, resource)
    yield from about(Topic.IN_REACH, by_plugin(Topic.IN_REACH))
    yield from about(Topic.ADMITTING, by_plugin(Topic.ADMITTING))
