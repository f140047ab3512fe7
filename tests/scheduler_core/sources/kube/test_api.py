import asyncio

import pytest

from scheduler_core.engine.ports import StatusUpdate
from scheduler_core.sources.kube import api, write_queue
from tests.builders import decode, pod
from tests.support.processes import PATIENCE


class OpenWire:
    def __init__(self):
        self.statuses = asyncio.Queue()

    async def send(self, request, retries=0):
        if request.method == "PATCH":
            self.statuses.put_nowait(request)
        else:
            await asyncio.Event().wait()  # The binds stay open, and so their burst lasts.


@pytest.mark.parametrize(("refused", "written"), [(api.FLOOD, True), (api.FLOOD + 1, False)])
async def test_only_a_flood_of_first_refusals_waits_long_for_a_burst_of_binds(monkeypatch, refused, written):
    monkeypatch.setattr(api, "URGENT_MAX_DELAY_SECONDS", 0)
    monkeypatch.setattr(api, "STATUS_MAX_DELAY_SECONDS", 3600)
    monkeypatch.setattr(write_queue, "BURST_LINGERS_SECONDS", 3600)
    writes, wire, subject = api.KubeApi(qps=0, identity="test"), OpenWire(), decode(pod("p"))
    for _ in range(write_queue.BURST):
        writes.bind(subject, "a", lambda reply: None)
    for _ in range(refused):
        writes.write_status(subject, StatusUpdate("Unschedulable", "Full.", ""), True, lambda reply: None)

    sending = asyncio.create_task(writes.send_decisions(wire))
    for _ in range(100):
        await asyncio.sleep(0)
    sending.cancel()
    await asyncio.wait([sending], timeout=PATIENCE)

    assert wire.statuses.qsize() == (refused if written else 0)
