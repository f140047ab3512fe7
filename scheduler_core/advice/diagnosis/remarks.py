"""Remarks that follow a pod's verdict: room for its replicas, preemption, and what its scheduler says."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.advice.words import clipped, some
from scheduler_core.cluster.cluster import ANY_NODE
from scheduler_core.engine.scheduling.gangs.wording import BROKEN_GANG, ROOM_KEPT
from scheduler_core.engine.scheduling.preemption.handle import foretell_preemption
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.objects.pod_parts import DEFAULT_SCHEDULER
from scheduler_core.objects.workloads import CronJob, Job, Workload, size_of
from scheduler_core.policy.policy import Policy


def remarks(verdict: Verdict, policy: Policy, template: Workload | None, placed: bool) -> Iterator[str]:
    """`template` is the workload that the pod stands for. A `placed` pod was judged as if it had no node."""
    pod = verdict.pod
    if template and not size_of(template):
        suspended = isinstance(template, Job | CronJob) and template.spec.suspend
        yield "It is suspended." if suspended else "It is scaled to 0."
    if template and verdict.fits and (gang := policy.gang_of(pod, verdict.cluster)):
        yield f"Its pods form the gang {gang.name}. To see whether the whole gang starts, run berth simulate --apply."
    if not (placed or pod.pending or template):
        yield f"It waits for no scheduler: it {'is being deleted' if pod.deleting else 'has finished'}."
    if verdict.fits and (nominated := pod.status.nominated_node_name) not in ("", ANY_NODE):
        yield f"It is nominated to {nominated}."
    elif not (verdict.fits or placed):
        yield from _preemption(verdict, policy)
    yield from _scheduler(verdict, policy, waiting=bool(pod.pending and not (template or placed)))


def room_for_replicas(verdict: Verdict, template: Workload | None, alike: int) -> Iterator[str]:
    """For a pod that fits, and that stands for `alike` pods or for a `template`."""
    replicas = size_of(template) if template else alike
    if replicas > 1 and (room := _replicas_with_room(verdict)) < replicas:
        yield f"That holds for one pod alone. The nodes have room for at most {room:,} of the {replicas:,} pods."


def _replicas_with_room(verdict: Verdict) -> int:
    free = verdict.cluster.usage.free
    copies = [free(resource)[verdict.rows] // amount for resource, amount in verdict.pod.requests.items()]
    # A node that fits takes at least one, even if it lacks a resource that the policy ignores.
    return int(np.maximum(np.min(copies, axis=0), 1).sum())


def _preemption(verdict: Verdict, policy: Policy) -> Iterator[str]:
    record = foretell_preemption(verdict.pod, policy, verdict.cluster)
    if isinstance(record, str):
        yield from filter(None, [record])
    else:
        victims = some([f"{victim.namespace}/{victim.name} (priority {victim.priority})" for victim in record.victims])
        broken = sorted({budget for victim in record.victims for budget in victim.broken_budgets})
        words = f"Preemption would make room on {record.node} by evicting {victims}"
        words += f", against the disruption budget {some(broken)}" if broken else ""
        if verdict.pod.spec.preemption_policy == "Never":
            yield f"{words}, but its preemptionPolicy is Never."
        else:
            yield f"{words}. A scheduler does that by itself, so the pod needs a fix only if you want to prevent it."


def _scheduler(verdict: Verdict, policy: Policy, waiting: bool) -> Iterator[str]:
    name, condition = verdict.pod.spec.scheduler_name, verdict.pod.scheduled_condition
    if name not in policy.profiles:
        yield f"Its scheduler is {name}. Berth has judged it by the rules of an unmodified kube-scheduler."
    if verdict.pod.spec.scheduling_gates:
        return
    if waiting and condition and condition.message:
        said, is_broken, remedy = " ".join(condition.message.split()).partition(f" {BROKEN_GANG}")
        first, _, on_preemption = said.partition(" preemption: ")
        yield f"Its scheduler last said: {clipped(first)}"
        if verdict.fits and ROOM_KEPT in first:
            yield "So the pod waits for that gang to start. Only a pod of higher priority may take the gang's room."
        elif verdict.fits:
            yield "Either the cluster has changed since, or that scheduler has rules of its own: give them as --policy."
        if on_preemption and name in policy.profiles:  # Only the running Berth knows of a hold or a pause.
            yield f"Of preemption it said: {clipped(on_preemption)}"
        if is_broken:
            yield f"{BROKEN_GANG}{remedy}"
    elif waiting and verdict.pod.metadata.uid and (verdict.fits or name != DEFAULT_SCHEDULER):
        yield f"No scheduler has answered it yet. Is one named {name} running?"
    elif not verdict.fits:
        yield f"Its scheduler would say: {clipped(verdict.message)}"
