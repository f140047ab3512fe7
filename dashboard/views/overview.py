from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.advice.questions import add_refusals
from dashboard.queries.activity import PERIODS, cluster_activity
from dashboard.queries.filters import Charted, NodeFilter, PodFilter, WorkloadFilter
from dashboard.queries.nodes import list_nodes
from dashboard.queries.overview import Overview
from dashboard.queries.pods import list_pods
from dashboard.queries.workloads import list_workloads
from dashboard.views.parameters import read_filter
from scheduler_core.cluster.health import NodeState

SHOWN = 6
MOST_CAUSES = 100


def overview(request: HttpRequest) -> HttpResponse:
    asked, context = read_filter(request, Charted)
    state = Overview.read()
    causes = state.causes_by_urgency
    add_refusals(short := list_workloads(WorkloadFilter(short=True, limit=SHOWN)))
    context |= {
        "short": short,
        "activity": cluster_activity(PERIODS[asked.period]),
        "overview": state,
        "situation": state.situation,
        "causes": causes[:SHOWN],
        "rarer_causes": causes[SHOWN:MOST_CAUSES],
        "more_causes": len(causes[SHOWN:]),
        "unlisted_causes": len(causes[MOST_CAUSES:]),
        "longest": list_pods(PodFilter(state="pending", sort="-age", limit=SHOWN), state.pending),
        "troubled": [node for node in list_nodes(NodeFilter(limit=SHOWN)) if node.state != NodeState.READY],
    }
    return render(request, "pages/overview.html", context)
