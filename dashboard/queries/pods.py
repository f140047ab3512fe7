"""Lists of pods, and the waiting ones gathered by what they wait for."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.core.paginator import Page, Paginator
from django.db.models import Aggregate, Count, Min, Q, QuerySet, Window

from dashboard.queries.filters import NO_OWNER, PodFilter
from dashboard.queries.labels import selected
from dashboard.queries.listing import Sorts, equal, named, ordered, page_of, rank
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.models import PodRecord
from scheduler_core.models.mirror import PENDING_STATES

EXAMPLES = 8

_MOST_URGENT = (
    PodState.UNSCHEDULABLE,
    PodState.ERROR,
    PodState.WOULD_FIT,
    PodState.WAITING_FOR_VICTIMS,
    PodState.WAITING_FOR_VOLUMES,
)
WAITING_STATES = tuple(dict.fromkeys((*_MOST_URGENT, *PENDING_STATES, PodState.NOT_STARTED)))
STATES_BY_URGENCY = tuple(dict.fromkeys((*WAITING_STATES, *PodState)))

_STATE_SETS: dict[str, tuple[str, ...]] = {"waiting": WAITING_STATES, "pending": PENDING_STATES, "all": tuple(PodState)}
_GROUPED_BY = ("state", "cause", "namespace", "owner")
_SORTS: Sorts = {"state": [rank(STATES_BY_URGENCY)], "cause": ["cause"]}


class JoinedNames(Aggregate):
    """A group's names with slashes between them, which no name can hold."""

    function = "STRING_AGG"
    template = "%(function)s(%(expressions)s, '/')"

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, function="GROUP_CONCAT", **extra)


class PodName(NamedTuple):
    namespace: str
    name: str


@dataclass
class SimilarPods:
    state: str
    cause: str
    namespace: str
    owner: str
    pods: int
    oldest: datetime
    message: str  # Of one pod of the group.
    examples: list[PodName]

    @classmethod
    def of(cls, row: dict[str, Any]) -> "SimilarPods":
        examples = [PodName(row["namespace"], name) for name in sorted(row["names"].split("/"))[:EXAMPLES]]
        return cls(examples=examples, **{name: row[name] for name in (*_GROUPED_BY, "pods", "oldest", "message")})

    @property
    def key(self) -> tuple[str, ...]:
        return self.state, self.cause, self.namespace, self.owner


@dataclass
class CauseCount:
    state: str
    cause: str
    pods: int
    oldest: datetime


def states_meant(asked: PodFilter) -> tuple[str, ...]:
    return _STATE_SETS.get(asked.state, (asked.state,))


def count_by_state(asked: PodFilter) -> dict[str, int]:
    """Counts the pods that match every filter but that of the state."""
    counts = dict(_in_any_state(asked).values_list("state").annotate(count=Count("*")))
    return {state: counts[state] for state in STATES_BY_URGENCY if state in counts}


def list_pods(asked: PodFilter, count: int | None = None) -> Page[PodRecord]:
    sorts = {**_SORTS, "name": ["namespace", "name"], "pods": ["owner"], "age": ["created"]}
    rows = ordered(_matching(asked), _by_creation_time(asked.sort), sorts, "namespace", "name", "uid")
    return page_of(rows, asked, count)


def group_pods(asked: PodFilter) -> Page[SimilarPods]:
    sorts = {**_SORTS, "name": ["namespace", "owner"], "pods": ["pods"], "age": ["oldest"]}
    gathered = _grouped(_matching(asked), *_GROUPED_BY).annotate(message=Min("message"), names=JoinedNames("name"))
    # Counting the groups in the same pass halves the work.
    rows = ordered(
        gathered.annotate(groups=Window(Count("*"))),
        _by_creation_time(asked.sort),
        sorts,
        "-pods",
        "oldest",
        *_GROUPED_BY,
    )
    found = list(rows[(asked.page - 1) * asked.limit : asked.page * asked.limit])
    count = found[0]["groups"] if found else gathered.count()
    paginator: Paginator[Any] = Paginator(range(count), asked.limit)
    return Page([SimilarPods.of(row) for row in found], asked.page, paginator)


def causes() -> list[CauseCount]:
    """Counts the waiting pods by state and cause, the commonest first."""
    rows = _grouped(PodRecord.objects.filter(state__in=WAITING_STATES), "state", "cause")
    return [CauseCount(**row) for row in rows.order_by("-pods", "oldest")]


def _in_any_state(asked: PodFilter) -> QuerySet[PodRecord]:
    owned = Q(owner="") if asked.owner == NO_OWNER else equal(owner=asked.owner)
    wanted = equal(namespace=asked.namespace, cause=asked.cause, node=asked.node, gang=asked.gang)
    return selected(PodRecord.objects.filter(named(asked.q), wanted, owned), asked.selector)


def _matching(asked: PodFilter) -> QuerySet[PodRecord]:
    rows = _in_any_state(asked)
    return rows if asked.state == "all" else rows.filter(state__in=states_meant(asked))


def _grouped(rows: QuerySet[PodRecord], *fields: str) -> QuerySet[PodRecord, Any]:
    gathered: QuerySet[PodRecord, Any] = rows.values(*fields).annotate(pods=Count("*"), oldest=Min("created"))
    return gathered


def _by_creation_time(sort: str) -> str:
    """Sorting by age is sorting by creation time in reverse."""
    return {"age": "-age", "-age": "age"}.get(sort, sort)
