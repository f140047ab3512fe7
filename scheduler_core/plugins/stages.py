"""Plugins that judge no node. They switch on, and configure, a stage that the engine carries out."""

from typing import Annotated

import msgspec

from scheduler_core.plugins.base import Plugin, Settings
from scheduler_core.plugins.fields import Count, Percent


class SchedulingGates(Plugin):
    """Leaves a pod alone until its scheduling gates are removed."""

    points = ("preEnqueue",)


class PrioritySort(Plugin):
    """Tries pods in order of priority, and then of arrival."""

    points = ("queueSort",)


class DefaultPreemption(Plugin):
    """Evicts the fewest and least important pods of lower priority, where that makes room for one that fits nowhere."""

    points = ("postFilter", "preEnqueue")

    class Args(Settings):
        min_candidate_nodes_percentage: Annotated[
            Percent, msgspec.Meta(description="Compare at least this share of the nodes where eviction could help.")
        ] = 10
        min_candidate_nodes_absolute: Annotated[
            Count, msgspec.Meta(description="Compare at least this many of them.")
        ] = 100
        own_pods_only: Annotated[bool, msgspec.Meta(description="Never evict another scheduler's pods.")] = False

        def __post_init__(self) -> None:
            if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
                raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")

    args: Args


class StatusRateLimit(Plugin):
    """In a large cluster, writes a waiting pod's changed status at most once in an interval."""

    points = ("postFilter",)

    class Args(Settings):
        enable: Annotated[bool, msgspec.Meta(description="Hold back changed statuses.")] = True
        min_pod_num: Annotated[
            Count, msgspec.Meta(description="The limit applies when the cluster holds more pods than this.")
        ] = 10000
        min_interval_sec: Annotated[
            Count, msgspec.Meta(description="Seconds between two writes of one pod's status.")
        ] = 60

    args: Args


class DefaultBinder(Plugin):
    """Binds the pod to the chosen node."""

    points = ("bind",)
