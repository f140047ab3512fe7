"""Each workload's pods, grouped by what they wait for. The recorder keeps this current; `explain` builds it once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import msgspec

from scheduler_core.engine.reporting.reports import PodReport, PodState
from scheduler_core.objects.base import find_condition
from scheduler_core.objects.sharing import shared
from scheduler_core.objects.workloads import (
    TEMPLATE_HASH,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    Replicated,
    RollsOut,
    StatefulSet,
    Workload,
    WorkloadRef,
    controller_of,
    count_of,
    pod_revision,
    replicas_of,
    size_of,
    workload_behind,
    workload_of,
)
from scheduler_core.simulation.controllers.deployments import age_of, rollout_bounds

GANG = "gang"  # The kind of a gang, which has no object that all its APIs share.
EXAMPLES = 8
ENDED = (PodState.TERMINATING, PodState.FINISHED)


class AlikeMembers(msgspec.Struct):
    state: PodState
    cause: str
    ready: bool
    outdated: bool
    pods: int
    examples: list[str]  # Names.


class Rollout(msgspec.Struct):
    strategy: str
    updated: int  # Pods of the newest template.
    updated_ready: int
    outdated: int
    max_surge: int = 0
    max_unavailable: int = 0
    held_by: str = ""  # The field with which a user has stopped it: paused, partition or OnDelete.


class WorkloadStatus(msgspec.Struct):
    """It is stored, so a new field needs a default."""

    kind: str
    namespace: str
    name: str
    wanted: int
    pods: int  # Neither terminating nor finished.
    ready: int
    groups: list[AlikeMembers]
    rollout: Rollout | None = None  # While pods of an earlier template remain.
    refusal: str = ""  # The controller's own FailedCreate message.
    idle: str = ""  # Why it wants no pod: suspended, complete, failed, scheduled or deleted.
    in_order: bool = False  # Whether each pod is created only once the one before is ready.
    known: bool = True  # If not, only its pods are, and `wanted` is their number.
    owner: str = ""  # Such as "CronJob/backup".

    @property
    def ref(self) -> WorkloadRef:
        return WorkloadRef(self.kind, self.namespace, self.name)

    @property
    def not_created(self) -> int:
        return max(self.wanted - self.pods, 0)

    @property
    def short(self) -> int:
        """The ready pods that it lacks. During a rollout an outdated pod is no substitute."""
        rolling = self.rollout is not None and not self.rollout.held_by
        return max(self.wanted - (self.rollout.updated_ready if self.rollout and rolling else self.ready), 0)


class _GroupKey(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    state: PodState
    cause: str
    ready: bool
    revision: str


@dataclass(slots=True)
class _Parts:
    workload: Workload | None = None
    replica_sets: dict[str, ReplicaSet] = field(default_factory=dict)
    groups: dict[_GroupKey, dict[str, str]] = field(default_factory=dict)  # Pods' names by UID.
    # By revision, when its latest pod was created. Where times tie or are absent, a waiting pod is the later one.
    latest: dict[str, tuple[float, bool]] = field(default_factory=dict)
    minimum: int = 0  # Of a gang.


class WorkloadTracker:
    """A change to a pod costs a few dictionary operations, and a status costs as much as it has groups."""

    def __init__(self) -> None:
        self._parts: defaultdict[WorkloadRef, _Parts] = defaultdict(_Parts)
        self._pods: dict[str, tuple[tuple[WorkloadRef, ...], _GroupKey]] = {}
        self._deployment_of: dict[WorkloadRef, WorkloadRef] = {}  # By ReplicaSet.
        self._changed: set[WorkloadRef] = set()

    def set_workload(self, workload: Workload) -> None:
        self.remove_workload(ref := WorkloadRef.of(workload))
        owner = controller_of(workload)
        if isinstance(workload, ReplicaSet) and owner is None:
            # Its Deployment may have been deleted alone, and its pods still count as that Deployment's.
            behind = workload_behind(*ref, workload.spec.template.metadata.labels.get(TEMPLATE_HASH, ""))
            owner = behind if behind != ref else None
        if isinstance(workload, ReplicaSet) and owner and owner.kind == "Deployment":
            self._deployment_of[ref] = owner
            self._change(owner).replica_sets[ref.name] = workload
        elif not (isinstance(workload, ReplicaSet) and owner and workload.spec.replicas == 0):
            self._change(ref).workload = workload

    def remove_workload(self, ref: WorkloadRef) -> None:
        if owner := self._deployment_of.pop(ref, None):
            del self._change(owner).replica_sets[ref.name]
        elif ref in self._parts:
            self._change(ref).workload = None

    def set_pod(self, uid: str, report: PodReport, ready: bool) -> None:
        pod, state = report.pod, report.state
        self.remove_pod(uid)
        refs = [ref] if (ref := workload_of(pod)) and ref.kind != "Node" else []
        if report.gang:
            refs.append(WorkloadRef(GANG, pod.namespace, report.gang))
            self._parts[refs[-1]].minimum = report.gang_minimum
        if not refs:
            return
        cause = pod.status.phase if state is PodState.FINISHED else report.cause
        key = _GroupKey(state, cause, ready and state not in ENDED, pod_revision(pod))
        self._pods[uid] = shared((tuple(refs), key))
        for ref in refs:
            parts = self._change(ref)
            parts.groups.setdefault(key, {})[uid] = pod.metadata.name
            parts.latest[key.revision] = max((pod.created, not report.node), parts.latest.get(key.revision, (0, False)))

    def remove_pod(self, uid: str) -> None:
        if known := self._pods.pop(uid, None):
            refs, key = known
            for ref in refs:
                groups = self._change(ref).groups
                del groups[key][uid]
                if not groups[key]:
                    del groups[key]

    def workloads_of(self, uid: str) -> tuple[WorkloadRef, ...]:
        """The pod's workload and its gang, where it has them."""
        return self._pods[uid][0] if uid in self._pods else ()

    def changes(self) -> Iterator[tuple[WorkloadRef, WorkloadStatus | None]]:
        """The workloads that have changed since the last call. One that is gone has None."""
        changed, self._changed = self._changed, set()
        for ref in changed:
            parts = self._parts[ref]
            if len(parts.latest) > 1:
                parts.latest = {key.revision: parts.latest[key.revision] for key in parts.groups}
            if parts.workload or parts.groups or parts.replica_sets:
                yield ref, _status(ref, parts)
            else:
                del self._parts[ref]
                yield ref, None

    def _change(self, ref: WorkloadRef) -> _Parts:
        self._changed.add(ref)
        return self._parts[ref]


