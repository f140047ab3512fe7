from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.queries.activity import PERIODS, cluster_activity
from dashboard.queries.filters import StatusUpdatesFilter
from dashboard.queries.ledger import count_held, list_ledger
from dashboard.queries.listing import distinct
from dashboard.queries.situation import Situation
from dashboard.views.parameters import read_filter
from scheduler_core.models import LedgerRecord


def status_updates(request: HttpRequest) -> HttpResponse:
    asked, context = read_filter(request, StatusUpdatesFilter)
    context |= {
        "situation": Situation.read(),
        "activity": cluster_activity(PERIODS[asked.period]),
        "held": count_held(),
        "page": list_ledger(asked),
        "namespaces": distinct(LedgerRecord.objects.all(), "namespace"),
    }
    return render(request, "pages/status_updates.html", context)
