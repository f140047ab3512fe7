"""The pools of connections through which a scheduler reads and writes, and how long each waits for the server."""

import asyncio
from typing import Self

from scheduler_core.objects.kinds import KINDS
from scheduler_core.sources.kube.client import Client
from scheduler_core.sources.kube.credentials import Credentials
from scheduler_core.sources.kube.target import Target

# The server ends each watch after this long, with a bookmark, so a longer silence means a dead connection.
WATCH_SECONDS = 25
# The server gives up on a write before the client does, so a bind cannot stay open inside it after it was read back.
SERVER_TIMEOUT_SECONDS = 12
SILENCE_MARGIN = 1.3  # How much longer than the server's own time limit the client waits.
BIND_SENDERS = 32
READS_FIRST_SECONDS = 0.5


class Clients:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.reads = Client(credentials, WATCH_SECONDS * SILENCE_MARGIN)
        self.writes = Client(credentials, SERVER_TIMEOUT_SECONDS * SILENCE_MARGIN)

    @classmethod
    async def of(cls, target: Target) -> Self:
        await (credentials := Credentials(target)).load()
        return cls(credentials)

    async def connect_ahead(self, observe: bool) -> None:
        """Opens a connection for each watch, and then those that a first burst of binds would have to wait for."""
        await asyncio.wait([asyncio.create_task(self.reads.connect_ahead(len(KINDS)))], timeout=READS_FIRST_SECONDS)
        await self.writes.connect_ahead(0 if observe else BIND_SENDERS)
