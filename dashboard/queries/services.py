"""How each Service's pods are spread, and the scores that put them there."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from django.core.paginator import Page
from django.db.models import Count, OuterRef, QuerySet, Subquery

from dashboard.queries.filters import ServiceFilter
from dashboard.queries.listing import Sorts, equal, named, ordered, page_of
from scheduler_core.advice.diagnosis.explanation import Explanation
from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.evidence import RankedNode
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.models import DecisionRecord, NodeRecord, PodRecord, ServiceRecord

SPREADING_PLUGINS = ("ServiceSpreading", "ServiceAntiAffinity", "PodTopologySpread")
PLACEMENTS = 20

_SORTS: Sorts = {"risk": ["largest_share", "skew"], "name": ["key"], "ready": ["ready"], "skew": ["skew"]}


@dataclass
class PodBreakdown:
    """The pods of a Service in one zone, on one node or of one revision."""

    name: str
    pods: int
    ready_by_zone: Counter[str]

    @property
    def ready(self) -> int:
        return self.ready_by_zone.total()


class ZoneLoss(NamedTuple):
    """What losing the zone with the most ready pods would leave. A node without a zone label may be in that zone."""

    zone: str
    lost: int
    left: int


class SpreadingScores(NamedTuple):
    decision: DecisionRecord
    scores: dict[str, int]  # Weighted scores by spreading plugin.
    runner_up: str
    runner_up_scores: dict[str, int]


@dataclass
class ServiceSpread:
    zones: list[PodBreakdown]
    nodes: list[PodBreakdown]  # The fullest first.
    revisions: list[PodBreakdown]
    unplaced: int


def list_services(asked: ServiceFilter) -> Page[ServiceRecord]:
    return page_of(ordered(_matching(asked), asked.sort, _SORTS, "key"), asked)


def count_exposed(asked: ServiceFilter) -> tuple[int, int]:
    """Services whose ready pods are all in one zone, and all that have a ready pod in a zone."""
    counts = (
        _matching(asked)
        .filter(largest_share__gt=0)
        .aggregate(exposed=Count("key", filter=equal(largest_share__gte=1)), serving=Count("key"))
    )
    return counts["exposed"], counts["serving"]


def zone_loss(service: ServiceRecord) -> ZoneLoss | None:
    """None if no ready pod is on a node with a zone."""
    zoned = {zone: ready for zone, ready in sorted(service.ready_by_zone.items()) if zone and ready}
    if not zoned:
        return None
    zone = max(zoned, key=lambda zone: zoned[zone])
    return ZoneLoss(zone, zoned[zone], sum(zoned.values()) - zoned[zone])


def spread_of(service: ServiceRecord) -> ServiceSpread:
    zones = {zone: PodBreakdown(zone, 0, Counter()) for zone in service.ready_by_zone}
    nodes: dict[str, PodBreakdown] = {}
    revisions: dict[str, PodBreakdown] = {}
    unplaced = 0
    zone_of_node = Subquery(
        NodeRecord.objects.filter(name=OuterRef("node")).exclude(state=NodeState.GONE).values("zone")
    )
    rows = _pods(service).values_list("node", zone_of_node, "revision", "ready").annotate(count=Count("*"))
    for node, zone, revision, ready, pods in rows:
        exists = zone is not None
        places = [(zones, zone)] * exists + [(nodes, node)] * bool(node)
        unplaced += 0 if node else pods
        for shares, name in (*places, (revisions, revision)):
            share = shares.setdefault(name, PodBreakdown(name, 0, Counter()))
            share.pods += pods
            if exists:
                share.ready_by_zone[zone] += pods * ready
    return ServiceSpread(
        [zones[zone] for zone in sorted(zones)], _fullest_first(nodes), _fullest_first(revisions), unplaced
    )


def placements_of(service: ServiceRecord) -> list[SpreadingScores]:
    """The spreading scores with which the Service's newest pods were placed."""
    newest = dict(_pods(service).exclude(node="").order_by("-created").values_list("uid", "name")[:PLACEMENTS])
    placements = []
    # Sorting, or filtering by outcome, in SQL would make the planner choose a slower index than decision_by_pod.
    decisions = DecisionRecord.objects.filter(namespace=service.namespace, name__in=newest.values()).order_by()
    for decision in sorted(decisions.filter(pod_uid__in=newest), key=lambda decision: -decision.id):
        if decision.outcome in (Outcome.BOUND, Outcome.RECONSTRUCTED):
            ranking = Explanation(decision.evidence, decision.roster).ranking
            chosen = next((node for node in ranking if node.node == decision.node), None)
            other = next((node for node in ranking if node is not chosen), None)
            placements.append(
                SpreadingScores(decision, _spreading(chosen), other.node if other else "", _spreading(other))
            )
    return placements


def _matching(asked: ServiceFilter) -> QuerySet[ServiceRecord]:
    return ServiceRecord.objects.filter(named(asked.q), equal(namespace=asked.namespace))


def _pods(service: ServiceRecord) -> QuerySet[PodRecord]:
    pods = PodRecord.objects.of_service(service.namespace, service.name)
    return pods.exclude(state__in=(PodState.TERMINATING, PodState.FINISHED))


def _fullest_first(shares: dict[str, PodBreakdown]) -> list[PodBreakdown]:
    return sorted(shares.values(), key=lambda share: (-share.ready, -share.pods, share.name))


def _spreading(node: RankedNode | None) -> dict[str, int]:
    return {score.plugin: score.weighted for score in node.scores if score.plugin in SPREADING_PLUGINS} if node else {}
