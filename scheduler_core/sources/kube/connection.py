"""One HTTP/1.1 connection, straight on httptools' parser.

A bind and its event are two small requests. Through aiohttp they cost more CPU than choosing the node does.
"""

import asyncio
import ssl
import time
from typing import Self, cast

import httptools
from yarl import URL

from scheduler_core.sources.kube.proxies import dial


class Connection(asyncio.Protocol):
    """It closes itself after `silence_timeout` seconds of silence, whether it is idle or waits for an answer."""

    def __init__(self, transport: asyncio.Transport, tls: ssl.SSLContext, silence_timeout: float) -> None:
        self.tls = tls
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.complete = False
        self._transport = transport
        self._silence_timeout = silence_timeout
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._body: list[bytes] = []
        self._keep_alive = False
        self._failure: OSError | None = None
        self._progress: asyncio.Future[None] | None = None
        self._active_at = time.monotonic()
        self._timer = self._loop.call_later(silence_timeout, self._check_silence)

    @classmethod
    async def open(
        cls, server: URL, proxy: URL | None, tls: ssl.SSLContext, tls_server_name: str, silence_timeout: float
    ) -> Self:
        transport = await dial(server, proxy, tls)
        connection = cls(transport, tls, silence_timeout)
        try:
            if transport.is_closing():
                raise ConnectionError("the connection was closed")
            if server.scheme == "https":
                name = (tls_server_name or server.raw_host or "").rstrip(".")
                secured = await connection._loop.start_tls(transport, connection, tls, server_hostname=name)
                connection._transport = cast(asyncio.Transport, secured)
            else:
                transport.set_protocol(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    @property
    def is_open(self) -> bool:
        return not self._failure

    @property
    def reusable(self) -> bool:
        return self.complete and self._keep_alive and not (self._body or self._failure)

    async def ask(self, request: bytes) -> None:
        """Returns once `status` and `headers` have come."""
        self.status, self.headers, self.complete = 0, {}, False
        self._active_at = time.monotonic()
        if not self._failure:
            self._transport.write(request)
        while not self.status:
            await self._wait()

    async def read_some(self) -> bytes:
        """Empty at the end of the body."""
        while not (self._body or self.complete):
            await self._wait()
        return self._take_body()

    async def read_all(self) -> bytes:
        while not self.complete:
            await self._wait()
        return self._take_body()

    def close(self, failure: OSError | None = None) -> None:
        if self._failure:
            return
        self._failure = failure or ConnectionError("the connection was closed")
        self._timer.cancel()
        self._transport.abort()
        # Each of these refers back to this object, and the cycle would keep the TLS buffers until a full collection.
        del self._parser, self._transport, self._timer
        self._wake()

    def _take_body(self) -> bytes:
        body, self._body = self._body, []
        return b"".join(body)

    def _wait(self) -> asyncio.Future[None]:
        if self._failure:
            raise self._failure
        self._progress = self._loop.create_future()
        return self._progress

    def _wake(self) -> None:
        if self._progress and not self._progress.done():
            self._progress.set_result(None)

    def _check_silence(self) -> None:
        # One timer for the connection's life is cheaper than one for each request.
        if (left := self._active_at + self._silence_timeout - time.monotonic()) > 0:
            self._timer = self._loop.call_later(left, self._check_silence)
        else:
            self.close(TimeoutError())

    # Called by asyncio.

    def data_received(self, data: bytes) -> None:
        if self._failure:
            return
        self._active_at = time.monotonic()
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(ConnectionError("its answer is not HTTP"))
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.status and not exc and self.headers.keys().isdisjoint((b"content-length", b"transfer-encoding")):
            self.complete = True  # A body of no stated length ends with the connection.
        self.close(exc if isinstance(exc, OSError) else None)

    # Called by the parser.

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # A lower one only says that the answer will follow.
            self.status, self._keep_alive = status, self._parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        self.complete = self.status != 0
