"""The list of workloads, and all that is stored about one."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from django.core.paginator import Page
from django.db.models import Count, Q
from django.db.models.functions import Length

from dashboard.queries.filters import Paged, WorkloadFilter
from dashboard.queries.listing import Sorts, equal, named, ordered, page_of
from dashboard.queries.pod import answer_about, watch
from dashboard.queries.pods import WAITING_STATES
from dashboard.queries.situation import Situation
from scheduler_core.advice.diagnosis.refusal import Answer
from scheduler_core.advice.diagnosis.workload_events import EventKind
from scheduler_core.advice.diagnosis.workload_status import AlikeMembers, WorkloadStatus
from scheduler_core.engine.scheduling.gangs.domains import DomainRoom
from scheduler_core.models import DecisionRecord, PodRecord, WorkloadEvent, WorkloadRecord
from scheduler_core.models.mirror import workload_key
from scheduler_core.objects.workloads import WorkloadRef

MOST_EXPLAINED = 5  # Each costs a query and the reading of a decision.
MOST_OWNED = 20
MOST_EVENTS = 20

_SORTS: Sorts = {"short": ["short"], "name": ["namespace", "name"], "kind": ["kind"], "wanted": ["wanted"]}


class ExplainedGroup(NamedTuple):
    members: AlikeMembers
    answer: Answer | None  # About the first of its examples.


@dataclass
class WorkloadDetail:
    status: WorkloadStatus
    groups: list[ExplainedGroup]
    owned: list[WorkloadRecord]  # Such as a CronJob's Jobs.
    events: list[WorkloadEvent]  # Newest first, also of earlier workloads with this name.
    domains: list[DomainRoom]  # Of a waiting gang.
    changed_at: datetime | None  # As `PodDetail.changed_at`, for its waiting pods.
    situation: Situation


def list_workloads(asked: WorkloadFilter) -> Page[WorkloadRecord]:
    rows = WorkloadRecord.objects.filter(named(asked.q), equal(namespace=asked.namespace, kind__iexact=asked.kind))
    rows = rows.filter(short__gt=0) if asked.short else rows
    return page_of(ordered(rows, asked.sort, _SORTS, "namespace", "name", "key"), asked)


def count_short() -> tuple[int, int]:
    """How many workloads are short of pods, and how many there are."""
    counts = WorkloadRecord.objects.aggregate(lacking=Count("key", filter=Q(short__gt=0)), total=Count("key"))
    return counts["lacking"], counts["total"]


def workload_detail(ref: WorkloadRef) -> WorkloadDetail | None:
    if (record := WorkloadRecord.objects.filter(key=workload_key(ref)).first()) is None:
        return None
    status = record.status
    waiting = [group.examples[0] for group in status.groups if group.state in WAITING_STATES][:MOST_EXPLAINED]
    answers, rechecks, changes, situation = {}, [], [], Situation.read()
    for pod in PodRecord.objects.filter(namespace=ref.namespace, name__in=waiting):
        decision = DecisionRecord.objects.of_pod(pod.namespace, pod.name).filter(pod_uid=pod.uid).first()
        watched = watch(pod)
        recheck = watched.recheck if watched and situation.up_to_date else None
        answers[pod.name] = answer_about(pod, decision, recheck)
        if watched and watched.changed_at and recheck:
            rechecks.append(recheck)
            changes.append(watched.changed_at)
    groups = [ExplainedGroup(group, answers.get(group.examples[0])) for group in status.groups]
    owned = WorkloadRecord.objects.filter(namespace=ref.namespace, owner=f"{status.kind}/{status.name}")
    return WorkloadDetail(
        status,
        groups,
        list(owned.order_by("-short", "-name")[:MOST_OWNED]),
        _timeline(record.key),
        next((recheck.domains for recheck in rechecks if recheck.domains), []),
        None if situation.in_a_burst else max(changes, default=None),
        situation,
    )


def members_of_gang(status: WorkloadStatus, asked: Paged) -> Page[PodRecord]:
    """In the order of their numbers, so train-2 comes before train-10."""
    members = PodRecord.objects.filter(namespace=status.namespace, gang=status.name)
    return page_of(members.order_by(Length("name"), "name", "uid"), asked)


def _timeline(key: str) -> list[WorkloadEvent]:
    """Each new leader finds a waiting workload's cause anew, so of equal events in a row only the first is shown."""
    events = WorkloadEvent.objects.filter(key=key)[: 5 * MOST_EVENTS]
    runs = groupby(events, lambda event: event.text if event.kind == EventKind.HELD_UP else event.id)
    return [list(run)[-1] for _, run in runs][:MOST_EVENTS]
