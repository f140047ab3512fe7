from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache, reduce
from operator import add
from typing import Annotated, Literal

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows, any_node
from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.usage import Selection, Usage
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.hooks import Filter, Score
from scheduler_core.framework.results import MAX_SCORE, Rejection, Scores
from scheduler_core.objects.devices import DeviceClass
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import PODS, format_amounts, is_extended
from scheduler_core.plugins.devices.counts import ClassCounts
from scheduler_core.plugins.devices.inventory import DeviceInventory, is_backed_by_class
from scheduler_core.plugins.node_resources_fixes import resource_remedies
from scheduler_core.plugins.resource_scoring import (
    DEFAULT_RESOURCES,
    ShapePoint,
    WeightedRequests,
    WeightedResource,
    check_shape,
    scores_by_percent,
    weighted_requests,
)


class Curve(Settings):
    shape: Annotated[tuple[ShapePoint, ...], msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        check_shape(self.shape)


class ScoringStrategy(Settings):
    type: Annotated[
        Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"],
        msgspec.Meta(description="Prefer the emptiest node, the fullest node, or follow a curve."),
    ] = "LeastAllocated"
    resources: Annotated[
        tuple[WeightedResource, ...], msgspec.Meta(description="The resources that count, and their weights.")
    ] = DEFAULT_RESOURCES
    requested_to_capacity_ratio: Annotated[
        Curve | None, msgspec.Meta(description="Scores from 0 to 10 at rising percentages of use.")
    ] = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("type RequestedToCapacityRatio needs requestedToCapacityRatio.shape")


class NodeResourcesFit(Filter, Score):
    """Keeps a pod off nodes without room for its requests, and scores how full it would leave each node."""

    retry_on = (ChangeKind.NODE_RESOURCES, ChangeKind.POD_REMOVED)
    counts_every_reason = True

    class Args(Settings):
        ignored_resources: Annotated[
            tuple[str, ...], msgspec.Meta(description="Extended resources that are not checked.")
        ] = ()
        ignored_resource_groups: Annotated[
            tuple[Annotated[str, msgspec.Meta(pattern="^[^/]+$")], ...],
            msgspec.Meta(description="Prefixes of extended resources that are not checked, such as example.com."),
        ] = ()
        scoring_strategy: ScoringStrategy = msgspec.field(default_factory=ScoringStrategy)

    args: Args

    def ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources or resource.partition("/")[0] in self.args.ignored_resource_groups
        )

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        for resource, amount in pod.requests.items():
            if self.ignores(resource) or infos.all_have_free(resource, amount):
                continue
            free = infos.free(resource)
            if any_node(short := (free < amount) & cluster.nodes.present):
                allocatable = cluster.usage.allocatable(resource)
                if "/" in resource and is_backed_by_class(resource, cluster):  # DynamicResources judges the others.
                    short &= allocatable > 0
                yield _lack(short, resource, amount, allocatable, free)

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        for resource, amount in refusing.pod.requests.items():
            has_plugin = refusing.cluster.usage.allocatable(resource)[refusing.row] > 0
            if not has_plugin and is_backed_by_class(resource, refusing.cluster):
                continue
            if amount > refusing.cluster.usage.free(resource)[refusing.row] and not self.ignores(resource):
                yield resource_remedies(refusing, resource)

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores:
        usage, wanted = (
            cluster.usage,
            weighted_requests(self.args.scoring_strategy.resources, pod.shape.scored_when_new),
        )
        if cluster.store[DeviceClass] and (backed := _backed_by_classes(wanted, cluster)):
            fullness = self._fullness(usage, wanted, rows, backed)
            return Scores(fullness, fullness)
        scores = usage.derive((self, wanted), lambda changed: self._fullness(usage, wanted, changed), rows)
        return Scores(scores, scores)

    def _fullness(
        self, usage: Usage, wanted: WeightedRequests, rows: Selection, backed: Mapping[str, tuple[Column, Column]] = {}
    ) -> Column:
        strategy = self.args.scoring_strategy.type
        scores: list[Column] = []
        weights: list[Column] = []
        for resource, weight, amount in wanted:
            offered, taken = backed.get(resource) or (usage.allocatable(resource), usage.scored(resource))
            capacity = offered[rows]
            used = np.minimum(taken[rows] + amount, capacity)
            score = (capacity - used if strategy == "LeastAllocated" else used) * MAX_SCORE // np.maximum(capacity, 1)
            counted = capacity > 0
            if strategy == "RequestedToCapacityRatio":
                score = self._curve[score] * counted
                counted = score > 0
            scores.append(score if weight == 1 else score * weight)
            weights.append(counted * weight)
        if not scores:
            return usage.allocatable(PODS)[rows] * 0
        total, parts = reduce(add, scores), np.maximum(reduce(add, weights), 1)
        # The curve's mean is rounded to the nearest whole number, and the others' down.
        return (2 * total + parts) // (2 * parts) if strategy == "RequestedToCapacityRatio" else total // parts

    @cached_property
    def _curve(self) -> Column:
        curve = self.args.scoring_strategy.requested_to_capacity_ratio
        assert curve is not None
        return scores_by_percent(curve.shape)


def _backed_by_classes(wanted: WeightedRequests, cluster: Cluster) -> dict[str, tuple[Column, Column]]:
    """What each node offers and has in use. Devices of the backing class stand in where it has no device plugin."""
    backed = {}
    for resource, _, _ in wanted if cluster.release.scores_backed_resources else ():
        if "/" in resource and (backing := cluster.index(DeviceInventory).class_backing(resource)):
            devices, free = ClassCounts.of(backing.name, cluster).columns()
            offered, taken = cluster.usage.allocatable(resource), cluster.usage.scored(resource)
            backed[resource] = np.where(offered > 0, offered, devices), np.where(offered > 0, taken, devices - free)
    return backed


def shortage_reason(resource: str) -> str:
    return "Too many pods" if resource == PODS else f"Insufficient {resource}"


def _lack(short: Mask, resource: str, amount: int, allocatable: Column, free: Column) -> Rejection:
    def detail(row: int) -> str:
        if resource == PODS:
            return f"holds {allocatable[row] - free[row]} of {allocatable[row]} pods"
        return _shortfall(resource, amount, max(free.item(row), 0), allocatable.item(row))

    return Rejection(
        short,
        shortage_reason(resource),
        detail,
        eviction_helps=True if resource == PODS else lambda: allocatable >= amount,
        gap=lambda: 1 - np.maximum(free, 0) * (1 / amount),
        lacks=resource,
        code=Code.RESOURCE,
    )


@lru_cache(maxsize=64)  # A pod's nearest misses mostly have the same amounts.
def _shortfall(resource: str, needed: int, free: int, allocatable: int) -> str:
    needs, left, whole = format_amounts(resource, needed, free, allocatable)
    return f"needs {needs}, {left} of {whole} free"
