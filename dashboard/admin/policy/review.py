"""Checks a revision before it is activated, and tells which revision each worker runs."""

from collections.abc import Iterator
from typing import NamedTuple

from django.conf import settings
from django.db.models import Count

from scheduler_core.advice.words import counted
from scheduler_core.errors import BadInput
from scheduler_core.models import PodRecord, PolicyRevision, Worker
from scheduler_core.policy.loading import Policy, parse_policy
from scheduler_core.policy.pool import confined_to, spelled
from scheduler_core.worker.options import Options


class Review(NamedTuple):
    refusal: str
    warnings: list[str]


class WorkerState(NamedTuple):
    worker: Worker
    state: str
    tone: str
    detail: str = ""


def check_runnable(policy: Policy) -> None:
    """Refuses a policy that a running worker would refuse. With none, it asks the last worker, or a default one."""
    for worker in Worker.objects.alive() or Worker.objects.all()[:1] or [Worker()]:
        Options(
            source=Worker.Source(worker.source),
            observe=worker.observe,
            replace_default_scheduler=worker.replace_default_scheduler,
            needs_election=worker.needs_election,
        ).check(policy)


def review(revision: PolicyRevision, active: PolicyRevision | None) -> Review:
    try:
        policy = parse_policy(revision.document)
        check_runnable(policy)
    except BadInput as error:
        return Review(str(error), [])
    warnings = list(policy.warnings)
    if confined_to(pool := settings.BERTH_NODE_POOL, policy) is not policy:
        warnings.append(f"Berth will still use only the nodes with {spelled(pool)}, which BERTH_NODE_POOL names.")
    if active and revision.pk > active.pk and revision.parent_id != active.pk:
        # Being a descendant of the active revision is not enough: the parent may be the one that was rolled back.
        warnings.append(
            f"This was not made from the active {str(active).lower()}, so it may undo a change or a rollback."
        )
    if before := readable(active):
        warnings += [*_stranded_pods(before, policy), *_restart_warnings(before, policy)]
    return Review("", warnings)


def worker_states(active: PolicyRevision | None) -> list[WorkerState]:
    workers = list(Worker.objects.alive().order_by("-leading", "name"))
    first_revisions = PolicyRevision.objects.in_bulk({worker.started_with_revision for worker in workers})
    started_with = {number: readable(revision) for number, revision in first_revisions.items()}
    policy = readable(active)

    def state_of(worker: Worker) -> WorkerState:
        if active and worker.revision != active.pk:
            if worker.policy_error:
                return WorkerState(worker, "Refused it", "bad", worker.policy_error)
            return WorkerState(worker, "Catching up", "info")
        first = started_with.get(worker.started_with_revision)
        if first and policy and (stale := _needing_restart(first, policy)):
            return WorkerState(worker, "Needs a restart", "warn", f"It still has the {stale} that it started with.")
        return WorkerState(worker, "Up to date", "good")

    return [state_of(worker) for worker in workers]


def readable(revision: PolicyRevision | None) -> Policy | None:
    """None if this version of Berth refuses the revision. The admin must still open, so that it can be replaced."""
    try:
        return parse_policy(revision.document) if revision else None
    except BadInput:
        return None


def _stranded_pods(before: Policy, after: Policy) -> Iterator[str]:
    pods = PodRecord.objects.pending().filter(scheduler_name__in=before.profiles.keys() - after.profiles.keys())
    for name, count in pods.values_list("scheduler_name").annotate(Count("pk")).order_by("scheduler_name"):
        yield (
            f"It removes the profile {name}, which is used by {counted(count, 'pending pod')}. "
            "Berth will not place them, and a pod's schedulerName cannot be edited."
        )


def _restart_warnings(before: Policy, after: Policy) -> Iterator[str]:
    if changed := _needing_restart(before, after):
        yield f"The change to {changed} takes effect only when a worker restarts."
    if lease_of(before) != lease_of(after):
        yield "It names another Lease. Stop every worker to switch, since new ones wait for those with the old Lease."


def _needing_restart(before: Policy, after: Policy) -> str:
    old, new = _read_at_start(before), _read_at_start(after)
    return " and ".join(name for name in old if old[name] != new[name])


def _read_at_start(policy: Policy) -> dict[str, object]:
    """The effective values, so that writing out a default does not call for a restart."""
    election = policy.election
    timing = election.lease_seconds, election.renew_seconds, election.retry_seconds
    return {
        "clientConnection": (policy.client.qps, policy.client.burst),
        "leaderElection": (election.leader_elect, lease_of(policy), timing),
    }


def lease_of(policy: Policy) -> tuple[str, str]:
    return policy.election.resource_namespace, policy.election.resource_name
