"""Pods, nodes, services, decisions and status updates, at the same paths as their pages."""

from typing import Any

from django.core.paginator import Page
from django.http import HttpRequest
from ninja import Query, Router
from ninja.errors import HttpError

from dashboard.access.scopes import scoped
from dashboard.api import schemas
from dashboard.api.schemas import CountedItems, Items
from dashboard.queries import filters
from dashboard.queries.decisions import list_decisions
from dashboard.queries.filters import Text
from dashboard.queries.ledger import list_ledger
from dashboard.queries.nodes import history, list_nodes, node_named
from dashboard.queries.pod import pod_detail
from dashboard.queries.pods import deleted_pods, group_pods, list_pods
from dashboard.queries.services import list_services, placements_of, spread_of
from scheduler_core.advice.diagnosis.explanation import Explanation
from scheduler_core.models import ServiceRecord

router = Router()

ApiRecord = dict[str, Any]


@router.get("/pods/", response=CountedItems[schemas.PodOut])
@scoped
def pods(request: HttpRequest, asked: Query[filters.PodFilter]) -> ApiRecord:
    return paged(request, list_pods(asked))


@router.get("/pod-groups/", response=CountedItems[schemas.PodGroupOut])
@scoped
def pod_groups(request: HttpRequest, asked: Query[filters.PodFilter]) -> ApiRecord:
    """Pods gathered by state, cause and owner."""
    return paged(request, group_pods(asked))


@router.get("/deleted-pods/", response=Items[schemas.PodNameOut])
@scoped
def deleted(request: HttpRequest, asked: Query[filters.NameFilter]) -> ApiRecord:
    """The first 20 pods with `q` in their names of which only decisions are left."""
    return {"items": deleted_pods(asked), "next": None}


@router.get("/pods/{namespace}/{name}/", response=schemas.PodStoryOut)
@scoped
def pod(request: HttpRequest, namespace: Text, name: Text, asked: Query[filters.PodDetailFilter]) -> ApiRecord:
    """Why the pod waits, or why it landed where it did."""
    details = pod_detail(namespace, name, asked.decision, asked.node)
    if details is None:
        raise HttpError(404, "Berth has no record of that pod or decision.")
    explanation = details.explanation
    return {
        "summary": details.answer.in_one_line,
        "detail": details.answer.detail,
        "why_not": details.why_not,
        "rechecked": details.rechecked,
        "pod": details.pod,
        "decision": details.decision,
        "explanation": _explained(explanation) if explanation else None,
        "unseen_kinds": details.unseen_kinds,
        "timeline": details.timeline,
        "status_updates": details.ledger,
    }


@router.get("/nodes/", response=CountedItems[schemas.NodeOut])
@scoped
def nodes(request: HttpRequest, asked: Query[filters.NodeFilter]) -> ApiRecord:
    return paged(request, list_nodes(asked))


@router.get("/nodes/{name}/", response=schemas.NodeStoryOut)
@scoped
def node(request: HttpRequest, name: Text) -> ApiRecord:
    record, transitions = node_named(name), history(name)
    if record is None and not transitions:
        raise HttpError(404, "Berth has no record of that node.")
    return {"node": record, "history": transitions}


@router.get("/services/", response=CountedItems[schemas.ServiceOut])
@scoped
def services(request: HttpRequest, asked: Query[filters.ServiceFilter]) -> ApiRecord:
    return paged(request, list_services(asked))


@router.get("/services/{namespace}/{name}/", response=schemas.ServiceStoryOut)
@scoped
def service(request: HttpRequest, namespace: Text, name: Text) -> ApiRecord:
    record = ServiceRecord.objects.filter(key=f"{namespace}/{name}").first()
    if record is None:
        raise HttpError(404, "Berth has no record of that Service.")
    return {"service": record, **vars(spread_of(record)), "placements": placements_of(record)}


@router.get("/decisions/", response=Items[schemas.DecisionOut])
@scoped
def decisions(request: HttpRequest, asked: Query[filters.DecisionFilter]) -> ApiRecord:
    """Newest first."""
    found = list_decisions(asked)
    return {"items": found.items, "next": _next_address(request, "cursor", found.next)}


@router.get("/status-updates/", response=CountedItems[schemas.LedgerOut])
@scoped
def status_updates(request: HttpRequest, asked: Query[filters.LedgerFilter]) -> ApiRecord:
    return paged(request, list_ledger(asked))


def _explained(explanation: Explanation) -> ApiRecord:
    evidence = explanation.evidence
    return {
        "nodes": evidence.nodes,
        "feasible": evidence.feasible,
        "folds": explanation.node_groups,
        "misses": evidence.misses,
        "ranking": explanation.ranking,
        "preemption": evidence.preemption,
    }


def paged(request: HttpRequest, page: Page[Any]) -> dict[str, Any]:
    number = page.next_page_number() if page.has_next() else None
    return {"items": list(page), "count": page.paginator.count, "next": _next_address(request, "page", number)}


def _next_address(request: HttpRequest, parameter: str, value: int | None) -> str | None:
    if value is None:
        return None
    query = request.GET.copy()
    query[parameter] = str(value)
    return request.build_absolute_uri(f"{request.path}?{query.urlencode()}")
