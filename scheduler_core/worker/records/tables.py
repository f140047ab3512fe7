"""Bulk writes in plain SQL, which SQLite and PostgreSQL share. A model instance a row would cost ten times as much."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, TypeVar

from django.db import connection, models

from scheduler_core.models import (
    BatchReceipt,
    Bucket,
    DecisionRecord,
    LedgerRecord,
    NodeRecord,
    NodeTransition,
    PodRecord,
    QueueBucket,
    QueueRecord,
    ServiceRecord,
    StoredRoster,
    WorkloadEvent,
    WorkloadRecord,
)

RowValues = tuple[Any, ...]  # In the order of its model's fields, the key first.
T = TypeVar("T")

MOST_ROWS = 128


class Table:
    def __init__(self, model: type[models.Model], fixed: Collection[str] = (), rising: str = "") -> None:
        """`fixed` columns never change for a key. Leaving them out of an update spares their indexes.

        An update that would lower the column `rising` is skipped.
        """
        self._model = model
        self._name = model._meta.db_table
        self._key, *others = self._columns = [f'"{field.column}"' for field in model._meta.concrete_fields]
        self._updates = ", ".join(f"{name} = excluded.{name}" for name in others if name.strip('"') not in fixed)
        if rising:
            self._updates += f" WHERE excluded.{rising} > {self._name}.{rising}"
        self._upsert_sql = cache(self._make_upsert_sql)

    def __str__(self) -> str:
        return str(self._model._meta.verbose_name)

    def upsert(self, rows: Sequence[RowValues]) -> None:
        # Not executemany, which hands the GIL to the loop after each row and then waits to get it back.
        for chunk in _chunks(rows):
            _execute(self._upsert_sql(_placeholders(len(self._columns)), len(chunk)), tuple(chain.from_iterable(chunk)))

    def upsert_one(self, row: RowValues) -> bool:
        """Returns False if the column `rising` kept the row out."""
        return _execute(self._upsert_sql(_placeholders(len(row)), 1), row) == 1

    def append(self, rows: Sequence[RowValues]) -> None:
        """Rows without their key, which the database chooses."""
        columns = self._columns[1:]
        for chunk in _chunks(rows):
            sql = self._insert_sql(columns, _placeholders(len(columns)), len(chunk))
            _execute(sql, tuple(chain.from_iterable(chunk)))

    def add(self, rows: Sequence[RowValues], unique: int) -> None:
        """As `append`, but a row whose first `unique` columns are stored already is added to the stored one."""
        columns = self._columns[1:]
        sums = ", ".join(f"{name} = {self._name}.{name} + excluded.{name}" for name in columns[unique:])
        for chunk in _chunks(rows):
            sql = self._insert_sql(columns, _placeholders(len(columns)), len(chunk))
            sql += f" ON CONFLICT ({', '.join(columns[:unique])}) DO UPDATE SET {sums}"
            _execute(sql, tuple(chain.from_iterable(chunk)))

    def delete(self, keys: Sequence[Any]) -> None:
        for chunk in _chunks(keys):
            _execute(f"DELETE FROM {self._name} WHERE {self._key} IN {_placeholders(len(chunk))}", chunk)

    def stored_keys(self) -> list[Any]:
        return list(self._model._default_manager.values_list("pk", flat=True))

    def _insert_sql(self, columns: list[str], placeholders: str, rows: int) -> str:
        values = ", ".join([placeholders] * rows)
        return f"INSERT INTO {self._name} ({', '.join(columns)}) VALUES {values}"

    def _make_upsert_sql(self, placeholders: str, rows: int) -> str:
        insert = self._insert_sql(self._columns, placeholders, rows)
        return f"{insert} ON CONFLICT ({self._key}) DO UPDATE SET {self._updates}"


def _execute(sql: str, values: Sequence[Any]) -> int:
    """Returns how many rows changed. It skips Django's cursor, which would rewrite each placeholder each time."""
    with connection.wrap_database_errors:
        return int(connection.connection.execute(sql, values).rowcount)


def _placeholders(count: int) -> str:
    return f"({', '.join(['?' if connection.vendor == 'sqlite' else '%s'] * count)})"


def _chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Sizes are powers of two, so that there are few statements and each stays prepared."""
    start, size = 0, MOST_ROWS
    while start < len(items):
        while size > len(items) - start:
            size //= 2
        yield items[start : start + size]
        start += size


DECISIONS = Table(DecisionRecord, fixed=("namespace", "name", "outcome", "revision"))
ROSTERS = Table(StoredRoster, rising="used_at")  # A former leader may store its rows after its successor's.
PODS = Table(PodRecord, fixed=("namespace", "name"))
NODES = Table(NodeRecord)
SERVICES = Table(ServiceRecord)
WORKLOADS = Table(WorkloadRecord)
WORKLOAD_EVENTS = Table(WorkloadEvent)
QUEUES = Table(QueueRecord)
QUEUE_BUCKETS = Table(QueueBucket)
TRANSITIONS = Table(NodeTransition)
LEDGER = Table(LedgerRecord)
RECEIPTS = Table(BatchReceipt, rising="number")
BUCKETS = Table(Bucket)

MIRROR = (PODS, NODES, SERVICES, LEDGER, WORKLOADS, QUEUES)
