from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.queries.filters import NodeFilter, PodFilter
from dashboard.queries.nodes import list_nodes
from dashboard.queries.overview import Overview
from dashboard.queries.pods import list_pods
from scheduler_core.cluster.health import NodeState

SHOWN = 6


def overview(request: HttpRequest) -> HttpResponse:
    state = Overview.read()
    causes = state.main_causes(SHOWN)
    context = {
        "overview": state,
        "situation": state.situation,
        "causes": causes,
        "more_causes": len(state.causes) - len(causes),
        "longest": list_pods(PodFilter(state="pending", sort="-age", limit=SHOWN), state.pending),
        "troubled": [node for node in list_nodes(NodeFilter(limit=SHOWN)) if node.state != NodeState.READY],
    }
    return render(request, "pages/overview.html", context)
