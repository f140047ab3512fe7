from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.advice.questions import add_refusals, with_advice
from dashboard.queries.filters import Paged, WorkloadFilter
from dashboard.queries.listing import distinct
from dashboard.queries.workloads import count_short, list_workloads, members_of_gang, workload_detail
from dashboard.views.parameters import read_filter, unknown
from scheduler_core.advice.diagnosis.workload_status import GANG
from scheduler_core.advice.diagnosis.workloads import where_to_look, workload_answer
from scheduler_core.models import WorkloadRecord
from scheduler_core.objects.workloads import WorkloadRef


def workloads(request: HttpRequest) -> HttpResponse:
    asked, context = read_filter(request, WorkloadFilter)
    short, total = count_short()
    add_refusals(page := list_workloads(asked))
    context |= {
        "page": page,
        "short": short,
        "total": total,
        "namespaces": distinct(WorkloadRecord.objects.all(), "namespace"),
        "kinds": distinct(WorkloadRecord.objects.all(), "kind"),
    }
    return render(request, "pages/workloads.html", context)


def workload(request: HttpRequest, namespace: str, kind: str, name: str) -> HttpResponse:
    if (details := workload_detail(WorkloadRef(kind, namespace, name))) is None:
        return unknown(request, kind, f"{namespace}/{name}")
    status, asked = with_advice(details.status, details.changed_at)
    paging, context = read_filter(request, Paged)
    context |= {
        "situation": details.situation,
        "page": members_of_gang(status, paging) if status.kind == GANG else None,
        "details": details,
        "status": status,
        "answer": workload_answer(status),
        "hints": list(where_to_look(status)),
        "asked": asked,
    }
    return render(request, "pages/workload.html", context)
