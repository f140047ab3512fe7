"""/api/v1/: who may call it, and what it is made of."""

from http import HTTPStatus
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI
from ninja.security import HttpBearer, django_auth

from dashboard.access.scopes import in_callers_scope, personal
from dashboard.advice import api as advice
from dashboard.api import overview, queues, records, workloads
from scheduler_core.models import ApiToken


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        return ApiToken.holder_of(token)


# The schema is an operation like any other, so that it too needs a login or a token.
api = NinjaAPI(title="Berth", version="1", urls_namespace="api", auth=[Token(), django_auth], openapi_url=None)
api.add_decorator(in_callers_scope)
api.add_router("", overview.router)
api.add_router("", records.router)
api.add_router("", workloads.router)
api.add_router("", queues.router)
api.add_router("", advice.router)


@api.exception_handler(PermissionDenied)
def forbidden(request: HttpRequest, refusal: Exception) -> HttpResponse:
    return JsonResponse({"detail": str(refusal)}, status=HTTPStatus.FORBIDDEN)


@api.get("/openapi.json", include_in_schema=False)
@personal
def openapi(request: HttpRequest) -> dict[str, Any]:
    schema = api.get_openapi_schema()
    schema["components"]["schemas"].update(advice.STRUCT_SCHEMAS)
    return schema


def api_urls() -> tuple[list[Any], str, str]:
    """The API answers 401 for itself, where the login middleware would redirect a script to a form."""
    patterns, application, namespace = api.urls
    for pattern in patterns:
        assert pattern.callback, "ninja nests no patterns"
        login_not_required(pattern.callback)
        pattern.callback.authenticates_itself = True  # type: ignore[attr-defined]
    return patterns, application, namespace
