"""Why a workload is short of pods, from its status alone."""

from collections.abc import Iterator, Sequence
from typing import Any

from scheduler_core.advice.diagnosis.refusal import Answer
from scheduler_core.advice.diagnosis.titles import plain
from scheduler_core.advice.diagnosis.workload_status import ENDED, GANG, AlikeMembers, Rollout, WorkloadStatus
from scheduler_core.advice.words import counted, sentence, some
from scheduler_core.engine.reporting.reports import PodState

MOST_GROUPS = 5

_IDLE = {
    "deleted": "is being deleted",
    "complete": "has completed",
    "failed": "has failed, and starts no more pods",
    "suspended": "is suspended, so it starts no pods",
    "scheduled": "has no pods of its own: it starts a Job for each run",
}
_HELD = {
    "paused": "The rollout is paused. It goes on after `kubectl rollout resume`.",
    "partition": "The rollout stops at its partition. Lower updateStrategy.rollingUpdate.partition to go on.",
    "OnDelete": "With the strategy OnDelete, a pod gets the new template only when someone deletes it.",
}
# What one pod does, and what several do.
_DOING = {
    PodState.UNSCHEDULABLE: ("cannot be placed", "cannot be placed"),
    PodState.ERROR: ("could not be bound", "could not be bound"),
    PodState.QUEUED: ("is in the scheduler's queue", "are in the scheduler's queue"),
    PodState.GATED: ("is held back from scheduling", "are held back from scheduling"),
    PodState.WAITING_FOR_VOLUMES: ("waits for volumes or devices", "wait for volumes or devices"),
    PodState.WAITING_FOR_VICTIMS: ("waits for preempted pods to end", "wait for preempted pods to end"),
    PodState.OTHER_SCHEDULER: ("waits for another scheduler", "wait for another scheduler"),
    PodState.WOULD_FIT: ("would fit, and has no node yet", "would fit, and have no node yet"),
    PodState.BINDING: ("is being bound", "are being bound"),
    PodState.NOT_STARTED: ("has a node, and has not started", "have nodes, and have not started"),
    PodState.RUNNING: ("runs, and is not ready", "run, and are not ready"),
    PodState.TERMINATING: ("is terminating", "are terminating"),
    PodState.FINISHED: ("has finished", "have finished"),
}


def workload_answer(status: WorkloadStatus, subject: str = "It") -> Answer:
    if status.idle:
        return Answer(f"{subject} {_IDLE[status.idle]}.")
    if not (status.wanted or status.pods):
        return Answer(f"{subject} wants no pods.")
    rollout = status.rollout
    summary = f"{subject} has {min(status.ready, status.wanted):,} of {counted(status.wanted, 'pod')} ready"
    summary += f", {rollout.updated_ready or 'none'} of them with the newest template." if rollout else "."
    detail = _HELD.get(rollout.held_by, "") if rollout else ""
    return Answer(summary, detail, tuple(_obstacles(status)) if status.short else ())


def as_record(status: WorkloadStatus, notes: Sequence[str] = ()) -> dict[str, Any]:
    """The fields that `berth explain --output json` and the API give. Scripts depend on them."""
    answer, stored = workload_answer(status), ("namespace", "kind", "name", "owner", "wanted", "pods", "ready")
    names = (*stored, "short", "not_created", "refusal", "rollout", "groups")
    return {name: getattr(status, name) for name in names} | {
        "summary": f"{answer.summary} {answer.detail}".rstrip(),
        "causes": answer.obstacles,
        "notes": [*notes, *where_to_look(status)],
    }


def main_cause(status: WorkloadStatus) -> str:
    """One line for a list. It is empty for a workload that has its pods."""
    cause = next(_obstacles(status), "") if status.short else ""
    return f"In a rollout. {cause}" if cause and status.rollout and status.ready >= status.wanted else cause


def describe_members(group: AlikeMembers) -> str:
    pods = counted(group.pods, "outdated pod" if group.outdated else "pod")
    if group.ready:
        return f"{pods} {'is' if group.pods == 1 else 'are'} ready"
    cause = "" if group.state == PodState.WOULD_FIT else plain(group.cause)
    return f"{pods} {_DOING[group.state][group.pods > 1]}{cause and ': '}{cause}"


def _obstacles(status: WorkloadStatus) -> Iterator[str]:
    unready = [group for group in status.groups if not (group.ready or group.state in ENDED)]
    if status.refusal:
        yield f"The API server refuses its new pods: {status.refusal}"
    for group in unready[:MOST_GROUPS]:
        yield describe_members(group)
    if rest := sum(group.pods for group in unready[MOST_GROUPS:]):
        yield f"{counted(rest, 'more pod')} with other causes"
    if status.rollout and not status.rollout.held_by:
        yield _about_rollout(status, status.rollout)
    if status.not_created and not status.refusal:
        yield _about_missing(status, unready)


def _about_rollout(status: WorkloadStatus, rollout: Rollout) -> str:
    left = counted(rollout.outdated, "outdated pod")
    waits = status.refusal or rollout.updated_ready < rollout.updated
    if not (waits and rollout.strategy == "RollingUpdate") or status.ready > status.wanted - rollout.max_unavailable:
        return f"The rollout has {left} left to replace"
    return (
        f"The rollout waits for a new pod to be ready before it replaces any of its {left}, since maxUnavailable "
        f"allows {rollout.max_unavailable or 'none'} to be down"
    )


def _about_missing(status: WorkloadStatus, unready: list[AlikeMembers]) -> str:
    missing = f"{counted(status.not_created, 'pod')} {'has' if status.not_created == 1 else 'have'} not been created"
    if status.kind == GANG:
        return f"{missing}, and no member is placed until the gang has its minimum"
    if status.in_order and unready:
        return f"{missing}: a StatefulSet starts its pods in order, and {unready[0].examples[0]} is not ready"
    if leaving := [name for one in status.groups if one.state == PodState.TERMINATING for name in one.examples]:
        return f"{missing}. Its controller may be waiting for {some(leaving)} to terminate"
    return missing


def where_to_look(status: WorkloadStatus) -> Iterator[str]:
    """Notes for the causes that lie outside scheduling."""
    if status.refusal:
        yield _remedy_for_refusal(status)
    elif status.not_created and status.kind != GANG and not status.in_order:
        # A Deployment's ReplicaSet has the event, so `kubectl describe deployment` would not show it.
        events = f"kubectl get events --field-selector reason=FailedCreate -n {status.namespace}"
        yield f"If the missing pods do not appear, `{events}` shows what their controller says."
    for group in status.groups:
        if status.short and not group.ready and group.state == PodState.RUNNING:
            describe = f"kubectl describe pod {group.examples[0]} -n {status.namespace}"
            yield sentence(f"A pod that runs is past scheduling. `{describe}` shows its probes and restarts")
            return


def _remedy_for_refusal(status: WorkloadStatus) -> str:
    return (
        "No scheduler sees a pod that the API server refuses. The controller keeps trying, so the pods appear once the "
        f"refusal's cause is gone. `kubectl describe quota,limitrange -n {status.namespace}` shows what the namespace "
        "allows."
    )
