"""A kombu transport that keeps messages as files in a folder, so that `berth up` needs no broker to be installed.

kombu's own filesystem transport can lose a message, and moves each through the system's temporary folder. This one
implements the hooks that kombu's virtual channel leaves to every transport. Their names are private, so pyproject.toml
pins kombu's minor release.
"""

import os
import time
import uuid
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils.json import dumps, loads

LONGEST_WAIT_SECONDS = 0.4


class Channel(virtual.Channel):  # type: ignore[misc]
    @cached_property
    def folder(self) -> Path:
        return Path(self.connection.client.transport_options["folder"])

    def _put(self, queue: str, payload: dict[str, Any], **options: Any) -> None:
        """A message gets its name only once it is whole, since a reader may take it at once."""
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{time.time_ns()}_{uuid.uuid4().hex}.draft"
        draft.write_text(dumps(payload))
        draft.rename(draft.with_suffix(f".{queue}.msg"))

    def _get(self, queue: str) -> Any:
        for message in self._messages(queue):
            try:
                content = message.read_text()
                message.unlink()  # Of several readers, only the one that deletes it may deliver it.
            except FileNotFoundError:
                continue
            if content:  # It is empty if the machine lost power as it was written.
                return loads(content)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._messages(queue))

    def _purge(self, queue: str) -> int:
        for message in (messages := self._messages(queue)):
            message.unlink(missing_ok=True)
        return len(messages)

    def _messages(self, queue: str) -> list[Path]:
        try:
            names = os.listdir(self.folder)  # noqa: PTH208 (a glob is slow, and this runs five times a second)
        except FileNotFoundError:
            return []
        return [self.folder / name for name in sorted(names) if name.endswith(f".{queue}.msg")]


class Transport(virtual.Transport):  # type: ignore[misc]
    driver_type = driver_name = "folder"
    Channel = Channel
    polling_interval = LONGEST_WAIT_SECONDS / 2

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        """Celery waits 2 s here, and only afterwards acknowledges a task or sees that it should stop."""
        super().drain_events(connection, timeout and min(timeout, LONGEST_WAIT_SECONDS))
