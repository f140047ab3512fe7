"""Writes rows to the database."""

from collections.abc import Iterable

from django.db import connection, transaction
from django.db.models import F

from scheduler_core.engine.reports import Report
from scheduler_core.models import Bucket, NodeRecord
from scheduler_core.worker.records.batch import Batch
from scheduler_core.worker.records.encoder import Encoder
from scheduler_core.worker.records.tables import DECISIONS, ROSTERS, TRANSITIONS
from scheduler_core.worker.records.values import as_datetime, moment, text

NAMES_A_QUERY = 500


class Writer:
    """Stores reports at once, for tools and tests. The worker uses the recorder, which outlasts a database."""

    def __init__(self) -> None:
        self._encoder = Encoder()

    def write(self, reports: Iterable[Report]) -> None:
        for report in reports:
            store(self._encoder.encode(report))


def store(batch: Batch) -> None:
    """All or nothing."""
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # A leader that is frozen in here must not keep its successor from these rows.
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '15s'")
        _store_transitions(batch)
        for table, survivors in batch.survivors.items():
            table.delete([key for key in table.stored_keys() if key not in survivors])
        for table, rows in batch.mirror.items():
            table.delete([key for key, row in rows.items() if row is None])
            table.upsert([row for row in rows.values() if row])
        ROSTERS.upsert(list(batch.rosters.values()))
        DECISIONS.upsert(list(batch.decisions.values()))
        for seconds, counts in batch.buckets.items():
            start = as_datetime(seconds)
            if not Bucket.objects.filter(start=start).update(**{name: F(name) + n for name, n in counts.items()}):
                Bucket.objects.create(start=start, **counts)


def _store_transitions(batch: Batch) -> None:
    """A new leader reports each node's state anew. That is a transition only if the stored state differs."""
    names = list(batch.transitions)
    for first in range(0, len(names), NAMES_A_QUERY):
        some = names[first : first + NAMES_A_QUERY]
        stored = dict(NodeRecord.objects.filter(name__in=some).values_list("name", "state"))
        TRANSITIONS.append(
            [
                (name, moment(since), str(state), text(why))
                for name in some
                for index, (state, why, since) in enumerate(batch.transitions[name])
                if index or state != stored.get(name)
            ]
        )
