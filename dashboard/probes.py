"""/healthz and /readyz. They are middleware, as a kubelet has no login, no TLS, and a pod's address for a host."""

from django.db import Error
from django.http import HttpRequest, HttpResponse

from dashboard.access.middleware import Handler
from dashboard.queries.situation import Situation
from scheduler_core.models import Worker


def answer_probes(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path == "/healthz":
            return _answer("")
        if request.path == "/readyz":
            return _answer(_why_not_ready())
        return get_response(request)

    return middleware


def _why_not_ready() -> str:
    try:
        if Worker.objects.warm().exists():
            return ""
        # Not the folder's name, since this answer needs no login.
        return "the disk is full" if Situation.read().full_disk else "no worker is synced and making progress"
    except Error:
        return "the database does not answer"


def _answer(problem: str) -> HttpResponse:
    response = HttpResponse(f"{problem or 'ok'}\n", status=503 if problem else 200, content_type="text/plain")
    response._has_been_logged = True  # type: ignore[attr-defined]  # Or Django logs each 503 as an error.
    return response
