"""Reads a page's parameters."""

from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from pydantic import ValidationError

from dashboard.queries.filters import ListFilter

FilterT = TypeVar("FilterT", bound=ListFilter)


def read_filter(request: HttpRequest, kind: type[FilterT]) -> tuple[FilterT, dict[str, Any]]:
    """Also gives the page's context. A bad parameter is left out and named in a banner; the others still apply."""
    given = request.GET.dict()
    try:
        asked, ignored = kind.model_validate(given), {}
    except ValidationError as error:
        ignored = {str(one["loc"][0]): one["msg"].removeprefix("Value error, ") for one in error.errors()}
        asked = kind.model_validate({name: value for name, value in given.items() if name not in ignored})
    return asked, {"asked": asked, "ignored": ignored}


def unknown(request: HttpRequest, kind: str, name: str) -> HttpResponse:
    """The page is live, so it turns into the object's own once there is one."""
    return render(request, "pages/unknown.html", {"kind": kind, "name": name}, status=404)
