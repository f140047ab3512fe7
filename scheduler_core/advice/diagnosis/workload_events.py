"""What has happened to a workload, from one status to the next.

Pods pass through the queue and start up all the time, so only changes that someone would ask about later are events.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus
from scheduler_core.advice.diagnosis.workloads import describe_members, workload_answer
from scheduler_core.advice.words import counted
from scheduler_core.engine.reporting.reports import PodState

MOST_CAUSES = 20  # For one spell of being short of pods.

_SCALED_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
_HELD_UP = (
    PodState.UNSCHEDULABLE,
    PodState.ERROR,
    PodState.GATED,
    PodState.WAITING_FOR_VICTIMS,
    PodState.WOULD_FIT,
)


class EventKind(StrEnum):
    APPEARED = "appeared"
    SCALED = "scaled"
    ROLLOUT = "rollout"
    HELD_UP = "held-up"
    LOST_PODS = "lost-pods"
    PREEMPTED = "preempted"
    READY = "ready"
    IDLE = "idle"
    GONE = "gone"


class Happening(NamedTuple):
    kind: EventKind
    text: str


class WorkloadHistory:
    """Follows one workload. It keeps only what the next comparison needs, since there can be thousands."""

    __slots__ = ("_causes", "_idle", "_rolling", "_short", "_wanted")

    def __init__(self, status: WorkloadStatus) -> None:
        self._causes: frozenset[str] = frozenset()
        self._remember(status)

    def follow(self, status: WorkloadStatus) -> list[Happening]:
        happenings = [*self._changes(status), *self._new_causes(status)]
        self._remember(status)
        return happenings

    def _remember(self, status: WorkloadStatus) -> None:
        self._wanted, self._short, self._idle = status.wanted, status.short, status.idle
        self._rolling = status.rollout is not None
        if not status.short:
            self._causes = frozenset()

    def _changes(self, status: WorkloadStatus) -> Iterator[Happening]:
        if status.idle:
            if status.idle != self._idle:
                yield Happening(EventKind.IDLE, workload_answer(status).summary)
            return
        if status.wanted != self._wanted and status.known and status.kind in _SCALED_KINDS:
            yield Happening(EventKind.SCALED, f"Scaled from {self._wanted:,} to {counted(status.wanted, 'pod')}.")
        if status.rollout and not self._rolling:
            outdated = counted(status.rollout.outdated, "pod")
            yield Happening(EventKind.ROLLOUT, f"A rollout began, with {outdated} to replace.")
        elif self._rolling and not status.rollout:
            yield Happening(EventKind.ROLLOUT, "The last outdated pod left.")
        if self._short and not status.short and status.wanted:
            yield Happening(EventKind.READY, f"{status.wanted:,} of {counted(status.wanted, 'pod')} ready.")
        elif status.short and not self._short and status.wanted <= self._wanted and not status.rollout:
            yield Happening(EventKind.LOST_PODS, f"Fell to {status.ready:,} of {counted(status.wanted, 'pod')} ready.")

    def _new_causes(self, status: WorkloadStatus) -> Iterator[Happening]:
        if not status.short:
            return
        causes = {f"{one.state} {one.cause}": describe_members(one) for one in status.groups if one.state in _HELD_UP}
        if status.refusal:
            causes["refusal"] = f"The API server refuses its new pods: {status.refusal}"
        for cause, text in causes.items():
            if cause not in self._causes and len(self._causes) < MOST_CAUSES:
                self._causes |= {cause}
                yield Happening(EventKind.HELD_UP, text)


def appearance(status: WorkloadStatus) -> Happening:
    wants = f", wanting {counted(status.wanted, 'pod')}" if status.wanted and status.known else ""
    return Happening(EventKind.APPEARED, f"It appeared{wants}.")
