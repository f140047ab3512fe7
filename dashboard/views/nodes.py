from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.queries.filters import MapFilter, Paged, PodFilter
from dashboard.queries.nodes import MAIN_RESOURCES, count_nodes, history, label_keys, list_nodes, node_map, usage
from dashboard.queries.pods import list_pods
from dashboard.views.parameters import read_filter, unknown
from scheduler_core.models import NodeRecord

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
    }
    return render(request, "pages/nodes.html", context)


def node(request: HttpRequest, name: str) -> HttpResponse:
    asked, context = read_filter(request, Paged)
    record, transitions = NodeRecord.objects.filter(name=name).first(), history(name)
    if record is None and not transitions:
        return unknown(request, "node", name)
    context |= {
        "name": name,
        "node": record,
        "usage": usage(record) if record else [],
        "history": transitions,
        "page": list_pods(PodFilter(state="all", node=name, page=asked.page, limit=asked.limit)),
    }
    return render(request, "pages/node.html", context)
