"""The list of workloads, and all that is stored about one."""

from dataclasses import dataclass
from typing import NamedTuple

from django.core.paginator import Page
from django.db.models import Count, Q

from dashboard.queries.filters import WorkloadFilter
from dashboard.queries.listing import Sorts, equal, named, ordered, page_of
from dashboard.queries.pod import answer_about
from dashboard.queries.pods import WAITING_STATES
from scheduler_core.advice.diagnosis.refusal import Answer
from scheduler_core.advice.diagnosis.workload_status import AlikeMembers, WorkloadStatus
from scheduler_core.models import DecisionRecord, PodRecord, WorkloadRecord
from scheduler_core.models.mirror import workload_key
from scheduler_core.objects.workloads import WorkloadRef

MOST_EXPLAINED = 5  # Each costs a query and the reading of a decision.
MOST_OWNED = 20

_SORTS: Sorts = {"short": ["short"], "name": ["namespace", "name"], "kind": ["kind"], "wanted": ["wanted"]}


class ExplainedGroup(NamedTuple):
    members: AlikeMembers
    answer: Answer | None  # About the first of its examples.


@dataclass
class WorkloadDetail:
    status: WorkloadStatus
    groups: list[ExplainedGroup]
    owned: list[WorkloadRecord]  # Such as a CronJob's Jobs.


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
    answers = {}
    for pod in PodRecord.objects.filter(namespace=ref.namespace, name__in=waiting):
        decision = DecisionRecord.objects.of_pod(pod.namespace, pod.name).filter(pod_uid=pod.uid).first()
        answers[pod.name] = answer_about(pod, decision)
    groups = [ExplainedGroup(group, answers.get(group.examples[0])) for group in status.groups]
    owned = WorkloadRecord.objects.filter(namespace=ref.namespace, owner=f"{status.kind}/{status.name}")
    return WorkloadDetail(status, groups, list(owned.order_by("-short", "-name")[:MOST_OWNED]))
