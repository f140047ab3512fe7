"""Each node's state over time: since when it holds, what the node is short of, and how long it has been idle."""

from collections.abc import Callable
from typing import Any, NamedTuple

from scheduler_core.cluster.health import Health, NodeState, diagnose
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.usage import Usage
from scheduler_core.objects.quantity import format_amounts


class Overcommitment(NamedTuple):
    resources: list[str]
    since: float
    description: str


class NodeStates:
    def __init__(self, nodes: NodeTable, usage: Usage) -> None:
        self._nodes = nodes
        self._usage = usage
        self.health: dict[int, Health] = {}
        self.shortages: dict[int, Overcommitment] = {}
        self.idle_since: dict[int, float] = {}  # Rows that are not Ready and hold no pod.
        # A policy may leave a resource to someone else, and then nodes need not report it.
        self.is_ignored: Callable[[str], bool] = lambda resource: False

    def review(self, row: int, has_pods: bool, now: float) -> bool:
        """Returns whether the node is now short of other resources than before."""
        node, before = self._nodes.objects[row], self.shortages.pop(row, None)
        if short := self._usage.overdrawn(row) if node and has_pods else []:
            short = sorted(name for name in short if not self.is_ignored(name))
        description = ""
        if short:
            description = "Its pods request " + ", and ".join(self._describe(row, resource) for resource in short)
            self.shortages[row] = Overcommitment(short, before.since if before else now, description)
        state, why = diagnose(node, description)
        known = self.health.get(row)
        if known is None or known.state != state:
            self.health[row] = Health(state, why, now if known else self._first_known(row, state) or now)
        elif known.why != why:
            self.health[row] = Health(state, why, known.since)
        if has_pods or state == NodeState.READY:
            self.idle_since.pop(row, None)
        else:
            self.idle_since.setdefault(row, now)
        return short != (before.resources if before else [])

    def restorer(self, row: int) -> Callable[[], None]:
        """A function that puts the row's state back as it is now."""
        tables: tuple[dict[int, Any], ...] = self.health, self.shortages, self.idle_since
        saved = [table.get(row) for table in tables]

        def restore() -> None:
            for table, value in zip(tables, saved, strict=True):
                if value is None:
                    table.pop(row, None)
                else:
                    table[row] = value

        return restore

    def forget(self, row: int) -> None:
        del self.health[row], self.idle_since[row]

    def _describe(self, row: int, resource: str) -> str:
        columns = self._usage.requested(resource), self._usage.allocatable(resource)
        requested, reported = format_amounts(resource, *(column.item(row) for column in columns))
        return f"{requested} {resource} where it reports {reported}"

    def _first_known(self, row: int, state: NodeState) -> float | None:
        """A node that is new to Berth may have been in its state for long."""
        if state not in (NodeState.READY, NodeState.NOT_READY):
            return None
        ready = self._nodes[row].ready_condition
        return ready.last_transition_time.timestamp() if ready and ready.last_transition_time else None
