"""Estimates the size of decisions and their rosters, to find how far back BERTH_RETENTION_MIB reaches.

The files' size cannot tell, since deleting rows leaves it as it was. So each row is measured, and only once.
"""

from datetime import datetime
from heapq import merge

from django.db import connection
from django.db.models.functions import Length

from scheduler_core.models import DecisionRecord, StoredRoster
from scheduler_core.models.decisions import moment_of

ROWS_A_STEP = 5000
GROUPS = 256  # Decisions are summed, and later deleted, in groups that each take this share of the limit.

# Beside text and evidence: the header and the columns of fixed width, and the like in the six indexes.
ROW_BYTES, INDEX_BYTES = 100, 240
SQLITE_PAGE_BYTES = 4096
POSTGRESQL_CHUNK_BYTES = 2000

_INDEXED = Length("namespace") * 2 + Length("name") + Length("node") + Length("outcome")
_OTHER = Length("pod_uid") + Length("profile") + Length("cause") + Length("message") + Length("packed_evidence")


class SizeLimit:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._groups: list[tuple[datetime, int]] = []  # The time of its last decision and its bytes, oldest first.
        self._last_id = 0
        self._horizon = moment_of(0)

    def measure_more(self) -> bool:
        """Measures some of the decisions that it has not seen, and returns whether more may be left."""
        if _file_bytes() <= self._most_bytes:
            return False
        unmeasured = DecisionRecord.objects.filter(id__gt=self._last_id).order_by("id")
        rows = list(unmeasured.values_list("id", _INDEXED, _OTHER)[:ROWS_A_STEP])
        for self._last_id, indexed, other in rows:
            size = _in_pages(ROW_BYTES + indexed + other) + INDEX_BYTES + indexed
            if self._groups and self._groups[-1][1] < self._most_bytes // GROUPS:
                size += self._groups.pop()[1]
            self._groups.append((moment_of(self._last_id), size))
        return len(rows) == ROWS_A_STEP

    def horizon(self, at_least: datetime) -> datetime:
        """The time after which all decisions fit the limit. The caller must delete the older ones."""
        self._horizon = max(self._horizon, at_least)
        if self._groups:
            rosters = StoredRoster.objects.order_by("-used_at").values_list("used_at", Length("packed_names"))
            measured = ((used_at, _in_pages(ROW_BYTES + size)) for used_at, size in rosters)
            total = 0
            for at, size in merge(reversed(self._groups), measured, reverse=True):
                if (total := total + size) > self._most_bytes:
                    self._horizon = max(self._horizon, at)
                    break
            self._groups = [(at, size) for at, size in self._groups if at > self._horizon]
        return self._horizon


def _in_pages(size: int) -> int:
    """A row's size on disk, with the space that it leaves unused in its page."""
    if connection.vendor == "postgresql":
        # It cuts a large value into chunks, which leave up to a quarter of a page empty.
        return size if size < POSTGRESQL_CHUNK_BYTES else size * 5 // 4
    # SQLite splits no row that fits a page, so one of 2.1 KB takes 4.
    pages, rest = divmod(size, SQLITE_PAGE_BYTES)
    return pages * SQLITE_PAGE_BYTES + SQLITE_PAGE_BYTES // (SQLITE_PAGE_BYTES // max(rest, 1))


def _file_bytes() -> int:
    """A cheap upper bound on the bytes that the decisions take."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        else:
            tables = [model._meta.db_table for model in (DecisionRecord, StoredRoster)]
            cursor.execute("SELECT pg_total_relation_size(%s) + pg_total_relation_size(%s)", tables)
        return int(cursor.fetchone()[0])
