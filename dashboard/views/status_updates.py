from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.queries.activity import last_hour
from dashboard.queries.filters import LedgerFilter
from dashboard.queries.ledger import count_held, list_ledger
from dashboard.queries.listing import distinct
from dashboard.queries.situation import Situation
from dashboard.views.parameters import read_filter
from scheduler_core.models import LedgerRecord


def status_updates(request: HttpRequest) -> HttpResponse:
    asked, context = read_filter(request, LedgerFilter)
    context |= {
        "situation": Situation.read(),
        "hour": last_hour(),
        "held": count_held(),
        "page": list_ledger(asked),
        "namespaces": distinct(LedgerRecord.objects.all(), "namespace"),
    }
    return render(request, "pages/status_updates.html", context)
