"""HTTP to the API server. Bodies stay bytes, for msgspec to decode."""

import asyncio
import contextlib
import gzip
import ssl
import zlib
from collections.abc import AsyncGenerator, Callable
from http import HTTPStatus
from typing import Self

import msgspec
from yarl import URL

from scheduler_core.sources.kube.connection import Connection
from scheduler_core.sources.kube.credentials import Credentials
from scheduler_core.sources.kube.proxies import forwards, proxy_authorization, proxy_for

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

CONNECT_SECONDS = 5
UNUSED_SECONDS = 5  # A gateway may drop a connection that has carried no request, and tell no one.
LONGEST_RETRY_AFTER = 60
MOST_REDIRECTS = 10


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
    def transient(self) -> bool:
        return self.status in (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS) or self.status >= 500

    @property
    def denied(self) -> bool:
        return self.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class Untrusted(ApiError):
    """The server's certificate is not the one that the kubeconfig expects."""


class Request(msgspec.Struct, frozen=True):
    method: str
    path: str  # Already percent-encoded, with its query.
    body: object = None
    content_type: str = JSON
    accept: str = JSON


class _Origin:
    """One scheme, host and port, with its idle connections. It is the API server's, unless that redirects."""

    def __init__(self, url: URL, credentials: Credentials, silence_timeout: float) -> None:
        self.url = url
        self.idle: list[Connection] = []
        self.ahead: list[asyncio.Task[Connection | None]] = []  # Opened before a request needed them.
        self.proxy = proxy_for(url, credentials.cluster.proxy_url)
        self.prefix = ""  # What stands before the path in a request's first line.
        self.headers = f"Host: {url.host_port_subcomponent}\r\nUser-Agent: berth\r\n"
        if self.proxy and forwards(self.proxy, url):
            self.prefix = str(url)
            self.headers += proxy_authorization(self.proxy)
        self._credentials = credentials
        self._silence_timeout = silence_timeout

    def take_idle(self) -> Connection | None:
        while self.idle:
            connection = self.idle.pop()
            if connection.reusable and connection.tls is self._credentials.tls:
                return connection
            connection.close()  # If it is still open, it carries a certificate that has been replaced.
        return None

    async def connect(self) -> Connection:
        while self.ahead:
            self.ahead.remove(opening := next(filter(asyncio.Task.done, self.ahead), self.ahead[0]))
            if connection := await opening:
                if connection.is_open and connection.tls is self._credentials.tls:
                    return connection
                connection.close()
        return await self._open()

    async def try_to_open(self) -> Connection | None:
        try:
            return await self._open()
        except OSError:  # The request that needs a connection will meet the same fault, and report it.
            return None

    def close_unused(self) -> None:
        while self.ahead:
            if not (opening := self.ahead.pop()).done():
                opening.cancel()
            elif not opening.cancelled() and (connection := opening.result()):
                connection.close()

    def close(self) -> None:
        self.close_unused()
        for connection in self.idle:
            connection.close()

    async def _open(self) -> Connection:
        tls, name = self._credentials.tls, self._credentials.cluster.tls_server_name
        try:
            async with asyncio.timeout(min(CONNECT_SECONDS, self._silence_timeout)):
                return await Connection.open(self.url, self.proxy, tls, name, self._silence_timeout)
        except UnicodeError:
            raise ConnectionError("a part of a host name or of tls-server-name is empty or too long") from None

    def put_back(self, connection: Connection) -> None:
        if connection.reusable:
            self.idle.append(connection)
        else:
            connection.close()


