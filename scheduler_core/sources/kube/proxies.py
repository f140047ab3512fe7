"""Which proxy leads to a server, by Go's rules, and how to get a socket through it."""

import asyncio
import os
import socket
import ssl
from base64 import b64encode
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import aiohappyeyeballs
from yarl import URL

DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
NEXT_ADDRESS_SECONDS = 0.3  # How long one address of a name is tried alone, before the next is tried beside it.


def proxy_for(server: URL, proxy_url: str) -> URL | None:
    """The kubeconfig's `proxy_url` always counts, and the environment's only for a server that is not exempt."""
    source = "its proxy-url" if proxy_url else f"{server.scheme.upper()}_PROXY"
    if not (text := proxy_url or ("" if _is_exempt(server) else _variable(source))):
        return None
    try:
        proxy = URL(text if "://" in text else f"http://{text}")
        if proxy.scheme in DEFAULT_PORTS and proxy.host:
            return proxy
    except ValueError:
        pass
    # The text is not repeated, since it may hold a password.
    raise ValueError(f"{source} must be a URL that starts with http://, https:// or socks5://")


def forwards(proxy: URL, server: URL) -> bool:
    """Whether the proxy takes whole requests. Otherwise it opens a tunnel."""
    return server.scheme == "http" and proxy.scheme in ("http", "https")


def proxy_authorization(proxy: URL) -> str:
    """As a line of HTTP."""
    login = b64encode(f"{proxy.user or ''}:{proxy.password or ''}".encode()).decode()
    return f"Proxy-Authorization: Basic {login}\r\n" if proxy.user or proxy.password else ""


async def dial(server: URL, proxy: URL | None, tls: ssl.SSLContext) -> asyncio.Transport:
    """A transport to the server, or to a proxy that `forwards`. The caller gives it a protocol, and TLS."""
    loop, hop, reader = asyncio.get_running_loop(), proxy or server, asyncio.StreamReader()
    addresses = await loop.getaddrinfo(hop.raw_host, hop.port or DEFAULT_PORTS[hop.scheme], type=socket.SOCK_STREAM)
    connected = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS)
    secure = proxy is not None and proxy.scheme == "https"  # Go checks a proxy against the cluster's authorities too.
    transport, _ = await loop.create_connection(
        lambda: asyncio.StreamReaderProtocol(reader),
        sock=connected,
        ssl=tls if secure else None,
        server_hostname=hop.raw_host if secure else None,
    )
    try:
        if proxy and not forwards(proxy, server):
            handshake = _socks_handshake if proxy.scheme.startswith("socks") else _connect_handshake
            await handshake(transport, reader, proxy, server)
    except BaseException as error:
        transport.abort()
        if isinstance(error, asyncio.IncompleteReadError | asyncio.LimitOverrunError):
            raise ConnectionError("the proxy opened no tunnel") from None
        raise
    return transport


def _variable(name: str) -> str:
    return (os.environ.get(name) or os.environ.get(name.lower(), "")).strip()


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_exempt(server: URL) -> bool:
    host = server.raw_host or ""
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    entries = filter(None, map(str.strip, _variable("NO_PROXY").lower().split(",")))
    return any(entry == "*" or _matches(entry, host, address, server.port) for entry in entries)


def _matches(entry: str, host: str, address: IPv4Address | IPv6Address | None, port: int | None) -> bool:
    """`entry` is an address, a range, a domain with its subdomains, or after a dot only the subdomains."""
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, wanted_port = entry.rpartition(":")
        if wanted_port != str(port):
            return False
    if address:
        try:
            return address in ip_network(entry.strip("[]"), strict=False)
        except ValueError:
            return False
    domain = entry[1:] if entry.startswith("*.") else entry
    return host.endswith(domain) if domain.startswith(".") else f".{host}".endswith(f".{domain}")


async def _connect_handshake(
    transport: asyncio.Transport, reader: asyncio.StreamReader, proxy: URL, server: URL
) -> None:
    address = f"{server.host_subcomponent}:{server.port}"
    transport.write(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{proxy_authorization(proxy)}\r\n".encode())
    status = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[0].partition(b" ")[2]
    if not status.startswith(b"200"):
        raise ConnectionError(f"the proxy answered {status[:80].decode(errors='replace')}")


async def _socks_handshake(transport: asyncio.Transport, reader: asyncio.StreamReader, proxy: URL, server: URL) -> None:
    """SOCKS 5 (RFC 1928), with a name and password if the proxy asks for them (RFC 1929)."""
    no_login, password_login = 0, 2
    methods = bytes([no_login, password_login] if proxy.user else [no_login])
    transport.write(b"\x05" + _with_length(methods))
    _, method = await reader.readexactly(2)
    if method not in methods:
        raise ConnectionError("the proxy asks for a login, or does not speak SOCKS 5")
    if method == password_login:
        transport.write(
            b"\x01" + b"".join(_with_length((text or "").encode()) for text in (proxy.user, proxy.password))
        )
        if (await reader.readexactly(2))[1]:
            raise ConnectionError("the proxy refused the login")

    ipv4, name, ipv6 = 1, 3, 4
    host = server.raw_host or ""
    if address := _address(host):
        destination = bytes([ipv4 if address.version == 4 else ipv6]) + address.packed
    else:
        destination = bytes([name]) + _with_length(host.encode())  # The name may mean something only to the proxy.
    transport.write(b"\x05\x01\x00" + destination + (server.port or 0).to_bytes(2))
    _, failure, _, kind = await reader.readexactly(4)
    if failure:
        raise ConnectionError(f"the proxy could not connect (SOCKS reply {failure})")
    length = {ipv4: 4, ipv6: 16}.get(kind) or (await reader.readexactly(1))[0]
    await reader.readexactly(length + 2)  # The address and port that the proxy uses.


def _with_length(data: bytes) -> bytes:
    if len(data) > 255:
        raise ConnectionError("SOCKS 5 allows no name or password of more than 255 bytes")
    return bytes([len(data)]) + data
