"""How a Celery task reads the cache of the worker that runs it."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from scheduler_core.objects.base import Object
from scheduler_core.objects.events import AutoscalerEvent
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.policy.loading import Policy
from scheduler_core.sources.sandbox.source import SandboxSource

if TYPE_CHECKING:
    from scheduler_core.worker.runtime import Runtime

runtime: "Runtime | None" = None  # Set for as long as the scheduler runs.


class NotWarm(Exception):
    """This process has no cache of the whole cluster."""


class Snapshot(NamedTuple):
    objects: list[Object]
    policy: Policy
    revision: int
    listed: Collection[str] = ()  # The kinds of which `objects` holds all that the cluster has.
    only_keeping_room: Collection[str] = ()  # As in a Cluster, since no object says so.


def snapshot() -> Snapshot:
    """The cluster and the policy at one moment, between two cycles."""
    if runtime is None or not runtime.loop_state.warm or runtime.finished.done():
        raise NotWarm
    loop, controls = runtime.loop, runtime.controls

    def listed() -> set[str]:
        if isinstance(loop.source, SandboxSource):
            return set(loop.source.kubernetes.listed)
        unavailable = loop.scheduler.cluster.store.unavailable
        return {kind.__name__ for kind in KINDS if kind not in unavailable} - set(loop.source.status.forbidden_kinds)

    def take() -> Snapshot:
        keeping_room = frozenset(loop.scheduler.cluster.only_keeping_room)
        return Snapshot(loop.scheduler.snapshot(), controls.policy, controls.revision, listed(), keeping_room)

    return loop.call(take)


def autoscaler_events(pod: Pod) -> list[AutoscalerEvent]:
    """It may ask the API server, and raises BadInput if that fails."""
    return runtime.options.autoscaler_events(pod) if runtime else []


def failed_create(ref: WorkloadRef) -> str:
    """The message of the workload's latest FailedCreate event. It may ask the API server."""
    return runtime.options.failed_create(ref) if runtime else ""


def kubectl_flags() -> tuple[str, ...]:
    return runtime.options.kubectl_flags if runtime else ()
