"""Stands between Berth and a test's API server, and breaks the requests that a test names."""

import asyncio
import contextlib
import re
import ssl
import threading
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from tests.support.processes import free_port

WATCH = r"GET .*watch="
POD_WATCH = r"GET /api/v1/pods\?.*watch="
NODE_WATCH = r"GET /api/v1/nodes\?.*watch="
BIND = r"POST .*/binding"
LEASE = r".*/leases"
FORWARDED = ("Authorization", "Content-Type", "Accept")


@dataclass(eq=False)
class Fault:
    """For requests whose "METHOD /path?query" matches `pattern`, until `times` of them were hit or it is ended."""

    pattern: str
    times: float = float("inf")
    status: int = 0  # Answer with this.
    body: dict | None = None  # With `status`, in place of an error's.
    retry_after: int | None = None
    arrives: bool = False  # The server gets the request, though its answer is lost.
    hold: bool = False  # Keep the request, or the rest of a stream, until the fault is ended.
    delay: float = 0  # Keep the request for this many seconds.
    drop: str = ""  # Leave out the lines of a stream that contain this.
    hits: int = 0

    def matches(self, line):
        return self.hits < self.times and re.match(self.pattern, line)

    @property
    def fails(self):
        return not (self.hold or self.delay or self.drop)

    def end(self):
        self.times = 0


class FaultProxy:
    """A fault with no `status`, `hold`, `delay` or `drop` cuts the connection."""

    def __init__(self, plane):
        self._plane, self._port = plane, free_port()
        self.server = f"https://127.0.0.1:{self._port}"
        self.kubeconfig = plane.write_kubeconfig(plane.folder / f"kubeconfig-{self._port}", self.server)
        self.requests = []  # Each as "METHOD /path?query", in the order of arrival.
        self.revoked = set()  # Tokens that get 401.
        self._faults = []
        self._streams = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def inject(self, pattern, **how):
        self._faults.append(fault := Fault(pattern, **how))
        return fault

    def count(self, pattern):
        return sum(bool(re.match(pattern, line)) for line in list(self.requests))

    def cut_watches(self):
        self._loop.call_soon_threadsafe(lambda: [transport.abort() for transport in self._streams])

    async def _start(self):
        trust = ssl.create_default_context(cafile=self._plane.certificate)
        connector = aiohttp.TCPConnector(ssl=trust, limit=0)
        self._upstream = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._plane.certificate, self._plane.key)
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=tls).start()

    async def _stop(self):
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._upstream.close()

    async def _handle(self, request):
        line = f"{request.method} {request.raw_path}"
        self.requests.append(line)
        if request.headers.get("Authorization", "").removeprefix("Bearer ") in self.revoked:
            return web.Response(status=401)
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            body = await request.read()
            await self._held(line)
            await asyncio.sleep(sum(each.delay for each in self._faults if each.matches(line)))
            fault = next((each for each in self._faults if each.matches(line) and each.fails), None)
            if not fault:
                return await self._relay(request, line, body)
            fault.hits += 1
            if fault.arrives:
                await (await self._forward(request, body)).read()
            if fault.status:
                headers = {"Retry-After": str(fault.retry_after)} if fault.retry_after else {}
                status = {"kind": "Status", "code": fault.status, "message": f"injected {fault.status}"}
                return web.json_response(fault.body or status, status=fault.status, headers=headers)
        if request.transport:
            request.transport.abort()
        return web.Response()

    def _forward(self, request, body):
        headers = {name: request.headers[name] for name in FORWARDED if name in request.headers}
        url = URL(self._plane.server + request.raw_path, encoded=True)
        return self._upstream.request(request.method, url, data=body or None, headers=headers)

    async def _relay(self, request, line, body):
        async with self._forward(request, body) as answer:
            if answer.status != 200 or not re.match(WATCH, line):
                return web.Response(status=answer.status, body=await answer.read(), content_type=answer.content_type)
            response, transport = web.StreamResponse(), request.transport
            await response.prepare(request)
            self._streams.add(transport)
            try:
                async for change in answer.content:
                    await self._held(line)
                    if not any(
                        each.drop and each.matches(line) and each.drop.encode() in change for each in self._faults
                    ):
                        await response.write(change)
                await self._held(line)
            finally:
                self._streams.discard(transport)
            return response

    async def _held(self, line):
        for fault in self._faults:
            if fault.hold and fault.matches(line):
                fault.hits += 1
                while fault.times:
                    await asyncio.sleep(0.02)
