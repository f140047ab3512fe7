"""Error pages that name a cause which the reader can mend. Django calls these while it handles the exception."""

import sys
from http import HTTPStatus

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

from scheduler_core.advice.what_if.scenario import LARGEST_MANIFEST
from scheduler_core.full_disk import full_disk_behind


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        remedy = "If the name is Berth's, add it to the setting BERTH_ALLOWED_HOSTS. An IP address always works."
        return _explain(request, HTTPStatus.BAD_REQUEST, "Berth does not answer to this host name.", remedy)
    if isinstance(exception, RequestDataTooBig):
        remedy = f"A manifest may have {LARGEST_MANIFEST >> 20} MiB. For a larger one, run berth simulate --apply FILE."
        return _explain(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.", remedy)
    # Django reports a session that it could not save as a bad request.
    return _full_disk(request, exception) or defaults.bad_request(request, exception)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        remedy = "/api/v1/openapi.json lists the routes."
        return _explain(request, HTTPStatus.NOT_FOUND, "The API has no such route.", remedy)
    return defaults.page_not_found(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    return _full_disk(request, sys.exception()) or defaults.server_error(request)


def _full_disk(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    if not (problem := full_disk_behind(error, settings.BERTH_DATA_DIR)):
        return None
    remedy = "Berth cannot store a login or a change until there is room. Free some space, and try again."
    return _explain(request, HTTPStatus.INSUFFICIENT_STORAGE, problem, remedy)


def _explain(request: HttpRequest, status: HTTPStatus, problem: str, remedy: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": f"{problem} {remedy}"}, status=status)
    return HttpResponse(render_to_string("problem.html", {"problem": problem, "remedy": remedy}), status=status)
