from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.queries.filters import ServiceFilter
from dashboard.queries.listing import distinct
from dashboard.queries.services import (
    SPREADING_PLUGINS,
    count_exposed,
    list_services,
    placements_of,
    spread_of,
    zone_loss,
)
from dashboard.views.parameters import read_filter, unknown
from scheduler_core.models import ServiceRecord

SHOWN_NODES = 12


def services(request: HttpRequest) -> HttpResponse:
    asked, context = read_filter(request, ServiceFilter)
    page = list_services(asked)
    exposed, serving = count_exposed(asked)
    context |= {
        "page": page,
        "rows": [(service, zone_loss(service)) for service in page],
        "exposed": exposed,
        "serving": serving,
        "zones": sorted({zone for service in page for zone in service.ready_by_zone}),
        "namespaces": distinct(ServiceRecord.objects.all(), "namespace"),
    }
    return render(request, "pages/services.html", context)


def service(request: HttpRequest, namespace: str, name: str) -> HttpResponse:
    record = ServiceRecord.objects.filter(key=f"{namespace}/{name}").first()
    if record is None:
        return unknown(request, "Service", f"{namespace}/{name}")
    spread, placements = spread_of(record), placements_of(record)
    context = {
        "service": record,
        "selector": ",".join(f"{key}={value}" for key, value in record.selector.items()),
        "loss": zone_loss(record),
        "spread": spread,
        "zones": [zone.name for zone in spread.zones],
        "fullest_nodes": spread.nodes[:SHOWN_NODES],
        "placements": placements,
        "plugins": [plugin for plugin in SPREADING_PLUGINS if any(plugin in one.scores for one in placements)],
    }
    return render(request, "pages/service.html", context)
