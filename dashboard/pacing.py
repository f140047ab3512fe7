"""Slows the refreshing of open pages during a burst of pods, where the web process shares a machine with the loop."""

import threading
import time

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse

from dashboard.access.middleware import Handler
from dashboard.queries.situation import Situation

# Both are known to live.js.
IS_REFRESH = "Berth-Refresh"
REST_SECONDS = "Berth-Rest"

SHARE_OF_A_CORE = 0.04  # For all pages together.
LONGEST_REST = 15.0


class Budget:
    """Each refresh books the time in which its cost is earned back, behind those already booked."""

    def __init__(self) -> None:
        self._booked_until = 0.0
        self._lock = threading.Lock()

    def rest_after(self, cpu_seconds: float, now: float) -> float:
        with self._lock:
            rest = min(max(self._booked_until - now, 0) + cpu_seconds / SHARE_OF_A_CORE, LONGEST_REST)
            self._booked_until = now + rest
        return rest


def pace_refreshes(get_response: Handler) -> Handler:
    """Nothing is held back here: the page is told how long to rest, so a click is answered at once."""
    if settings.REDIS_URL:
        raise MiddlewareNotUsed
    budget = Budget()

    def middleware(request: HttpRequest) -> HttpResponse:
        began = time.thread_time()
        response = get_response(request)
        if IS_REFRESH in request.headers and response.status_code == 200 and Situation.read().in_a_burst:
            response.headers[REST_SECONDS] = f"{budget.rest_after(time.thread_time() - began, time.monotonic()):.2f}"
        return response

    return middleware
