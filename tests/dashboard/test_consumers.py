import asyncio
import contextlib

import pytest
from asgiref.sync import sync_to_async
from asgiref.testing import ApplicationCommunicator
from channels.layers import get_channel_layer
from django.contrib.auth.models import User
from django.db import OperationalError
from django.test import Client

from dashboard import consumers
from scheduler_core.models import UserLimit
from scheduler_core.models.changes import CHANGED, PAGES_GROUP
from tests.accounts import client_of
from tests.support.processes import PATIENCE
from tests.two_teams import OURS, open_two_teams

NOTIFICATION = {"type": "websocket.send", "text": "changed"}
NEVER = 3600


@pytest.fixture
def operator(transactional_db):
    return client_of("olive")


@pytest.fixture
def gaps(monkeypatch):
    def set_gaps(shortest, longest):
        monkeypatch.setattr(consumers, "MIN_GAP_SECONDS", shortest)
        monkeypatch.setattr(consumers, "MAX_GAP_SECONDS", longest)

    set_gaps(0.01, NEVER)
    return set_gaps


@contextlib.asynccontextmanager
async def socket_of(client, origin="http://localhost:8000", path="/ws/", application=consumers.websocket_application):
    headers = {"host": "localhost:8000", "origin": origin, "cookie": client.cookies.output([], "", ";")}
    scope = {"type": "websocket", "path": path, "headers": [(k.encode(), v.encode()) for k, v in headers.items() if v]}
    socket = ApplicationCommunicator(application, scope)
    await socket.send_input({"type": "websocket.connect"})
    yield socket
    await socket.send_input({"type": "websocket.disconnect", "code": 1000})
    await socket.wait(PATIENCE)


async def opened(socket):
    if (await socket.receive_output(PATIENCE))["type"] != "websocket.accept":
        return False
    assert await socket.receive_output(PATIENCE) == NOTIFICATION
    return True


async def change():
    await get_channel_layer().group_send(PAGES_GROUP, CHANGED)


async def test_a_change_brings_a_notification(operator, gaps):
    async with socket_of(operator) as socket:
        assert await opened(socket)
        assert await socket.receive_nothing()
        await change()
        assert await socket.receive_output(PATIENCE) == NOTIFICATION


async def test_notifications_come_with_no_change_too(operator, gaps):
    gaps(0.01, 0.05)
    async with socket_of(operator) as socket:
        assert await opened(socket)
        assert await socket.receive_output(PATIENCE) == NOTIFICATION


async def test_no_number_of_changes_shortens_the_gap(operator, gaps):
    gaps(NEVER, 2 * NEVER)
    async with socket_of(operator) as socket:
        assert await opened(socket)
        for _ in range(50):
            await change()
        assert await socket.receive_nothing(0.3)


async def test_a_browser_that_reads_nothing_holds_up_no_other(operator, gaps):
    async def clogged(scope, receive, send):
        async def send_and_stall(message):
            await send(message)
            if message == NOTIFICATION:
                await asyncio.sleep(NEVER)

        await consumers.websocket_application(scope, receive, send_and_stall)

    async with socket_of(operator, application=clogged) as slow, socket_of(operator) as quick:
        assert await opened(slow)
        assert await opened(quick)
        for _ in range(3):
            await change()
            assert await quick.receive_output(PATIENCE) == NOTIFICATION


@pytest.mark.parametrize("origin", ["http://evil.example", "http://localhost:9000", "null", ""])
async def test_a_page_from_elsewhere_is_refused(operator, settings, origin):
    settings.ALLOWED_HOSTS = ["*"]
    async with socket_of(operator, origin) as socket:
        assert not await opened(socket)


async def test_the_public_address_is_trusted_behind_a_proxy(operator, settings):
    settings.CSRF_TRUSTED_ORIGINS = ["https://berth.example"]
    async with socket_of(operator, "https://berth.example") as socket:
        assert await opened(socket)


async def test_it_needs_a_login_and_the_right_path(operator):
    async with socket_of(Client()) as stranger, socket_of(operator, path="/other/") as lost:
        assert not await opened(stranger)
        assert not await opened(lost)


@pytest.mark.parametrize(
    "end",
    [
        lambda client: client.post("/logout/"),
        lambda client: User.objects.update(is_active=False),
        lambda client: User.objects.update(password="another"),
    ],
    ids=["logout", "disabled account", "new password"],
)
async def test_the_socket_ends_with_the_login(operator, gaps, end):
    async with socket_of(operator) as socket:
        assert await opened(socket)
        await sync_to_async(end)(operator)
        await change()
        assert await socket.receive_output(PATIENCE) == {"type": "websocket.close", "code": consumers.LOGGED_OUT}


async def test_the_socket_is_closed_when_the_login_cannot_be_checked(operator, gaps, monkeypatch):
    async def database_down(scope):
        raise OperationalError

    async with socket_of(operator) as socket:
        assert await opened(socket)
        monkeypatch.setattr(consumers, "get_user", database_down)
        await change()
        assert await socket.receive_output(PATIENCE) == {"type": "websocket.close"}


async def test_a_limited_operator_hears_of_a_change_and_nothing_of_what_changed(transactional_db, gaps):
    stage = await sync_to_async(open_two_teams)()
    team = await sync_to_async(client_of)("tess", namespaces=[OURS])
    async with socket_of(team) as socket:
        assert await opened(socket)
        await sync_to_async(stage.wait)(5)  # Both teams' victims end, and their preemptors are placed.
        await change()
        assert await socket.receive_output(PATIENCE) == NOTIFICATION
        await UserLimit.objects.aupdate(namespaces=[])
        await change()
        assert await socket.receive_output(PATIENCE) == {"type": "websocket.close", "code": consumers.LOGGED_OUT}
    async with socket_of(team) as socket:
        assert not await opened(socket)
