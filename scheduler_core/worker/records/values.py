"""Values as the text that both databases accept for them."""

from datetime import UTC, datetime
from functools import lru_cache

import msgspec

LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()  # A policy's timeouts can reach past the end of the calendar.

_encode_json = msgspec.json.Encoder().encode


def as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, 0), LATEST), UTC)


def moment(seconds: float) -> str:
    """As Django stores it in SQLite. PostgreSQL reads it in the session's zone, which Django sets to UTC."""
    return as_datetime(seconds).isoformat(" ")[: -len("+00:00")]


recurring_moment = lru_cache(maxsize=1024)(moment)


def optional_moment(seconds: float | None) -> str | None:
    return None if seconds is None else moment(seconds)


def as_json(value: object) -> str:
    return _encode_json(value).decode()
