"""Cuts a connection to PostgreSQL that has gone silent.

TCP's timeouts do not: a frozen server, or a proxy that has lost its own, still acknowledges every packet.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import django.db

TIMEOUT_SECONDS = 20
LONGEST_TIMEOUT_SECONDS = 160
LOOK_SECONDS = 0.25


class Watchdog:
    """For the connection of the thread that makes it."""

    def __init__(self) -> None:
        self._database = django.db.connections[django.db.DEFAULT_DB_ALIAS]
        self._stopping = threading.Event()
        self._timeout = TIMEOUT_SECONDS
        self._deadline: float | None = None

    def __enter__(self) -> Self:
        if self._database.vendor == "postgresql":
            threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()

    def cut_now(self) -> None:
        """Any thread may call it, to cut the work that is under way."""
        self._deadline = time.monotonic()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Work that takes too long fails with a database error."""
        self._deadline = time.monotonic() + self._timeout
        try:
            yield
            self._timeout = TIMEOUT_SECONDS
        finally:
            self._deadline = None

    def _watch(self) -> None:
        while not self._stopping.wait(LOOK_SECONDS):
            if (deadline := self._deadline) and time.monotonic() > deadline and self._cut():
                self._deadline = None
                # So that work which is merely large gets done in the end.
                self._timeout = min(self._timeout * 2, LONGEST_TIMEOUT_SECONDS)

    def _cut(self) -> bool:
        if driver := self._database.connection:
            with (
                suppress(OSError, django.db.Error),
                self._database.wrap_database_errors,
                socket.socket(fileno=os.dup(driver.fileno())) as connection,
            ):
                if not driver.closed:  # Or the descriptor may have become another's.
                    connection.shutdown(socket.SHUT_RDWR)
                    return True
        return False
