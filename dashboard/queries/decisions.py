"""The history of decisions. It is paged by key and never counted, so its size does not matter."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import IntegerField, Subquery, TextField
from django.db.models.functions import Cast

from dashboard.queries.filters import DecisionFilter
from dashboard.queries.listing import equal
from scheduler_core.models import DecisionRecord
from scheduler_core.models.decisions import DecisionQuerySet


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
    rows = DecisionRecord.objects.all()
    if asked.since:
        rows = rows.since(asked.since)
    if asked.before:
        rows = rows.before(asked.before)
    if asked.cursor is not None:
        rows = rows.filter(id__lt=asked.cursor)
    if asked.outcome and asked.revision is not None:
        # Either may match nearly every row. A revision's rows lie together in time, which bounds the search.
        ids = DecisionRecord.objects.filter(revision=asked.revision).values("id")
        rows = rows.filter(id__gte=Subquery(ids.order_by("id")[:1]), id__lte=Subquery(ids.order_by("-id")[:1]))
    namespace, _, name = asked.pod.rpartition("/")
    rows = rows.filter(equal(namespace=namespace))
    # Without statistics SQLite takes any index that applies. Casting the other columns leaves it only the index of
    # the most selective one.
    rarest_first = {"name": name, "node": asked.node, "outcome": asked.outcome, "revision": asked.revision}
    wanted = [(column, value) for column, value in rarest_first.items() if value not in ("", None)]
    for column, value in wanted[1:]:
        hidden = Cast(column, IntegerField() if column == "revision" else TextField())
        rows = rows.alias(**{f"plain_{column}": hidden}).filter(**{f"plain_{column}": value})
    return rows.filter(**dict(wanted[:1]))
