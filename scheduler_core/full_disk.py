"""Recognises a full disk behind an error, and says which disk it is. It works before Django is set up."""

import errno
import sqlite3
import tempfile
from pathlib import Path

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
POSTGRESQL_DISK_FULL = "53100"
PROBE_BYTES = 256 << 10


def full_disk_at(folder: Path) -> str:
    """Empty if there is room. Only a write can tell, since the free space that a disk reports ignores quotas."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(PROBE_BYTES))
    except OSError as error:
        if error.errno in NO_SPACE:
            return _holding(folder)
    return ""


def full_disk_behind(error: BaseException | None, folder: Path) -> str:
    """Empty if the error has another cause. `folder` is where the caller was writing."""
    while error:
        if isinstance(error, OSError) and error.errno in NO_SPACE:
            if error.filename:
                return _holding(error.filename)
            # A failed write names no file.
            return (
                full_disk_at(folder) or full_disk_at(Path(tempfile.gettempdir())) or "The disk of the output is full."
            )
        if getattr(error, "sqlstate", None) == POSTGRESQL_DISK_FULL:
            return "The disk of the PostgreSQL server is full."
        if isinstance(error, sqlite3.OperationalError):
            # SQLite reports a file that it has no room to create or map as an I/O error, or as one it cannot open.
            is_certain = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            return _holding(folder) if is_certain else full_disk_at(folder)
        error = error.__cause__ or error.__context__
    return ""


def _holding(path: Path | str) -> str:
    return f"The disk that holds {path} is full."
