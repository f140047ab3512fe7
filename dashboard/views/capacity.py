from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.advice.questions import assessed_capacity
from scheduler_core.advice.capacity.report import DrainedPod

POOLS_SHOWN = 30
DRAINS_SHOWN = 20


def capacity(request: HttpRequest) -> HttpResponse:
    asked = assessed_capacity()
    context = {"question": asked.question, "capacity": asked.answer}
    if not (found := asked.answer):
        return render(request, "pages/capacity.html", context)
    drains: dict[str, list[DrainedPod]] = {node: [] for node in found.could_go[:DRAINS_SHOWN]}
    for move in found.moves:
        if move.from_node in drains:
            drains[move.from_node].append(move)
    shown = {"pools": found.pools[:POOLS_SHOWN], "drains": list(drains.items())}
    return render(request, "pages/capacity.html", context | shown)
