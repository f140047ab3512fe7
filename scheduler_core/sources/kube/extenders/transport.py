"""HTTP to one extender. It shares no connection or credential with the cluster's client."""

import asyncio
import ssl
from base64 import b64decode, b64encode
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path

from yarl import URL

from scheduler_core.errors import BadInput
from scheduler_core.policy.extenders import Extender
from scheduler_core.sources.kube.connection import Connection
from scheduler_core.sources.kube.credentials import tls_context
from scheduler_core.sources.kube.proxies import forwards, proxy_authorization, proxy_for

MOST_REDIRECTS = 10
# An answer may be this much longer than twice its question, since it may repeat every node.
ANSWER_ALLOWANCE = 4 << 20
IDLE_REUSE_SECONDS = 1  # A connection that the extender closes as idle, just as a call is sent, would fail the call.


class CallFailed(Exception):
    """The text follows the extender's name, as in "did not answer within 5s"."""

    def __init__(self, problem: str, may_have_acted: bool = False) -> None:
        super().__init__(problem)
        self.may_have_acted = may_have_acted


class ExtenderTransport:
    def __init__(self, extender: Extender) -> None:
        self.extender = extender
        self._idle: list[tuple[Connection, float]] = []

    async def post(self, verb: str, body: bytes) -> bytes:
        """The timeout is for the whole call, so an answer that only trickles in fails too."""
        url, sent = URL(f"{self.extender.config.url_prefix.rstrip('/')}/{verb}"), False
        login = _authorization(url)
        try:
            async with asyncio.timeout(self.extender.timeout):
                for _ in range(MOST_REDIRECTS + 1):
                    connection = self._take_idle() or await self._connect(url)
                    try:
                        sent = True
                        await connection.ask(_head(url, login, len(body)) + body)
                        if connection.status == HTTPStatus.OK:
                            return await _read(connection, 2 * len(body) + ANSWER_ALLOWANCE)
                        url = _redirected(url, connection)
                    finally:
                        self._put_back(connection)
        except TimeoutError:
            raise CallFailed(f"did not answer within {self.extender.timeout:g}s", sent) from None
        except ssl.SSLCertVerificationError as error:
            raise CallFailed(f"has a certificate that is not trusted: {error.verify_message}") from None
        except (OSError, ValueError, BadInput) as error:
            problem = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise CallFailed(f"{'broke off the call' if sent else 'cannot be reached'}: {problem}", sent) from None
        raise CallFailed(f"redirects more than {MOST_REDIRECTS} times")

    async def _connect(self, url: URL) -> Connection:
        extender = self.extender
        name, silence = extender.config.tls_config.server_name, extender.timeout + IDLE_REUSE_SECONDS
        return await Connection.open(url.origin(), proxy_for(url, ""), tls_of(extender), name, silence)

    def _take_idle(self) -> Connection | None:
        while self._idle:
            connection, since = self._idle.pop()
            if connection.reusable and asyncio.get_running_loop().time() - since < IDLE_REUSE_SECONDS:
                return connection
            connection.close()
        return None

    def _put_back(self, connection: Connection) -> None:
        if connection.reusable:
            self._idle.append((connection, asyncio.get_running_loop().time()))
        else:
            connection.close()


def tls_of(extender: Extender) -> ssl.SSLContext:
    """Reads the files each time, since certificates are renewed in place."""
    config = extender.config.tls_config
    sources = (config.ca_data, config.ca_file), (config.cert_data, config.cert_file), (config.key_data, config.key_file)
    try:
        pems = [b64decode(data) if data or not file else Path(file).read_bytes() for data, file in sources]
        return _cached_context(extender.trusts_any_certificate, *pems)
    except OSError as error:
        raise BadInput(f"tlsConfig of the extender {extender.name}: {error.filename}: {error.strerror}") from None
    except ValueError as error:
        raise BadInput(f"tlsConfig of the extender {extender.name}: {error}") from None


_cached_context = lru_cache(maxsize=16)(tls_context)


def _authorization(url: URL) -> str:
    login = b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
    return f"Authorization: Basic {login}\r\n" if url.user or url.password else ""


def _head(url: URL, headers: str, length: int) -> bytes:
    target = url.raw_path_qs
    if (proxy := proxy_for(url, "")) and forwards(proxy, url):
        target, headers = f"{url.origin()}{target}", headers + proxy_authorization(proxy)
    return (
        f"POST {target} HTTP/1.1\r\nHost: {url.host_port_subcomponent}\r\nUser-Agent: berth\r\n{headers}"
        f"Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    ).encode()


async def _read(connection: Connection, limit: int) -> bytes:
    body = bytearray()
    while chunk := await connection.read_some():
        body += chunk
        if len(body) > limit:
            raise CallFailed(f"answered with more than {limit >> 20} MiB", may_have_acted=True)
    return bytes(body)


def _redirected(url: URL, connection: Connection) -> URL:
    """Raises for any other status. Its body is not shown, since it may repeat the pod."""
    status, location = connection.status, connection.headers.get(b"location", b"").decode("latin-1")
    if status not in (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT) or not location:
        # A gateway can give up on a call that the extender goes on with.
        raise CallFailed(
            f"answered with status {status}", status in (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
        )
    target = url.join(URL(location))
    if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
        raise CallFailed("redirects to another server, and pods are sent only to the one that the policy file names")
    return target
