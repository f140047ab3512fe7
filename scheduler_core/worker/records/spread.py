"""Each Service's ready pods by zone, kept up to date as pods come and go."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler_core.engine.reporting.reports import PodReport, PodState
from scheduler_core.objects.groups import Service
from scheduler_core.worker.records.tables import RowValues
from scheduler_core.worker.records.values import as_json

_LEAVING = (PodState.TERMINATING, PodState.FINISHED)


class ServiceMember(NamedTuple):
    namespace: str
    services: tuple[str, ...]
    ready_on: str  # The node, if the pod is ready.


@dataclass
class ServicePods:
    count: int = 0
    ready_by_node: Counter[str] = field(default_factory=Counter)


class SpreadTracker:
    def __init__(self) -> None:
        self._services: dict[str, Service] = {}
        self._pods: dict[str, ServiceMember] = {}
        self._members: defaultdict[str, ServicePods] = defaultdict(ServicePods)
        self._zone_of: dict[str, str] = {}
        self._zones: set[str] = set()
        self._ready_on: Counter[str] = Counter()
        self._rezoned: set[str] = set()
        self._changed: set[str] = set()

    def set_service(self, service: Service) -> None:
        self._services[service.key] = service
        self._changed.add(service.key)

    def remove_service(self, key: str) -> None:
        self._services.pop(key, None)

    def set_zone(self, node: str, zone: str | None) -> None:
        """None for a node that is gone."""
        if zone != self._zone_of.get(node):
            self._rezoned.add(node)
            if zone is None:
                del self._zone_of[node]
            else:
                self._zone_of[node] = zone

    def set_pod(self, uid: str, report: PodReport, ready: bool) -> None:
        self.remove_pod(uid)
        if report.services and report.state not in _LEAVING:
            member = self._pods[uid] = ServiceMember(
                report.pod.namespace, report.services, report.node if ready else ""
            )
            self._count(member, 1)

    def remove_pod(self, uid: str) -> None:
        if member := self._pods.pop(uid, None):
            self._count(member, -1)

    def changed_services(self) -> Iterator[Service]:
        if self._rezoned:
            zones = set(self._zone_of.values()) - {""}
            if zones != self._zones or not self._rezoned.isdisjoint(self._ready_on):
                self._changed.update(self._services)
            self._zones, self._rezoned = zones, set()
        changed, self._changed = self._changed, set()
        return (self._services[key] for key in changed if key in self._services)

    def _count(self, member: ServiceMember, change: int) -> None:
        _add(self._ready_on, member.ready_on, change)
        for name in member.services:
            self._changed.add(key := f"{member.namespace}/{name}")
            members = self._members[key]
            members.count += change
            _add(members.ready_by_node, member.ready_on, change)
            if not members.count:
                del self._members[key]

    def row(self, service: Service) -> RowValues:
        members = self._members.get(service.key) or ServicePods()
        by_zone = Counter(dict.fromkeys(sorted(self._zones), 0))
        for node, count in members.ready_by_node.items():
            if node in self._zone_of:  # A deleted node's pods still claim to be ready, until they are collected.
                by_zone[self._zone_of[node]] += count
        zoned = [count for zone, count in by_zone.items() if zone]
        ready, most = by_zone.total(), max(zoned, default=0)
        return (
            service.key,
            service.namespace,
            service.name,
            as_json(service.spec.selector),
            members.count,
            ready,
            as_json(dict(by_zone)),
            most - min(zoned, default=0),
            most / sum(zoned) if most else 0.0,
        )


def _add(counts: Counter[str], node: str, change: int) -> None:
    if node:
        counts[node] += change
        if not counts[node]:
            del counts[node]
