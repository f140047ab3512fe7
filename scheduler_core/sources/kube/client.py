"""HTTP to the API server. Bodies stay bytes, for msgspec to decode."""

import contextlib
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import NamedTuple, Self

import aiohttp
import msgspec
from yarl import URL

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
    """A pool of connections of its own. It gives up on a server that says nothing for `patience` seconds."""

    def __init__(self, credentials: Credentials, patience: float) -> None:
        self.credentials = credentials
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=credentials.tls, limit=0),
            timeout=aiohttp.ClientTimeout(connect=min(CONNECT_SECONDS, patience), sock_read=patience),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=credentials.proxy,
            read_bufsize=1 << 20,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, path: str) -> bytes:
        return await self.send(Request("GET", path))

    async def send(self, request: Request) -> bytes:
        """Sends it once. Whether to try again is the caller's choice, since a write may no longer be allowed."""
        try:
            response = await self._open(request)
            return await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_answer(error) from error

    @contextlib.asynccontextmanager
    async def stream(self, path: str) -> AsyncIterator[AsyncIterator[bytes]]:
        try:
            async with await self._open(Request("GET", path)) as response:
                yield response.content.iter_any()
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_answer(error) from error

    async def _open(self, request: Request) -> aiohttp.ClientResponse:
        credentials = self.credentials
        headers = {"User-Agent": "berth", "Accept": JSON, "Content-Type": request.content_type}
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        response = await self._session.request(
            request.method,
            URL(credentials.server + request.path, encoded=True),
            data=None if request.body is None else msgspec.json.encode(request.body),
            headers=headers,
            server_hostname=credentials.tls_server_name,
            allow_redirects=False,
        )
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        if response.status == HTTPStatus.UNAUTHORIZED:
            response.close()  # The connection may carry a client certificate that has expired.
            await credentials.renew()
            raise ApiError(response.status, f"{credentials.server} refused the credentials of {credentials.target}")
        raise await _refusal(response)

    def _no_answer(self, error: Exception) -> ApiError:
        server = self.credentials.server
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
            return Untrusted(0, f"{self.credentials.target} does not trust the certificate of {server}: {cause}")
        if isinstance(error, TimeoutError):
            return ApiError(0, f"{server} does not answer")
        if isinstance(error, aiohttp.ClientConnectorError):
            return ApiError(0, f"Cannot reach {server}: {error.strerror or error.os_error}")
        # The text of aiohttp's other errors can hold the request's headers.
        return ApiError(0, f"The connection to {server} broke ({type(error).__name__})")


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    message = ""
    with contextlib.suppress(msgspec.DecodeError):
        message = msgspec.json.decode(await response.read(), type=Status).message
    wait = response.headers.get("Retry-After", "")
    return ApiError(
        response.status,
        message or f"The API server answered {response.status} {response.reason}",
        min(int(wait), LONGEST_RETRY_AFTER) if wait.isdecimal() else 0,
    )
