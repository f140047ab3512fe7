"""The history of decisions. It is paged by key and never counted, so its size does not matter."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import IntegerField, Subquery, TextField
from django.db.models.functions import Cast

from dashboard.queries.filters import DecisionFilter
from scheduler_core.advice.scope.scope import WHOLE_CLUSTER
from scheduler_core.engine.reporting.reports import Outcome
from scheduler_core.models import DecisionRecord
from scheduler_core.models.decisions import DecisionQuerySet
from scheduler_core.models.scoping import current_scope, reading_as

RARE_OUTCOMES = (Outcome.PREEMPTING, Outcome.ERROR, Outcome.WOULD_FIT)


class DecisionPage(NamedTuple):
    items: list[DecisionRecord]
    next: int | None  # The cursor of the next older page.


def list_decisions(asked: DecisionFilter) -> DecisionPage:
    rows = list(_matching(asked).without_evidence()[: asked.limit + 1])
    return DecisionPage(rows[: asked.limit], rows[-2].id if len(rows) > asked.limit else None)


def oldest_kept() -> datetime | None:
    oldest = DecisionRecord.objects.only("id").last()
    return oldest.at if oldest else None


def _matching(asked: DecisionFilter) -> DecisionQuerySet:
    namespace, _, name = asked.pod.rpartition("/")
    # Without statistics SQLite takes any index that applies. Casting the other columns leaves it only the index of
    # the most selective one. A team's namespaces are taken to have fewer rows than a common outcome or a revision.
    rarest_first = {"name": name, "node": asked.node, "outcome": asked.outcome, "revision": asked.revision}
    wanted = [(column, value) for column, value in rarest_first.items() if value not in ("", None)]
    is_rare = name or asked.node or asked.outcome in RARE_OUTCOMES
    rows: DecisionQuerySet = DecisionRecord.objects.by_another_index() if is_rare else DecisionRecord.objects.all()
    if namespace:
        wanted.insert(len(wanted) if is_rare else 0, ("namespace", namespace))
    indexed = 0 if current_scope().limited and not is_rare else 1
    for column, value in wanted[indexed:]:
        hidden = Cast(column, IntegerField() if column == "revision" else TextField())
        rows = rows.alias(**{f"plain_{column}": hidden}).filter(**{f"plain_{column}": value})
    rows = rows.filter(**dict(wanted[:indexed]))
    if asked.since:
        rows = rows.since(asked.since)
    if asked.before:
        rows = rows.before(asked.before)
    if asked.cursor is not None:
        rows = rows.filter(id__lt=asked.cursor)
    if asked.revision is not None and "revision" not in dict(wanted[:indexed]):
        # A revision's rows lie together in time, which bounds the search.
        with reading_as(WHOLE_CLUSTER):
            ids = DecisionRecord.objects.filter(revision=asked.revision).values("id")
        rows = rows.filter(id__gte=Subquery(ids.order_by("id")[:1]), id__lte=Subquery(ids.order_by("-id")[:1]))
    return rows
