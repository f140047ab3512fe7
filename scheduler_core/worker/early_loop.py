"""Connects to the API server while the rest of a worker is still being imported.

The imports keep one core busy, and the TLS handshakes, which need little of the GIL, would take about as long again.
"""

import asyncio
import sys
import threading

import uvloop

from scheduler_core.sources.kube.clients import Clients
from scheduler_core.sources.kube.target import Target

# The loop lets go of the GIL in each write and each large NumPy operation. At Python's default it would then wait 5 ms
# every time for a busy recorder or task to hand it back.
GIL_SWITCH_SECONDS = 0.0002


class EarlyLoop:
    def __init__(self, target: Target, observe: bool) -> None:
        self.target = target
        self._loop = uvloop.new_event_loop()
        self.clients = self._loop.run_until_complete(Clients.of(target))
        self._connecting = self._loop.create_task(self.clients.connect_ahead(observe))
        self._thread = threading.Thread(target=self._loop.run_forever, name="early_loop", daemon=True)
        sys.setswitchinterval(GIL_SWITCH_SECONDS)
        self._thread.start()

    def hand_over(self) -> asyncio.AbstractEventLoop:
        """The connections belong to this event loop, so the scheduler must run on it too."""
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        return self._loop
