from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from dashboard.queries.filters import MapFilter, Paged, PodFilter
from dashboard.queries.nodes import (
    MAIN_RESOURCES,
    count_nodes,
    end_of_grace,
    history,
    label_keys,
    list_nodes,
    node_map,
    node_named,
    usage,
)
from dashboard.queries.pods import list_pods
from dashboard.queries.situation import Situation
from dashboard.views.parameters import read_filter, unknown
from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.models import PodRecord
from scheduler_core.models.scoping import current_scope
from scheduler_core.objects.quantity import PODS

DENSE_ABOVE = 600


def nodes(request: HttpRequest) -> HttpResponse:
    asked, context = read_filter(request, MapFilter)
    page = list_nodes(asked)
    context |= {
        "counts": count_nodes(asked),
        "page": page,
        "rows": [(node, usage(node)[: len(MAIN_RESOURCES)]) for node in page],
        "areas": node_map(asked),
        "dense": page.paginator.count > DENSE_ABOVE,
        "label_keys": label_keys(),
        "situation": Situation.read(),
    }
    return render(request, "pages/nodes.html", context)


def node(request: HttpRequest, name: str) -> HttpResponse:
    asked, context = read_filter(request, Paged)
    record, transitions = node_named(name), history(name)
    if record is None and not transitions:
        return unknown(request, "node", name)
    context |= {
        "name": name,
        "node": record,
        "usage": usage(record) if record else [],
        "history": transitions,
        "page": list_pods(PodFilter(state="all", node=name, page=asked.page, limit=asked.limit)),
    }
    if record and current_scope().limited:
        own = PodRecord.objects.filter(node=name).exclude(state=PodState.FINISHED).count()
        context["others"] = max(record.requested.get(PODS, 0) - own, 0)
    if record and record.state == NodeState.OUT_OF_SYNC:
        situation = Situation.read()
        end = end_of_grace(record, situation.worker.revision) if situation.worker else None
        context |= {"situation": situation, "end_of_grace": end, "in_grace": end and end > timezone.now()}
    return render(request, "pages/node.html", context)
