"""Queues, at the same paths as their pages."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router
from ninja.errors import HttpError
from pydantic import Field

from dashboard.access.scopes import scoped
from dashboard.api.records import paged
from dashboard.api.schemas import AMOUNTS, CountedItems, Out
from dashboard.queries.activity import PERIODS, queue_activity
from dashboard.queries.filters import Paged, QueueFilter, Text
from dashboard.queries.listing import page_of
from dashboard.queries.queues import QueueOverview, line_of
from scheduler_core.engine.reporting.reports import PodState

router = Router()


class QueueOut(Out):
    name: str
    parent: str
    weight: float
    guarantee: dict[str, int] = Field(description=AMOUNTS)
    limit: dict[str, int]
    use: dict[str, int] = Field(description="With that of the queues below it")
    share: float = Field(description="The largest part that it uses of any one resource of the cluster")
    waiting: int = Field(description="Its own pods, without those of the queues below it")


class LoanPartyOut(Out):
    queue: str = Field(description="Empty for other teams' queues")
    amount: int


class LoanOut(Out):
    resource: str
    amount: int = Field(description="The most that the lenders could take back")
    borrowers: list[LoanPartyOut] = Field(description="With what each uses beyond its guarantee")
    lenders: list[LoanPartyOut] = Field(description="With what each leaves idle of its guarantee")


class WaitingUnitOut(Out):
    queue: str
    namespace: str
    kind: str = Field(description="`pod` or `gang`")
    name: str
    pods: int
    priority: int
    since: datetime
    state: PodState
    cause: str
    message: str = Field(description="Of its last attempt")


class QueueSlotOut(Out):
    start: datetime
    bound: int
    mean_wait_seconds: float | None
    victims: int = Field(description="The queue's pods that Berth evicted")


class QueuesOut(CountedItems[QueueOut]):
    loans: list[LoanOut]


class QueueDetailOut(Out):
    queue: QueueOut
    children: list[str]
    loans: list[LoanOut]
    line: CountedItems[WaitingUnitOut] = Field(description="With the units of the queues below it")
    history: list[QueueSlotOut] = Field(description="Oldest first")


@router.get("/queues/", response=QueuesOut)
@scoped
def queues(request: HttpRequest, asked: Query[Paged]) -> dict[str, Any]:
    """Each parent comes just before its children."""
    overview = QueueOverview.read()
    records = [queue.record for queue in overview.queues.values()]
    return paged(request, page_of(records, asked)) | {"loans": overview.loans}


@router.get("/queues/{name}/", response=QueueDetailOut)
@scoped
def queue(request: HttpRequest, name: Text, asked: Query[QueueFilter]) -> dict[str, Any]:
    """What the queue uses and borrows, what waits in it and why, and its waits and evictions over time."""
    overview = QueueOverview.read()
    if (found := overview.queues.get(name)) is None:
        raise HttpError(404, "The policy has no such queue.")
    names = overview.below(found)
    return {
        "queue": found.record,
        "children": [child.name for child in found.children if child.name in overview.queues],
        "loans": overview.loans_of(found),
        "line": paged(request, line_of(names, asked)),
        "history": queue_activity(names, PERIODS[asked.period]).slots,
    }
