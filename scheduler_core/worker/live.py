"""How a Celery task reads the cache of the worker that runs it."""

from typing import TYPE_CHECKING, NamedTuple

from scheduler_core.objects.autoscaling import AutoscalerEvent
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.loading import Policy

if TYPE_CHECKING:
    from scheduler_core.worker.runtime import Runtime

runtime: "Runtime | None" = None  # Set by the bootstep, for as long as it runs.


class NotWarm(Exception):
    """This process has no cache of the whole cluster."""


class Snapshot(NamedTuple):
    objects: list[Object]
    policy: Policy
    revision: int


def snapshot() -> Snapshot:
    """The cluster and the policy at one moment, between two cycles."""
    if runtime is None or not runtime.pulse.warm or runtime.finished.done():
        raise NotWarm
    loop, follower = runtime.loop, runtime.follower
    return loop.call(lambda: Snapshot(loop.scheduler.snapshot(), follower.policy, follower.revision))


def autoscaler_events(pod: Pod) -> list[AutoscalerEvent]:
    """It may ask the API server, and raises BadInput if that fails."""
    return runtime.options.autoscaler_events(pod) if runtime else []
