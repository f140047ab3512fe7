"""Connections that are opened before any request needs them, against a small server on loopback."""

import asyncio

import pytest

from scheduler_core.sources.kube.client import ApiError, Client
from scheduler_core.sources.kube.credentials import Credentials
from scheduler_core.sources.kube.target import Target


class Server:
    def __init__(self):
        self.connections, self.ended = [], 0

    async def start(self):
        self.listener = await asyncio.start_server(self._serve, "127.0.0.1")
        credentials = Credentials(Target())
        credentials.server = f"http://127.0.0.1:{self.listener.sockets[0].getsockname()[1]}"
        return Client(credentials, silence_timeout=30)

    async def _serve(self, reader, writer):
        self.connections.append(writer)
        while line := await reader.readline():
            if line == b"\r\n":
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        self.ended += 1
        writer.close()


@pytest.fixture
async def server():
    yield (server := Server())
    server.listener.close()


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


async def test_requests_take_connections_that_are_still_being_opened(server):
    with await server.start() as client:
        _, *answers = await asyncio.gather(client.connect_ahead(3), *(client.get("/") for _ in range(3)))
    assert (answers, len(server.connections)) == ([b"ok"] * 3, 3)


async def test_a_connection_that_the_server_has_closed_is_not_used(server):
    with await server.start() as client:
        await client.connect_ahead(2)
        await until(lambda: len(server.connections) == 2)
        for connection in server.connections:
            connection.write_eof()
        await until(lambda: server.ended == 2)
        assert await client.get("/") == b"ok"


async def test_unused_connections_end_with_the_client(server):
    with await server.start() as client:
        await client.connect_ahead(4)
        await client.get("/")
    await until(lambda: server.ended == 4)
    assert len(server.connections) == 4


async def test_connections_that_no_request_takes_soon_are_closed(server, monkeypatch):
    monkeypatch.setattr("scheduler_core.sources.kube.client.UNUSED_SECONDS", 0.5)
    with await server.start() as client:
        await asyncio.gather(client.connect_ahead(3), client.get("/"))
        await until(lambda: server.ended == 2)
        assert (await client.get("/"), len(server.connections)) == (b"ok", 3)


async def test_a_server_that_is_down_fails_the_request_and_not_the_opening(server):
    with await server.start() as client:
        server.listener.close()
        await client.connect_ahead(2)
        with pytest.raises(ApiError, match=r"Cannot reach .*: connection refused"):
            await client.get("/")
