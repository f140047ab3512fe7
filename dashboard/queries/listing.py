"""Searching, sorting and paging, alike for every list."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import Case, Expression, F, Q, QuerySet, When

from dashboard.queries.filters import Paged

T = TypeVar("T")
QuerySetT = TypeVar("QuerySetT", bound=QuerySet[Any, Any])

Sorts = Mapping[str, Sequence[str | Expression]]


@dataclass
class Page(Generic[T]):
    items: list[T]
    count: int
    number: int
    limit: int

    @property
    def first(self) -> int:
        return (self.number - 1) * self.limit + 1

    @property
    def last(self) -> int:
        return self.first + len(self.items) - 1

    @property
    def next(self) -> int | None:
        return self.number + 1 if self.number * self.limit < self.count else None

    @property
    def previous(self) -> int:
        """A live list can shrink under its reader, so this is the last page that still exists."""
        return min(self.number - 1, -(-self.count // self.limit))


def page_of(rows: QuerySet[Any, T], asked: Paged, count: int | None = None) -> Page[T]:
    start = (asked.page - 1) * asked.limit
    items = list(rows[start : start + asked.limit])
    return Page(items, rows.count() if count is None else count, asked.page, asked.limit)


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
    """Leaves out what was not asked for."""
    return Q(**{field: value for field, value in wanted.items() if value not in ("", None)})


def distinct(rows: QuerySet[Any], field: str, most: int = 500) -> list[str]:
    return list(rows.exclude(**{field: ""}).order_by(field).values_list(field, flat=True).distinct()[:most])
