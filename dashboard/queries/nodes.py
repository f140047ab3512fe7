"""Nodes: their states, their load, and the map."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.core.paginator import Page
from django.db.models import Count, Expression, FloatField, OuterRef, QuerySet, Subquery, Sum, TextField, Value
from django.db.models.functions import Cast, Coalesce, NullIf

from dashboard.queries.filters import MapFilter, NodeFilter
from dashboard.queries.labels import LabelValue, selected
from dashboard.queries.listing import Sorts, ordered, page_of, rank
from scheduler_core.cluster.health import NodeState
from scheduler_core.models import NodeRecord, NodeTransition, PolicyRevision
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.objects.quantity import CPU, MEMORY, PODS
from scheduler_core.policy.loading import parse_policy

MAIN_RESOURCES = (CPU, MEMORY, PODS)
HISTORY_LENGTH = 20
MOST_MAP_GROUPS = 48
LABEL_SAMPLE = 100

STATES_BY_URGENCY = (
    NodeState.NOT_READY,
    NodeState.OUT_OF_SYNC,
    NodeState.UNINITIALIZED,
    NodeState.CORDONED,
    NodeState.GONE,
    NodeState.READY,
)


class NodeResourceUse(NamedTuple):
    resource: str
    requested: int
    allocatable: int

    @property
    def free(self) -> int:
        return max(self.allocatable - self.requested, 0)

    @property
    def overdrawn(self) -> bool:
        return self.requested > self.allocatable


class MapCell(NamedTuple):
    name: str
    state: str
    load: float | None  # The share requested of the resource that colours the map.


class MapGroup(NamedTuple):
    title: str
    cells: list[MapCell]

    @property
    def ready(self) -> int:
        return sum(cell.state == NodeState.READY for cell in self.cells)


@dataclass
class NodeCounts:
    by_state: dict[str, int]  # Dormant nodes too.
    dormant: int

    @property
    def total(self) -> int:
        return sum(self.by_state.values())

    @property
    def existing(self) -> int:
        return self.total - self.by_state.get(NodeState.GONE, 0)

    @property
    def ready(self) -> int:
        return self.by_state.get(NodeState.READY, 0)


def count_nodes(asked: NodeFilter | None = None) -> NodeCounts:
    counts: Counter[str] = Counter()
    dormant = 0
    rows = _in_any_state(asked or NodeFilter()).values_list("state", "dormant").annotate(count=Count("*"))
    for state, is_dormant, nodes in rows:
        counts[state] += nodes
        dormant += nodes * is_dormant
    return NodeCounts({state: counts[state] for state in NodeState if state in counts}, dormant)


def total_allocatable(resources: Collection[str]) -> dict[str, int]:
    sums = {
        f"sum_{index}": Sum(Cast(LabelValue(name, "allocatable"), FloatField())) for index, name in enumerate(resources)
    }
    totals = NodeRecord.objects.aggregate(**sums) if sums else {}
    return {name: int(total or 0) for name, total in zip(resources, totals.values(), strict=True)}


def list_nodes(asked: NodeFilter) -> Page[NodeRecord]:
    sorts: Sorts = {"state": [rank(STATES_BY_URGENCY)], "name": ["name"], "zone": ["zone"]}
    loads = {resource: [_load(resource)] for resource in MAIN_RESOURCES}
    return page_of(ordered(_with_entered(_matching(asked)), asked.sort, {**sorts, **loads}, "name"), asked)


def node_named(name: str) -> NodeRecord | None:
    return _with_entered(NodeRecord.objects.filter(name=name)).first()


def end_of_grace(node: NodeRecord, revision: int | None) -> datetime | None:
    """Until when an out-of-sync node is closed to ordinary pods. None if the revision does not close it at all."""
    running = PolicyRevision.objects.filter(pk=revision).first() if revision else None
    grace = parse_policy(running.document).out_of_sync_grace if running else None
    return None if grace is None else node.since + timedelta(seconds=grace)


def node_map(asked: MapFilter) -> list[MapGroup]:
    load = Value(None, FloatField()) if asked.color == "state" else _load(asked.color)
    # The zone has a column of its own, which is quicker to read than the labels' JSON.
    group = NullIf("zone", Value(""), output_field=TextField()) if asked.group == ZONE else LabelValue(asked.group)
    by_value: dict[str | None, list[MapCell]] = {}
    for value, *cell in _matching(asked).order_by("name").values_list(group, "name", "state", load):
        by_value.setdefault(value, []).append(MapCell(*cell))
    unlabelled = by_value.pop(None, [])
    values = sorted(map(str, by_value), key=lambda value: -len(by_value[value]))
    areas = [MapGroup(value or "Empty value", by_value[value]) for value in sorted(values[:MOST_MAP_GROUPS])]
    if rest := values[MOST_MAP_GROUPS:]:
        areas.append(MapGroup(f"{len(rest):,} other values", [cell for value in rest for cell in by_value[value]]))
    return [*areas, MapGroup("Without this label", unlabelled)] if unlabelled else areas


def label_keys() -> list[str]:
    """Suggestions from a sample. Any key can be typed."""
    sample = NodeRecord.objects.values_list("labels", flat=True)[:LABEL_SAMPLE]
    return sorted({ZONE}.union(*sample) - {HOSTNAME})


def history(name: str) -> list[NodeTransition]:
    return list(NodeTransition.objects.filter(node=name)[:HISTORY_LENGTH])


def usage(node: NodeRecord) -> list[NodeResourceUse]:
    """The main resources first, then whatever else the node has or its pods ask for."""
    others = sorted(name for name, amount in (*node.allocatable.items(), *node.requested.items()) if amount)
    resources = dict.fromkeys((*MAIN_RESOURCES, *others))
    return [NodeResourceUse(name, node.requested.get(name, 0), node.allocatable.get(name, 0)) for name in resources]


def _with_entered(rows: QuerySet[NodeRecord]) -> QuerySet[NodeRecord]:
    """Adds when each node entered its state. `since` starts anew with each leader, and the history does not."""
    latest = NodeTransition.objects.filter(node=OuterRef("name"), same_state=False).values("at")[:1]
    return rows.annotate(entered=Coalesce(Subquery(latest), "since"))


def _in_any_state(asked: NodeFilter) -> QuerySet[NodeRecord]:
    rows = NodeRecord.objects.filter(name__icontains=asked.q) if asked.q else NodeRecord.objects.all()
    return selected(rows, asked.selector)


def _matching(asked: NodeFilter) -> QuerySet[NodeRecord]:
    rows = _in_any_state(asked)
    if asked.state in (None, "dormant"):
        return rows.filter(dormant=asked.state == "dormant")
    return rows if asked.state == "all" else rows.filter(state=asked.state)


def _load(resource: str) -> Expression:
    requested, allocatable = (
        Cast(LabelValue(resource, column), FloatField()) for column in ("requested", "allocatable")
    )
    return Coalesce(requested, 0.0) / NullIf(allocatable, 0.0)
