"""What the plugins that score the use of resources share."""

from itertools import pairwise
from typing import Annotated

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column
from scheduler_core.framework.arguments import Percent, Settings
from scheduler_core.framework.results import MAX_SCORE
from scheduler_core.objects.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Amounts


class WeightedResource(Settings):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    weight: Percent = 1

    def __post_init__(self) -> None:
        self.weight = self.weight or 1


DEFAULT_RESOURCES = (WeightedResource(name=CPU), WeightedResource(name=MEMORY))
ALWAYS_SCORED = CPU, MEMORY, EPHEMERAL_STORAGE

WeightedRequests = tuple[tuple[str, int, int], ...]  # Resource, weight and the pod's amount.


def weighted_requests(resources: tuple[WeightedResource, ...], requests: Amounts) -> WeightedRequests:
    """A device that the pod does not ask for is left out, or pods would be drawn to nodes with idle GPUs."""
    wanted: WeightedRequests = ()
    for resource in resources or DEFAULT_RESOURCES:
        name, amount = resource.name, requests.get(resource.name, 0)
        if name in ALWAYS_SCORED or (amount and name != PODS):
            wanted += ((name, resource.weight, amount),)
    return wanted


class ShapePoint(Settings):
    utilization: Percent = 0
    score: Annotated[int, msgspec.Meta(ge=0, le=10)] = 0


def check_shape(shape: tuple[ShapePoint, ...]) -> None:
    if any(left.utilization >= right.utilization for left, right in pairwise(shape)):
        raise ValueError("shape: utilization must rise from point to point")


def scores_by_percent(shape: tuple[ShapePoint, ...]) -> Column:
    """The score at each whole percentage of use, on straight lines between the points."""
    points = [(point.utilization, point.score * MAX_SCORE // 10) for point in shape]
    scores = np.full(101, points[0][1])
    for (start, low), (end, high) in pairwise(points):
        scores[start:end] = [low + int((high - low) * step / (end - start)) for step in range(end - start)]
        scores[end:] = high
    return scores
