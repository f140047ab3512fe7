"""Weighs decisions and their rosters, to find how far back a number of bytes reaches.

The files' size cannot tell, since deleting rows leaves it as it was. So rows are weighed, and each only once.
"""

from datetime import datetime
from heapq import merge

from django.db import connection
from django.db.models.functions import Length

from scheduler_core.models import DecisionRecord, StoredRoster
from scheduler_core.models.decisions import moment_of

ROWS_A_WEIGHING = 5000
STRETCHES = 256  # To the limit. Decisions go a whole stretch at a time.

# Beside text and evidence: the header and the columns of fixed width, and the like in the five indexes.
ROW_BYTES, INDEX_BYTES = 100, 200
SQLITE_PAGE_BYTES = 4096
POSTGRESQL_CHUNK_BYTES = 2000

_INDEXED = Length("namespace") + Length("name") + Length("node") + Length("outcome")
_OTHER = Length("pod_uid") + Length("profile") + Length("cause") + Length("message") + Length("packed_evidence")


class Scale:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._stretches: list[tuple[datetime, int]] = []  # The time of its last decision and its bytes, oldest first.
        self._last_id = 0
        self._horizon = moment_of(0)

    def weigh_more(self) -> bool:
        """Weighs some of the decisions that are new to it, and returns whether more may be left."""
        if _file_bytes() <= self._most_bytes:
            return False
        unweighed = DecisionRecord.objects.filter(id__gt=self._last_id).order_by("id")
        rows = list(unweighed.values_list("id", _INDEXED, _OTHER)[:ROWS_A_WEIGHING])
        for self._last_id, indexed, other in rows:
            size = _in_pages(ROW_BYTES + indexed + other) + INDEX_BYTES + indexed
            if self._stretches and self._stretches[-1][1] < self._most_bytes // STRETCHES:
                size += self._stretches.pop()[1]
            self._stretches.append((moment_of(self._last_id), size))
        return len(rows) == ROWS_A_WEIGHING

    def horizon(self, at_least: datetime) -> datetime:
        """What is newer than this fits. The caller is to delete the rest, which from now on counts as gone."""
        self._horizon = max(self._horizon, at_least)
        if self._stretches:
            rosters = StoredRoster.objects.order_by("-used_at").values_list("used_at", Length("packed_names"))
            weighed = ((used_at, _in_pages(ROW_BYTES + size)) for used_at, size in rosters)
            total = 0
            for at, size in merge(reversed(self._stretches), weighed, reverse=True):
                if (total := total + size) > self._most_bytes:
                    self._horizon = max(self._horizon, at)
                    break
            self._stretches = [(at, size) for at, size in self._stretches if at > self._horizon]
        return self._horizon


def _in_pages(size: int) -> int:
    """With the room that a row leaves unused."""
    if connection.vendor == "postgresql":
        # It cuts a large value into chunks, which leave up to a quarter of a page empty.
        return size if size < POSTGRESQL_CHUNK_BYTES else size * 5 // 4
    # SQLite splits no row that fits a page, so one of 2.1 KB takes 4.
    pages, rest = divmod(size, SQLITE_PAGE_BYTES)
    return pages * SQLITE_PAGE_BYTES + SQLITE_PAGE_BYTES // (SQLITE_PAGE_BYTES // max(rest, 1))


def _file_bytes() -> int:
    """No less than the rows take, and free to ask for."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        else:
            tables = [model._meta.db_table for model in (DecisionRecord, StoredRoster)]
            cursor.execute("SELECT pg_total_relation_size(%s) + pg_total_relation_size(%s)", tables)
        return int(cursor.fetchone()[0])
