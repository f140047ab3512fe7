"""What may stand between a client and the API server: proxies, and a gateway that has a certificate of its own."""

import asyncio
import contextlib
import re
import ssl
import threading
from base64 import b64encode

PROXY_USER, PROXY_PASSWORD = b"me", b"p@ss"


class Gateways:
    """All of them lead to loopback alone. Each has its port in `ports`."""

    def __init__(self, plane, chain, key):
        self.proxied = []  # The address that each client of a proxy asked for.
        self.authorizations = []  # Those that reached the gateway.
        self._plane = plane
        self._trust = ssl.create_default_context(cafile=plane.certificate)
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(chain, key)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._servers = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        self.ports = {name: server.sockets[0].getsockname()[1] for name, server in self._servers.items()}
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        servers = {
            "gateway": await _serve(self._gateway, tls=self._tls),
            "plain": await _serve(self._gateway),
            "http": await _serve(self._http_proxy),
            "https": await _serve(self._http_proxy, tls=self._tls),
            "socks5": await _serve(self._socks_proxy),
        }
        with contextlib.suppress(OSError):
            servers["ipv6"] = await _serve(self._gateway, "::1", self._tls)
        return servers

    async def _stop(self):
        for server in self._servers.values():
            server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _gateway(self, reader, writer):
        """The first part of the path says what it does. Without TLS it logs in itself, like `kubectl proxy`."""
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = re.search(r"Content-Length: (\d+)", head)
        body = await reader.readexactly(int(length[1]) if length else 0)
        self.authorizations += re.findall(r"\nAuthorization: (.*)\r", head)
        method, mode, path, headers = re.fullmatch(r"(\w+) (?:/as-(\w+))?(\S+) \S+\r\n(.*)", head, re.DOTALL).groups()
        redirects = {
            "moved": path,
            "elsewhere": f"{self._plane.server}{path}",
            "loop": f"/as-loop{path}",
            "downgrade": f"http://127.0.0.1:{self.ports['plain']}{path}",
            "stranger": f"https://localhost:{self.ports['gateway']}{path}",
        }
        if mode in redirects:
            writer.write(f"HTTP/1.1 307 Moved\r\nLocation: {redirects[mode]}\r\nConnection: close\r\n\r\n".encode())
            return
        if not writer.get_extra_info("ssl_object"):
            headers = f"Authorization: Bearer {self._plane.token}\r\n{headers}"
        answers, server = await asyncio.open_connection("127.0.0.1", self._plane.port, ssl=self._trust)
        with contextlib.closing(server):
            server.write(f"{method} {path} HTTP/1.0\r\n{headers}".encode() + body)
            answer = await answers.read()
        if mode == "closing":
            answer = re.sub(rb"Content-Length: \d+\r\n", b"", answer, count=1)
        writer.write(b"HTTP/1.1 103 Early Hints\r\n\r\n" * (mode == "hinting") + answer)

    async def _http_proxy(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if b"Proxy-Authorization: Basic " + b64encode(PROXY_USER + b":" + PROXY_PASSWORD) not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nConnection: close\r\n\r\n")
        elif tunnel := re.match(rb"CONNECT (\S+):(\d+) ", head):
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await self._relay(reader, writer, tunnel[1].decode(), int(tunnel[2]))
        else:
            method, host, port, rest = re.fullmatch(rb"(\w+ )http://([^:]+):(\d+)(.*)", head, re.DOTALL).groups()
            await self._relay(reader, writer, host.decode(), int(port), method + rest)

    async def _socks_proxy(self, reader, writer):
        async def field():
            return await reader.readexactly((await reader.readexactly(1))[0])

        assert await reader.readexactly(1) == b"\x05" and 2 in await field()
        writer.write(b"\x05\x02")
        assert (await reader.readexactly(1), await field(), await field()) == (b"\x01", PROXY_USER, PROXY_PASSWORD)
        writer.write(b"\x01\x00")
        by_name = await reader.readexactly(4) == b"\x05\x01\x00\x03"
        host = (await field()).decode() if by_name else ".".join(map(str, await reader.readexactly(4)))
        port = int.from_bytes(await reader.readexactly(2))
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await self._relay(reader, writer, host, port)

    async def _relay(self, reader, writer, host, port, first=b""):
        self.proxied.append(f"{host}:{port}")
        answers, server = await asyncio.open_connection("127.0.0.1", port)
        server.write(first)
        await asyncio.gather(_pipe(reader, server), _pipe(answers, writer), return_exceptions=True)


async def _serve(handle, host="127.0.0.1", tls=None):
    async def handle_and_close(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            await handle(reader, writer)

    return await asyncio.start_server(handle_and_close, host, 0, ssl=tls)


async def _pipe(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