class Client:
    """Has a pool of connections of its own. It gives up on a server that says nothing for `silence_timeout` seconds."""

    def __init__(self, credentials: Credentials, silence_timeout: float) -> None:
        self.credentials = credentials
        self._silence_timeout = silence_timeout
        server = URL(credentials.server)
        self._prefix = server.raw_path.rstrip("/")
        self._server = _Origin(server.origin(), credentials, silence_timeout)
        self._origins = {self._server.url: self._server}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for origin in self._origins.values():
            origin.close()

    async def connect_ahead(self, count: int) -> None:
        """Requests take these connections before they open any, and wait for one that is not open yet."""
        opening = [asyncio.create_task(self._server.try_to_open()) for _ in range(count)]
        self._server.ahead += opening
        asyncio.get_running_loop().call_later(UNUSED_SECONDS, self._server.close_unused)
        await asyncio.gather(*opening, return_exceptions=True)

    async def get(self, path: str) -> bytes:
        return await self.send(Request("GET", path))

    async def send(self, request: Request, may_send: Callable[[], bool] = lambda: True) -> bytes:
        """The request takes effect at most once. `may_send` is asked at the last moment, as connecting takes time."""
        compress = request.method == "GET" and not self.credentials.cluster.disable_compression
        origin, connection = await self._ask(request, "Accept-Encoding: gzip\r\n" if compress else "", may_send)
        try:
            return await _read_body(connection)
        except OSError as error:
            raise self._no_answer(origin, error) from error
        finally:
            origin.put_back(connection)

    async def stream(self, path: str) -> AsyncGenerator[bytes, None]:
        """Yields an empty chunk once the server has accepted, and then the body as it comes."""
        origin, connection = await self._ask(Request("GET", path), "", lambda: True)
        try:
            yield b""
            while chunk := await connection.read_some():
                yield chunk
        except OSError as error:
            raise self._no_answer(origin, error) from error
        finally:
            origin.put_back(connection)

    async def _ask(self, request: Request, headers: str, may_send: Callable[[], bool]) -> tuple[_Origin, Connection]:
        """Returns once the server has accepted. The caller reads the body, and puts the connection back.

        A request is sent again after a redirect, and after a 401 that led to other credentials. Neither had any effect.
        """
        credentials, origin, path, renewed = self.credentials, self._server, self._prefix + request.path, False
        for _ in range(MOST_REDIRECTS + 1):
            try:
                connection = origin.take_idle() or await origin.connect()
                sent_with = credentials.headers, connection.tls
                try:
                    if not may_send():
                        raise ApiError(HTTPStatus.TOO_MANY_REQUESTS, "Not sent")  # So that the caller tries again.
                    await connection.ask(_encode(request, origin, path, headers + credentials.headers))
                    if connection.status < 300:
                        return origin, connection
                    body = await _read_body(connection)
                except BaseException:
                    origin.put_back(connection)
                    raise
            except OSError as error:
                raise self._no_answer(origin, error) from error
            origin.put_back(connection)
            if location := _redirect(connection, request):
                origin, path = self._follow(origin, path, location, connection.status)
            elif connection.status == HTTPStatus.UNAUTHORIZED:
                connection.close()  # Behind a load balancer, the next one may reach a server that accepts the login.
                await credentials.renew(refused=True)
                if renewed or sent_with == (credentials.headers, credentials.tls):
                    raise self._unauthorized()
                renewed = True
            else:
                raise self._refusal(connection, body)
        raise ApiError(
            HTTPStatus.TEMPORARY_REDIRECT, f"{credentials.server} redirects more than {MOST_REDIRECTS} times"
        )

    def _follow(self, origin: _Origin, path: str, location: str, status: int) -> tuple[_Origin, str]:
        """The credentials go along, so another host must prove by its certificate that it belongs to the cluster."""
        server, cluster = self._server.url, self.credentials.cluster
        try:
            url = URL(f"{origin.url}{path}", encoded=True).join(URL(location))
            if (next_url := url.origin()) not in self._origins:
                if url.scheme != server.scheme:
                    raise ValueError(f"{next_url} does not start with {server.scheme}://")
                if url.host != server.host and not cluster.certificate_authority_data:
                    raise ValueError(f"no certificate-authority in the kubeconfig vouches for {next_url}")
                self._origins[next_url] = _Origin(next_url, self.credentials, self._silence_timeout)
        except ValueError as error:
            raise ApiError(status, f"Cannot follow a redirect from {self.credentials.server}: {error}") from None
        return self._origins[next_url], url.raw_path_qs

    def _unauthorized(self) -> ApiError:
        server, target, problem = self.credentials.server, self.credentials.target, self.credentials.problem
        if self._server.url.scheme == "http":
            return ApiError(HTTPStatus.UNAUTHORIZED, f"{server} asks for credentials, which are sent only to https://")
        refusal = f"{server} refused the credentials of {target}"
        return ApiError(HTTPStatus.UNAUTHORIZED, f"{refusal}. {problem}" if problem else refusal)

    def _refusal(self, connection: Connection, body: bytes) -> ApiError:
        message = ""
        with contextlib.suppress(msgspec.DecodeError):
            message = msgspec.json.decode(body, type=Status).message
        wait = connection.headers.get(b"retry-after", b"")
        retry_after = min(int(wait), LONGEST_RETRY_AFTER) if wait.isdigit() else 0
        message = message or f"{self.credentials.server} answered {connection.status}"
        return ApiError(connection.status, message, retry_after)

    def _no_answer(self, origin: _Origin, error: OSError) -> ApiError:
        server = self.credentials.server if origin is self._server else str(origin.url)
        if origin.proxy:
            server += f" (through the proxy {origin.proxy.origin()})"  # Without its password.
        if isinstance(error, ssl.SSLCertVerificationError):
            target = self.credentials.target
            return Untrusted(0, f"{target} does not trust the certificate of {server}: {error.verify_message}")
        if isinstance(error, TimeoutError):
            return ApiError(0, f"{server} does not answer")
        if isinstance(error, ConnectionRefusedError):  # asyncio's own text only repeats the address.
            return ApiError(0, f"Cannot reach {server}: connection refused")
        return ApiError(0, f"Cannot reach {server}: {error.strerror or str(error) or type(error).__name__}")


def _encode(request: Request, origin: _Origin, path: str, headers: str) -> bytes:
    head = f"{request.method} {origin.prefix}{path} HTTP/1.1\r\n{origin.headers}Accept: {request.accept}\r\n{headers}"
    if request.body is None:
        return f"{head}\r\n".encode()
    body = _encoded(request.body)
    return f"{head}Content-Type: {request.content_type}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


async def _read_body(connection: Connection) -> bytes:
    body = await connection.read_all()
    if connection.headers.get(b"content-encoding") != b"gzip":  # Only large lists are compressed.
        return body
    try:
        return await asyncio.to_thread(gzip.decompress, body)
    except (EOFError, zlib.error):
        raise ConnectionError("its compressed answer is cut short or damaged") from None


def _redirect(connection: Connection, request: Request) -> str:
    """Where to send the request instead. A 301, 302 or 303 turns a write into a GET, whose success would mislead."""
    if connection.status in (307, 308) or (connection.status in (301, 302, 303) and request.method == "GET"):
        return connection.headers.get(b"location", b"").decode("latin-1")
    return ""


def _encoded(body: object) -> bytes:
    return body if isinstance(body, bytes) else msgspec.json.encode(body)
