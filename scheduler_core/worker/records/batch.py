"""Rows that wait to be stored."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler_core.cluster.health import Health
from scheduler_core.worker.records.tables import MIRROR, RowValues, Table

ROW_OVERHEAD_BYTES = 600  # Of a decision in memory, beside its evidence.
# While the database is away, only the latest are kept.
MOST_TRANSITIONS = 20  # For each node.
MOST_WORKLOAD_EVENTS = 50_000


class Transition(NamedTuple):
    health: Health
    at: float  # When it was reported.


class Loss(NamedTuple):
    """A row that is left out, since one of its values cannot be stored."""

    table: Table
    key: object
    error: Exception


@dataclass
class Batch:
    """Rows are kept by key, so only decisions grow with the time for which the database is away."""

    decisions: dict[int, RowValues] = field(default_factory=dict)
    rosters: dict[str, RowValues] = field(default_factory=dict)
    # A row of None deletes the key.
    mirror: defaultdict[Table, dict[str, RowValues | None]] = field(default_factory=lambda: defaultdict(dict))
    survivors: dict[Table, set[str]] = field(default_factory=dict)  # Rows stored earlier under other keys are stale.
    transitions: defaultdict[str, list[Transition]] = field(default_factory=lambda: defaultdict(list))
    buckets: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # By the minute's start and the queue's name.
    queue_buckets: defaultdict[tuple[int, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    workload_events: list[RowValues] = field(default_factory=list)
    oldest: float | None = None  # When its first report was made.
    decision_bytes: int = 0
    receipt: tuple[str, int] | None = None  # Its recorder and its number, from the first try to store it.
    unencodable: list[Loss] = field(default_factory=list)  # Of one report, so `absorb` leaves them.

    def __bool__(self) -> bool:
        return bool(self.decisions or self.survivors or self.buckets or any(self.mirror.values()))

    def add_decision(self, row: RowValues) -> None:
        if row[0] not in self.decisions:
            self.decision_bytes += ROW_OVERHEAD_BYTES + len(row[-1])
        self.decisions[row[0]] = row

    def lose_from_mirror(self, table: Table, key: str, error: Exception) -> None:
        """Deletes the stored row too, since pages would show it as current."""
        self.mirror[table][key] = None
        self.unencodable.append(Loss(table, key, error))

    def absorb(self, newer: "Batch", most_bytes: int) -> int:
        """Returns how many of the newer decisions did not fit."""
        dropped = 0
        for key, row in newer.decisions.items():
            if self.decision_bytes < most_bytes or key in self.decisions:
                self.add_decision(row)
            else:
                dropped += 1
        if dropped < len(newer.decisions):
            self.rosters |= newer.rosters
        for table, keys in newer.survivors.items():
            self.mirror[table] = {key: row for key, row in self.mirror[table].items() if key in keys}
        self.survivors |= newer.survivors
        for table, rows in newer.mirror.items():
            self.mirror[table] |= rows
        for node, transitions in newer.transitions.items():
            self.transitions[node] = (self.transitions[node] + transitions)[-MOST_TRANSITIONS:]
        for start, counts in newer.buckets.items():
            self.buckets[start].update(counts)
        for queue_and_start, counts in newer.queue_buckets.items():
            self.queue_buckets[queue_and_start].update(counts)
        self.workload_events += newer.workload_events
        del self.workload_events[:-MOST_WORKLOAD_EVENTS]
        self.oldest = self.oldest or newer.oldest
        return dropped

    def forget_mirror(self) -> None:
        """For a worker that no longer leads: its rows would overwrite the newer ones of its successor."""
        for table in MIRROR:
            self.mirror.pop(table, None)
        self.survivors.clear()
        self.transitions.clear()
