"""Each pod's status writes."""

from django.core.paginator import Page

from dashboard.queries.filters import LedgerFilter
from dashboard.queries.listing import Sorts, equal, named, ordered, page_of
from scheduler_core.models import LedgerRecord

_SORTS: Sorts = {
    "due": ["due_at"],
    "name": ["namespace", "name"],
    "written": ["written"],
    "unchanged": ["unchanged"],
    "held_back": ["held_back"],
}


def list_ledger(asked: LedgerFilter) -> Page[LedgerRecord]:
    rows = LedgerRecord.objects.filter(named(asked.q), equal(namespace=asked.namespace))
    return page_of(ordered(rows, asked.sort, _SORTS, "-held_back", "-unchanged", "namespace", "name", "uid"), asked)


def count_held() -> int:
    return LedgerRecord.objects.exclude(held_text="").count()
