"""The API's two spellings of a time."""

import time
from datetime import UTC, datetime


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def micro_timestamp(at: float) -> str:
    """The server insists on all six decimals."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds")
