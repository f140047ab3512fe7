"""Writes rows to the database."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction
from django.db.models import F

from scheduler_core.cluster.health import Health, NodeState
from scheduler_core.models import Bucket, NodeRecord
from scheduler_core.models.text import text
from scheduler_core.worker.records.batch import Batch, Loss, Transition
from scheduler_core.worker.records.refusals import caused_by_a_value, write_all_but_refused
from scheduler_core.worker.records.tables import (
    BUCKETS,
    DECISIONS,
    MIRROR,
    QUEUE_BUCKETS,
    RECEIPTS,
    ROSTERS,
    TRANSITIONS,
    WORKLOAD_EVENTS,
    RowValues,
    Table,
)
from scheduler_core.worker.records.values import as_datetime, moment, recurring_moment

NAMES_A_QUERY = 500

# Some items for a table, and what writes them. An item is a key, or a tuple that starts with one.
TableWrite = tuple[Table, Callable[[Sequence[Any]], None], Sequence[Any]]


def store(batch: Batch) -> list[Loss]:
    """Stores all but the rows that the database refuses, and returns those.

    If it raises, the batch may still have been stored, since the answer to COMMIT can be lost. The caller tries again
    before it stores any later batch, and the batch's receipt keeps it from being stored twice.
    """
    try:
        with _transaction():
            if _write_receipt(batch):
                for _, write, items in _writes(batch):
                    write(items)
    except Exception as error:
        if not caused_by_a_value(error):
            raise
        return _store_what_is_taken(batch)
    return []


def _write_receipt(batch: Batch) -> bool:
    """Returns False if the receipt is there already. If an earlier try is still committing, this waits for it."""
    return batch.receipt is None or RECEIPTS.upsert_one((*batch.receipt, moment(time.time())))


def _store_what_is_taken(batch: Batch) -> list[Loss]:
    losses: list[Loss] = []
    with _transaction():
        # A PostgreSQL that is out of transaction ids refuses every row as if too long. It fails here, and loses none.
        if not _write_receipt(batch):
            return losses
        for table, write, items in _writes(batch):
            refused = list(write_all_but_refused(write, items))
            if write != table.delete:  # A key that is refused was never stored.
                losses += [Loss(table, row[0], error) for row, error in refused]
        for table, key, _ in losses:
            if table in MIRROR:  # Pages would show the stored, older row as current.
                list(write_all_but_refused(table.delete, [key]))
    return losses


@contextmanager
def _transaction() -> Iterator[None]:
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # A leader that is frozen in here must not keep its successor from these rows.
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '15s'")
        yield


def _writes(batch: Batch) -> Iterator[TableWrite]:
    yield TRANSITIONS, _add_transitions, list(batch.transitions.items())
    for table, survivors in batch.survivors.items():
        yield table, table.delete, [key for key in table.stored_keys() if key not in survivors]
    for table, rows in batch.mirror.items():
        yield table, table.delete, [key for key, row in rows.items() if row is None]
        yield table, table.upsert, [row for row in rows.values() if row]
    yield ROSTERS, ROSTERS.upsert, list(batch.rosters.values())
    yield DECISIONS, DECISIONS.upsert, list(batch.decisions.values())
    yield BUCKETS, _add_to_buckets, list(batch.buckets.items())
    yield QUEUE_BUCKETS, _add_to_queue_buckets, list(batch.queue_buckets.items())
    yield WORKLOAD_EVENTS, WORKLOAD_EVENTS.append, batch.workload_events


def _add_transitions(nodes: Sequence[tuple[str, list[Transition]]]) -> None:
    for first in range(0, len(nodes), NAMES_A_QUERY):
        some = dict(nodes[first : first + NAMES_A_QUERY])
        rows = NodeRecord.objects.filter(name__in=list(some)).values_list("name", "state", "why", "since")
        stored = {name: Health(NodeState(state), why, since.timestamp()) for name, state, why, since in rows}
        TRANSITIONS.append([row for name in some for row in _transition_rows(name, stored.get(name), some[name])])


def _transition_rows(node: str, before: Health | None, transitions: list[Transition]) -> Iterator[RowValues]:
    """A new leader reports each node's state anew. That is a transition only if it differs from the stored one."""
    for (state, why, since), reported_at in transitions:
        why = text(why)
        if before is None or state != before.state:
            # For a node that was uncordoned while no worker ran, `since` is the much older time of its Ready condition.
            at = reported_at if before and since < before.since else since
            yield node, moment(at), str(state), why, False
        elif why != before.why:
            yield node, moment(reported_at), str(state), why, True
        before = Health(state, why, since)


def _add_to_buckets(buckets: Sequence[tuple[int, Counter[str]]]) -> None:
    for seconds, counts in buckets:
        rows, start = Bucket.objects.all(), as_datetime(seconds)
        if not rows.filter(start=start).update(**{name: F(name) + count for name, count in counts.items()}):
            rows.create(start=start, **counts)


def _add_to_queue_buckets(buckets: Sequence[tuple[tuple[int, str], Counter[str]]]) -> None:
    rows = [
        (queue, recurring_moment(start), counts["bound"], counts["waited_seconds"], counts["victims"])
        for (start, queue), counts in buckets
    ]
    QUEUE_BUCKETS.add(rows, unique=2)
