"""Calls a Grouping plugin outside any attempt, where its error would end the scheduling loop.

The engine goes on as if the pod had no gang. That binds nothing: the pod's own attempt asks again, and fails.
"""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar
from weakref import WeakSet

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.gangs import Gang
from scheduler_core.framework.hooks import Grouping
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_logged: WeakSet[Grouping] = WeakSet()  # Once for each policy revision, since every pod may meet the same error.


def guarded(plugin: Grouping, hook: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
    try:
        return hook(*args, **kwargs)
    except Exception:
        _log_failure(plugin)
        return None


def gang_or_none(pod: Pod, policy: Policy, cluster: Cluster) -> Gang | None:
    grouping = policy.profile_for(pod).grouping
    try:
        return grouping.gang_of(pod, cluster) if grouping else None
    except Exception:
        _log_failure(grouping)
        return None


def _log_failure(plugin: Grouping | None) -> None:
    if plugin and plugin not in _logged:
        _logged.add(plugin)
        log.exception("%s failed. Berth goes on without its answer.", plugin.name)