def _status(ref: WorkloadRef, parts: _Parts) -> WorkloadStatus:
    workload, newest = parts.workload, _newest_revision(ref, parts)
    merged: dict[tuple[PodState, str, bool, bool], AlikeMembers] = {}
    for alike, names in parts.groups.items():
        key = alike.state, alike.cause, alike.ready, bool(newest) and alike.revision not in ("", newest)
        group = merged.setdefault(key, AlikeMembers(*key, 0, []))
        group.pods += len(names)
        group.examples = sorted([*group.examples, *islice(names.values(), EXAMPLES)])[:EXAMPLES]
    groups = sorted(merged.values(), key=_gravest_first)
    active = [group for group in groups if group.state not in ENDED]
    pods, ready_pods = sum(one.pods for one in active), sum(one.pods for one in active if one.ready)
    status = WorkloadStatus(*ref, pods, pods, ready_pods, groups, known=workload is not None or ref.kind == GANG)
    succeeded = sum(one.pods for one in groups if (one.state, one.cause) == (PodState.FINISHED, "Succeeded"))
    if workload:
        status.idle, status.owner = _why_idle(workload), _owner(workload)
        status.wanted = 0 if status.idle else _wanted(workload, pods, succeeded)
        status.in_order = isinstance(workload, StatefulSet) and workload.spec.pod_management_policy == "OrderedReady"
    elif ref.kind == GANG:
        status.wanted = max(parts.minimum - succeeded, pods) if pods else 0
    elif parts.replica_sets:
        status.wanted, status.known = max(map(replicas_of, parts.replica_sets.values())), True
    if outdated := sum(one.pods for one in active if one.outdated):
        updated_ready = sum(one.pods for one in active if one.ready and not one.outdated)
        status.rollout = Rollout("", pods - outdated, updated_ready, outdated)
        if isinstance(workload, RollsOut):
            _add_strategy(status.rollout, workload, status.wanted)
    if status.short:
        status.refusal = next(filter(None, map(_replica_failure, (*parts.replica_sets.values(), workload))), "")
    return status


