import asyncio

import pytest
from asgiref.testing import ApplicationCommunicator
from channels.db import database_sync_to_async
from channels.layers import get_channel_layer

from dashboard.lifespan import lifespan
from scheduler_core.models.changes import CHANGED, PAGES_GROUP, announce_change


@pytest.mark.django_db(transaction=True)
async def test_without_redis_a_change_reaches_the_pages_through_the_database():
    layer = get_channel_layer()
    await layer.group_add(PAGES_GROUP, channel := await layer.new_channel())
    server = ApplicationCommunicator(lifespan, {"type": "lifespan"})
    await server.send_input({"type": "lifespan.startup"})
    await server.receive_output(60)
    await asyncio.wait_for(layer.receive(channel), 60)  # The counter's first value.

    await database_sync_to_async(announce_change)()

    assert await asyncio.wait_for(layer.receive(channel), 60) == CHANGED
    await server.send_input({"type": "lifespan.shutdown"})
    assert await server.receive_output(60) == {"type": "lifespan.shutdown.complete"}
    await layer.flush()
