"""kombu's filesystem transport, mended, so that `berth up` needs no broker to be installed."""

import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads

LONGEST_WAIT_SECONDS = 0.4


class Channel(filesystem.Channel):  # type: ignore[misc]
    # Tasks go straight to their queue. Fanout would keep a table of exchanges in the working directory.
    supports_fanout = False

    def get_table(self, exchange: str) -> Any:
        return self.state.exchanges[exchange]["table"]

    def _put(self, queue: str, payload: dict[str, Any], **options: Any) -> None:
        """The original shows a message before it is whole, and a reader that takes it then loses it."""
        folder = Path(self.data_folder_out)
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{time.time_ns()}_{uuid.uuid4().hex}.draft"
        draft.write_text(dumps(payload))
        draft.rename(draft.with_suffix(f".{queue}.msg"))

    def _get(self, queue: str) -> Any:
        """The original moves a message through the system's temporary folder, where other users could read it."""
        for message in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            try:
                content = message.read_text()
                message.unlink()  # Of several readers, only the one that deletes it may deliver it.
            except FileNotFoundError:
                continue
            if content:  # It is empty if the machine lost power as it was written.
                return loads(content)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(list(Path(self.data_folder_in).glob(f"*.{queue}.msg")))

    def _queue_bind(self, *binding: Any) -> None:
        """Bindings live in memory."""


class Transport(filesystem.Transport):  # type: ignore[misc]
    Channel = Channel
    polling_interval = LONGEST_WAIT_SECONDS / 2

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        """Celery waits 2 s here, and only afterwards acknowledges a task or sees that it should stop."""
        super().drain_events(connection, timeout and min(timeout, LONGEST_WAIT_SECONDS))
