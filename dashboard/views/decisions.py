from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render

from dashboard.queries.decisions import list_decisions, oldest_kept
from dashboard.queries.filters import DecisionFilter
from dashboard.views.export import FORMATS, export
from dashboard.views.parameters import read_filter
from dashboard.wording import label
from scheduler_core.engine.reporting.reports import Outcome


def decisions(request: HttpRequest) -> HttpResponseBase:
    asked, context = read_filter(request, DecisionFilter)
    # A file has no banner in which to say that a filter was ignored, so the page answers instead.
    if (kind := request.GET.get("format", "")) in FORMATS and not context["ignored"]:
        return export(asked, kind)
    context |= {
        "history": list_decisions(asked),
        "oldest": oldest_kept(),
        "outcomes": {outcome.value: label(outcome) for outcome in Outcome},
    }
    return render(request, "pages/decisions.html", context)
