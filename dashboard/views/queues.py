from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.queries.activity import PERIODS, queue_activity
from dashboard.queries.filters import QueueFilter
from dashboard.queries.listing import page_of
from dashboard.queries.queues import QueueOverview, line_of, queue_answer
from dashboard.views.parameters import read_filter, unknown
from scheduler_core.models.scoping import current_scope

LOANS_SHOWN = 20


def queues(request: HttpRequest) -> HttpResponse:
    asked, context = read_filter(request, QueueFilter)
    overview = QueueOverview.read()
    context |= {
        "overview": overview,
        "answer": overview.answer,
        "page": page_of(list(overview.queues.values()), asked),
        "loans": overview.loans[:LOANS_SHOWN],
        "activity": queue_activity(list(overview.queues) if current_scope().limited else None, PERIODS[asked.period]),
    }
    return render(request, "pages/queues.html", context)


def queue(request: HttpRequest, name: str) -> HttpResponse:
    asked, context = read_filter(request, QueueFilter)
    overview = QueueOverview.read()
    if (found := overview.queues.get(name)) is None:
        return unknown(request, "queue", name)
    names = overview.below(found)
    context |= {
        "queue": found,
        "answer": queue_answer(found),
        "subtree": [overview.queues[one] for one in names[: asked.limit]],
        "more_below": max(len(names) - asked.limit, 0),
        "loans": overview.loans_of(found)[:LOANS_SHOWN],
        "page": line_of(names, asked),
        "activity": queue_activity(names, PERIODS[asked.period]),
    }
    return render(request, "pages/queue.html", context)
