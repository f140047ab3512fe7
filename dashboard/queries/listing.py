"""Searching, sorting and paging, alike for every list."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from django.core.paginator import EmptyPage, Page, Paginator
from django.db.models import Case, Expression, F, Q, QuerySet, When

from dashboard.queries.filters import Paged

T = TypeVar("T")
QuerySetT = TypeVar("QuerySetT", bound=QuerySet[Any, Any])

Sorts = Mapping[str, Sequence[str | Expression]]


def page_of(rows: QuerySet[Any, T] | Sequence[T], asked: Paged, count: int | None = None) -> Page[T]:
    """Give `count` if it is known, to save a query. A page past the end is empty, since a live list can shrink."""
    paginator = Paginator(rows, asked.limit)
    if count is not None:
        paginator.count = count
    try:
        return paginator.page(asked.page)
    except EmptyPage:
        return Page([], asked.page, paginator)


def ordered(rows: QuerySetT, sort: str, sorts: Sorts, *ties: str) -> QuerySetT:
    """`sort` is a key of `sorts`, with a minus to reverse it. Rows that lack the value come last either way."""
    terms = [F(term) if isinstance(term, str) else term for term in sorts[sort.removeprefix("-")]]
    descending = sort.startswith("-")
    return rows.order_by(*((term.desc if descending else term.asc)(nulls_last=True) for term in terms), *ties)


def rank(states: Iterable[str]) -> Case:
    return Case(*(When(state=state, then=place) for place, state in enumerate(states)))


def named(text: str) -> Q:
    """Part of a name, or `namespace/name` as kubectl and the pages print it."""
    namespace, _, name = text.rpartition("/")
    return equal(namespace=namespace) & (Q(name__icontains=name) if name else Q())


def equal(**wanted: object) -> Q:
    """A condition for each value that is not empty."""
    return Q(**{field: value for field, value in wanted.items() if value not in ("", None)})


def distinct(rows: QuerySet[Any], field: str, most: int = 500) -> list[str]:
    return list(rows.exclude(**{field: ""}).order_by(field).values_list(field, flat=True).distinct()[:most])
