"""Lists of pods, and the waiting ones gathered by what they wait for."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.core.paginator import Page, Paginator
from django.db.models import Aggregate, Count, Exists, Min, OuterRef, Q, QuerySet, TextField, Window
from django.db.models.functions import Cast

from dashboard.queries.filters import NO_OWNER, NameFilter, PodFilter
from dashboard.queries.labels import selected
from dashboard.queries.listing import Sorts, distinct, equal, named, ordered, page_of, rank
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.models import DecisionRecord, PodRecord
from scheduler_core.models.mirror import PENDING_STATES
from scheduler_core.models.scoping import current_scope

EXAMPLES = 8
MOST_DELETED = 20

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
# In kube-scheduler's words, which a pod's status keeps from release to release.
_SHORTAGE = re.compile(r"Too many pods|Insufficient [\w./-]*\w")
_LACKS_ROOM = Q(cause__startswith="Insufficient ") | Q(cause="Too many pods")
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
    counts: dict[tuple[str, str], CauseCount] = {}
    for row in rows.order_by("oldest"):  # Causes that differ only in another team's name read alike.
        counts.setdefault((row["state"], row["cause"]), CauseCount(**row | {"pods": 0})).pods += row["pods"]
    return sorted(counts.values(), key=lambda count: -count.pods)


def cause_choices() -> list[str]:
    """The waiting pods' causes, and the other resources that they lack."""
    waiting = PodRecord.objects.filter(state__in=WAITING_STATES)
    messages = distinct(waiting.filter(_LACKS_ROOM), "message")
    return sorted({*distinct(waiting, "cause"), *(cause for text in messages for cause in _SHORTAGE.findall(text))})


def _with_cause(cause: str) -> Q:
    """A pod has one cause. If that is a shortage, the pod also matches each other shortage in its message."""
    if not cause:
        return Q()
    if _SHORTAGE.fullmatch(cause):
        listed = Q(message__contains=f" {cause}, ") | Q(message__contains=f" {cause}. ")
        return Q(cause=cause) | (_LACKS_ROOM & (listed | Q(message__endswith=f" {cause}.")))
    if not current_scope().limited:
        return Q(cause=cause)
    # Compares with what the reader is shown, so that a guess at a hidden name matches nothing.
    both = PodRecord.objects.values_list("cause", Cast("cause", TextField())).distinct()
    return Q(cause__in=[stored for shown, stored in both if shown == cause])


def deleted_pods(asked: PodFilter | NameFilter) -> list[PodName]:
    """Pods whose names match the search, and of which only decisions are left."""
    namespace, _, part = asked.q.rpartition("/")
    if not part:
        return []
    existing = PodRecord.objects.filter(namespace=OuterRef("namespace"), name=OuterRef("name"))
    # The index decision_by_pod alone has all that is needed, in this order, so no decision's row is read.
    decided = DecisionRecord.objects.by_another_index().alias(within=Cast("namespace", TextField()))
    decided = decided.filter(equal(within=namespace), equal(within=asked.namespace))
    names = decided.filter(~Exists(existing), name__contains=part.lower()).order_by("name", "namespace")
    return [PodName(*row) for row in names.values_list("namespace", "name").distinct()[:MOST_DELETED]]


def _in_any_state(asked: PodFilter) -> QuerySet[PodRecord]:
    owned = Q(owner="") if asked.owner == NO_OWNER else equal(owner=asked.owner)
    wanted = equal(namespace=asked.namespace, node=asked.node, gang=asked.gang)
    return selected(PodRecord.objects.filter(named(asked.q), wanted, owned, _with_cause(asked.cause)), asked.selector)


def _matching(asked: PodFilter) -> QuerySet[PodRecord]:
    rows = _in_any_state(asked)
    return rows if asked.state == "all" else rows.filter(state__in=states_meant(asked))


def _grouped(rows: QuerySet[PodRecord], *fields: str) -> QuerySet[PodRecord, Any]:
    gathered: QuerySet[PodRecord, Any] = rows.values(*fields).annotate(pods=Count("*"), oldest=Min("created"))
    return gathered


def _by_creation_time(sort: str) -> str:
    """Sorting by age is sorting by creation time in reverse."""
    return {"age": "-age", "-age": "age"}.get(sort, sort)
