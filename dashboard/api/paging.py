"""Every list has `items`, and in `next` the address of the page that follows."""

from typing import Any, Generic, TypeVar

from django.http import HttpRequest

from dashboard.api.schemas import Out
from dashboard.queries.listing import Page

T = TypeVar("T", bound=Out)


class Items(Out, Generic[T]):
    items: list[T]
    next: str | None


class CountedItems(Items[T], Generic[T]):
    count: int


def paged(request: HttpRequest, page: Page[Any]) -> dict[str, Any]:
    return {"items": page.items, "count": page.count, "next": following(request, "page", page.next)}


def following(request: HttpRequest, parameter: str, value: int | None) -> str | None:
    if value is None:
        return None
    query = request.GET.copy()
    query[parameter] = str(value)
    return request.build_absolute_uri(f"{request.path}?{query.urlencode()}")
