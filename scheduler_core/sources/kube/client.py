"""HTTP to the API server. Bodies stay bytes, for msgspec to decode."""

import asyncio
import contextlib
import gzip
import ssl
from collections.abc import AsyncGenerator, Callable
from http import HTTPStatus
from typing import NamedTuple, Self

import msgspec
from yarl import URL

from scheduler_core.sources.kube.connection import Connection
from scheduler_core.sources.kube.credentials import Credentials

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

CONNECT_SECONDS = 5
LONGEST_RETRY_AFTER = 60


class Status(msgspec.Struct):
    """The body of a refusal."""

    code: int = 0
    message: str = ""


class ApiError(Exception):
    """A refusal by the server, or with status 0, no answer at all."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def unanswered(self) -> bool:
        """Whether the request may still take effect."""
        return self.status in (0, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)

    @property
    def transient(self) -> bool:
        return self.status in (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS) or self.status >= 500

    @property
    def denied(self) -> bool:
        return self.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class Untrusted(ApiError):
    """The server's certificate is not the one that the kubeconfig expects."""


class Request(NamedTuple):
    method: str
    path: str  # Already percent-encoded, with its query.
    body: object = None
    content_type: str = JSON


class Client:
    """A pool of connections of its own. It gives up on a server that says nothing for `silence_timeout` seconds."""

    def __init__(self, credentials: Credentials, silence_timeout: float) -> None:
        self.credentials = credentials
        self._silence_timeout = silence_timeout
        self._idle: list[Connection] = []
        server = URL(credentials.server)
        self._prefix = server.raw_path.rstrip("/")
        self._headers = f"Host: {server.host_port_subcomponent}\r\nUser-Agent: berth\r\nAccept: {JSON}\r\n"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in self._idle:
            connection.close()

    async def get(self, path: str) -> bytes:
        return await self.send(Request("GET", path))

    async def send(self, request: Request, may_send: Callable[[], bool] = lambda: True) -> bytes:
        """Sends it once. `may_send` is asked at the last moment, since connecting takes time."""
        connection = await self._connection()
        try:
            if not may_send():
                raise ApiError(HTTPStatus.TOO_MANY_REQUESTS, "Not sent")  # To be tried again, as if turned away.
            await connection.ask(self._encode(request, "Accept-Encoding: gzip\r\n" if request.method == "GET" else ""))
            body = await connection.read_all()
            if connection.headers.get(b"content-encoding") == b"gzip":  # Only large lists are.
                body = gzip.decompress(body)
            if connection.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise await self._refusal(connection, body)
            return body
        except OSError as error:
            raise self._no_answer(error) from error
        finally:
            self._put_back(connection)

    async def stream(self, path: str) -> AsyncGenerator[bytes, None]:
        """Yields an empty chunk once the server has accepted, and then the body as it comes."""
        connection = await self._connection()
        try:
            await connection.ask(self._encode(Request("GET", path)))
            if connection.status != HTTPStatus.OK:
                raise await self._refusal(connection, await connection.read_all())
            yield b""
            while chunk := await connection.read_some():
                yield chunk
        except OSError as error:
            raise self._no_answer(error) from error
        finally:
            self._put_back(connection)

    async def _connection(self) -> Connection:
        while self._idle:
            if (connection := self._idle.pop()).reusable:
                return connection
        try:
            async with asyncio.timeout(min(CONNECT_SECONDS, self._silence_timeout)):
                return await Connection.open(self.credentials, self._silence_timeout)
        except OSError as error:
            raise self._no_answer(error) from error

    def _put_back(self, connection: Connection) -> None:
        if connection.reusable:
            self._idle.append(connection)
        else:
            connection.close()

    def _encode(self, request: Request, more_headers: str = "") -> bytes:
        method, path, document, content_type = request
        head = f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}{more_headers}"
        if authorization := self.credentials.authorization:
            head += f"Authorization: {authorization}\r\n"
        if document is None:
            return f"{head}\r\n".encode()
        body = msgspec.json.encode(document)
        return f"{head}Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body

    async def _refusal(self, connection: Connection, body: bytes) -> ApiError:
        credentials, status = self.credentials, connection.status
        if status == HTTPStatus.UNAUTHORIZED:
            connection.close()  # It may carry a client certificate that has expired.
            await credentials.renew()
            return ApiError(status, f"{credentials.server} refused the credentials of {credentials.target}")
        message = ""
        with contextlib.suppress(msgspec.DecodeError):
            message = msgspec.json.decode(body, type=Status).message
        wait = connection.headers.get(b"retry-after", b"")
        retry_after = min(int(wait), LONGEST_RETRY_AFTER) if wait.isdigit() else 0
        return ApiError(status, message or f"{credentials.server} answered {status}", retry_after)

    def _no_answer(self, error: OSError) -> ApiError:
        server, target = self.credentials.server, self.credentials.target
        if isinstance(error, ssl.SSLCertVerificationError):
            return Untrusted(0, f"{target} does not trust the certificate of {server}: {error.verify_message}")
        if isinstance(error, TimeoutError):
            return ApiError(0, f"{server} does not answer")
        return ApiError(0, f"Cannot reach {server}: {error.strerror or str(error) or type(error).__name__}")