def _gravest_first(group: AlikeMembers) -> tuple[bool, bool, bool, bool, int, str]:
    """Pods that have a node mostly become ready by themselves, so those without one come before them."""
    has_node = group.state in (PodState.BINDING, PodState.NOT_STARTED, PodState.RUNNING)
    return group.state in ENDED, group.ready, group.outdated, has_node, -group.pods, group.cause


def _newest_revision(ref: WorkloadRef, parts: _Parts) -> str:
    if len(parts.replica_sets) > 1:
        second, first = sorted(parts.replica_sets.values(), key=age_of)[-2:]
        if age_of(second) < age_of(first):
            return first.name.removeprefix(f"{ref.name}-")
    if isinstance(parts.workload, StatefulSet) and parts.workload.status.update_revision:
        return parts.workload.status.update_revision
    if ref.kind not in ("Deployment", "StatefulSet", "DaemonSet"):
        return ""
    return max(parts.latest, key=parts.latest.__getitem__, default="")


def _wanted(workload: Workload, pods: int, succeeded: int) -> int:
    if isinstance(workload, DaemonSet):
        return workload.status.desired_number_scheduled or pods
    if not isinstance(workload, Job):
        return size_of(workload)
    spec, succeeded = workload.spec, max(succeeded, workload.status.succeeded)
    if spec.completions is None:  # A work queue starts no more pods after its first success.
        return pods if succeeded else spec.parallelism
    return max(min(spec.parallelism, spec.completions - succeeded), 0)


def _why_idle(workload: Workload) -> str:
    if workload.deleting:
        return "deleted"
    if isinstance(workload, Job) and workload.finished:
        complete = find_condition(workload.status.conditions, "Complete")
        return "complete" if complete and complete.status == "True" else "failed"
    if isinstance(workload, Job | CronJob) and workload.spec.suspend:
        return "suspended"
    return "scheduled" if isinstance(workload, CronJob) else ""


def _owner(workload: Workload) -> str:
    owner = workload.controller
    return f"{owner.kind}/{owner.name}" if owner else ""


def _add_strategy(rollout: Rollout, workload: RollsOut, wanted: int) -> None:
    strategy = workload.spec.strategy if isinstance(workload, Deployment) else workload.spec.update_strategy
    rolling, rollout.strategy = strategy.rolling_update, strategy.type
    if isinstance(workload, Deployment):
        rollout.max_surge, rollout.max_unavailable = rollout_bounds(workload, wanted)
        rollout.held_by = "paused" if workload.spec.paused else ""
        return
    rollout.max_surge = count_of(rolling.max_surge or 0, wanted, round_up=True)
    unavailable = count_of(rolling.max_unavailable or 0, wanted, round_up=isinstance(workload, DaemonSet))
    rollout.max_unavailable = 0 if rollout.max_surge else max(unavailable, 1)
    if strategy.type == "OnDelete":
        rollout.held_by = "OnDelete"
    elif rollout.outdated <= rolling.partition:
        rollout.held_by = "partition"


def _replica_failure(workload: Workload | None) -> str:
    """The controllers of other kinds tell of a refusal only in events."""
    if not isinstance(workload, Replicated) or workload.spec.replicas == 0:
        return ""
    condition = find_condition(workload.status.conditions, "ReplicaFailure")
    return condition.message if condition and condition.status == "True" and condition.reason != "FailedDelete" else ""
