"""Tells a value that cannot be stored from an outage. Waiting mends only the second."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from django.db import DataError, IntegrityError, connection, transaction

T = TypeVar("T")

UNENCODABLE = (ValueError, OverflowError)
# PostgreSQL's code for a value too long for an index. Its driver files that among the outages.
PROGRAM_LIMIT_EXCEEDED = "54000"


def caused_by_a_value(error: Exception) -> bool:
    """SQLite takes NaN for NULL, which breaks a constraint. In PostgreSQL that is a race between two writers."""
    return (
        isinstance(error, (*UNENCODABLE, DataError))
        or (isinstance(error, IntegrityError) and connection.vendor == "sqlite")
        or getattr(error.__cause__, "sqlstate", None) == PROGRAM_LIMIT_EXCEEDED
    )


def write_all_but_refused(write: Callable[[Sequence[T]], None], items: Sequence[T]) -> Iterator[tuple[T, Exception]]:
    """Writes all that the database takes, and yields the others, which it finds by halving."""
    if not items:
        return
    try:
        with transaction.atomic():
            write(items)
    except Exception as error:
        if not caused_by_a_value(error):
            raise
        if len(items) == 1:
            yield items[0], error
        else:
            half = len(items) // 2
            yield from write_all_but_refused(write, items[:half])
            yield from write_all_but_refused(write, items[half:])
