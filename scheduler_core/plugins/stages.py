"""Plugins that judge no node. They switch on, and configure, a stage that the engine carries out."""

from typing import Annotated

import msgspec

from scheduler_core.framework.arguments import Count, Settings
from scheduler_core.framework.hooks import Plugin, QueueSort


class PrioritySort(QueueSort):
    """Tries pods in order of priority, and then of arrival."""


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
