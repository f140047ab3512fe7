"""Narrows the nodes to those that a pod is meant for, and finds the rejections that apply there.

A count of nodes by reason hides the cause: that 37 nodes have other labels is intended, and that the remaining three
are full is not. The outcome goes into the decision's evidence, and `advice.diagnosis` puts it into words.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.codes import Code
from scheduler_core.framework.results import Topic
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import is_extended


class NarrowingStep(NamedTuple):
    topic: Topic
    failed: list[FailedFilter]
    barred: Mask
    resource: str = ""


class Narrowing(NamedTuple):
    passed: list[NarrowingStep]  # The steps that ruled out some nodes and left others.
    meant_for: Mask
    left: Mask  # The nodes of `meant_for` that admit the pod, if any do.
    obstacles: list[FailedFilter]

    @property
    def main_obstacle(self) -> FailedFilter:
        def weight(failure: FailedFilter) -> tuple[int, bool]:
            return int(np.count_nonzero(failure.nodes & self.left)), failure.plugin.is_root_cause

        return max(self.obstacles, key=weight)


def narrow(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Narrowing:
    left = meant_for = cluster.nodes.present
    passed: list[NarrowingStep] = []
    for step in _steps(pod, cluster, failed):
        remaining = left & ~step.barred
        if not (count := np.count_nonzero(remaining)):
            return Narrowing(passed, meant_for, left, step.failed)
        if count < np.count_nonzero(left):
            passed.append(step)
            left = remaining
            meant_for = meant_for if step.topic is Topic.ADMITTING else left
    return Narrowing(passed, meant_for, left, failed)


def _steps(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[NarrowingStep]:
    def about(topic: Topic, among: list[FailedFilter]) -> Iterator[NarrowingStep]:
        if among:
            yield NarrowingStep(topic, among, np.logical_or.reduce([failure.nodes for failure in among]))

    def by_plugin(topic: Topic) -> list[FailedFilter]:
        return [failure for failure in failed if failure.plugin.topic is topic]

    selecting = by_plugin(Topic.SELECTED)
    yield from about(Topic.PINNED, [failure for failure in selecting if failure.from_pre_filter])
    yield from about(Topic.SELECTED, selecting)
    for resource in filter(is_extended, pod.requests):
        if short := [failure for failure in failed if failure.rejection.lacks == resource]:
            # A node that has lost its device plugin offers none, but the requests of its pods show that it had some.
            lacking = cluster.usage.allocatable(resource) + cluster.usage.requested(resource) == 0
            lacking &= np.logical_or.reduce([each.nodes for each in short])  # A DeviceClass may back it elsewhere.
            yield NarrowingStep(Topic.EQUIPPED, short, lacking, resource)
    if claiming := [failure for failure in failed if failure.rejection.code == Code.DEVICES and failure.rejection.gap]:
        # Only a node that has none of the devices misses by the whole.
        bare = [each.nodes & (each.rejection.gap() >= 1) for each in claiming if each.rejection.gap]
        yield NarrowingStep(Topic.EQUIPPED, claiming, np.logical_or.reduce(bare), "the devices that it claims")
    yield from about(Topic.IN_REACH, by_plugin(Topic.IN_REACH))
    yield from about(Topic.ADMITTING, by_plugin(Topic.ADMITTING))
