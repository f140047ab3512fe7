import asyncio
import random
from collections import OrderedDict
from functools import partial

import pytest

from scheduler_core.engine.ports import Event, Reply, Result, StatusUpdate
from scheduler_core.sources.kube import api, events, write_queue
from tests.builders import decode, pod
from tests.support.processes import PATIENCE


class OpenClient:
    throttled = False

    def __init__(self):
        self.statuses = asyncio.Queue()

    async def send(self, request, **options):
        if request.method == "PATCH":
            self.statuses.put_nowait(request)
        else:
            await asyncio.Event().wait()  # The binds stay open, and so their burst lasts.


@pytest.mark.parametrize(("refused", "written"), [(api.FLOOD, True), (api.FLOOD + 1, False)])
async def test_only_a_flood_of_first_refusals_waits_long_for_a_burst_of_binds(monkeypatch, refused, written):
    monkeypatch.setattr(api, "URGENT_MAX_DELAY_SECONDS", 0)
    monkeypatch.setattr(api, "STATUS_MAX_DELAY_SECONDS", 3600)
    monkeypatch.setattr(write_queue, "BURST_LINGERS_SECONDS", 3600)
    writes, client, subject = api.KubeApi(qps=0, identity="test"), OpenClient(), decode(pod("p"))
    for _ in range(write_queue.BURST):
        writes.bind(subject, "a", lambda reply: None)
    for _ in range(refused):
        writes.write_status(subject, StatusUpdate("Unschedulable", "Full.", ""), True, lambda reply: None)

    sending = asyncio.create_task(writes.send_decisions(client))
    for _ in range(100):
        await asyncio.sleep(0)
    sending.cancel()
    await asyncio.wait([sending], timeout=PATIENCE)

    assert client.statuses.qsize() == (refused if written else 0)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.001)


@pytest.mark.parametrize("hung", [0, 2])
async def test_writes_that_give_way_are_not_looked_over_for_each_new_one(monkeypatch, hung):
    monkeypatch.setattr(write_queue, "BURST_LINGERS_SECONDS", 3600)
    looks, delay, binds = [], 3600, write_queue.WriteQueue(senders=1)

    async def succeed(client):
        return Reply(Result.DONE)

    events = write_queue.WriteQueue(1, write_queue.GiveWay((binds,), lambda length: delay))

    class Turns(OrderedDict):
        def values(self):
            looks.append(len(self))
            return super().values()

    events._turns = Turns()
    for _ in range(hung):
        events.put("hung", lambda client: asyncio.Future())
        events._turns["hung"].waiting[-1].queued_at -= 2 * delay
    for _ in range(write_queue.BURST):
        binds.put("default", succeed)
    sending = asyncio.create_task(events.run(OpenClient()))
    await asyncio.sleep(0)
    for number in range(500):
        events.put(f"team-{number}", succeed)
    assert events.open == 500 + hung and len(looks) <= (3 if hung else 2)

    delay = 0
    await until(lambda: events.open == hung)
    sending.cancel()


async def test_binds_that_hang_in_many_namespaces_leave_room_for_another(monkeypatch):
    monkeypatch.setattr(write_queue, "STALLED_SECONDS", 0.01)
    monkeypatch.setattr(write_queue, "LOOK_SECONDS", 0.01)
    writes, sent = api.KubeApi(qps=0, identity="test"), []

    async def hang(client):
        sent.append(1)
        await asyncio.Future()

    async def succeed(client):
        return Reply(Result.DONE)

    for index in range(1000):
        writes.binds.put(f"slow-{index % 10}", hang)
    assert not writes.can_bind
    sending = asyncio.create_task(writes.send_decisions(OpenClient()))
    await until(lambda: not writes.binds.moving)
    assert (writes.can_bind, writes.can_bind_in("slow-0"), writes.can_bind_in("default")) == (True, False, True)
    for _ in range(100):
        writes.binds.put("default", succeed)
    await until(lambda: not writes.binds.open_in("default"))
    assert len(sent) <= write_queue.STALLED_NAMESPACES_AT_FULL_SPEED * writes.binds.senders
    sending.cancel()
    await asyncio.wait([sending])


@pytest.mark.parametrize("seed", range(5))
async def test_every_write_is_answered_once_across_terms(monkeypatch, seed):
    monkeypatch.setattr(write_queue, "STALLED_SECONDS", 0.002)
    monkeypatch.setattr(write_queue, "LOOK_SECONDS", 0.001)
    dice, queue, answered = random.Random(seed), write_queue.WriteQueue(senders=2), []

    async def send(client):
        await asyncio.sleep(dice.choice([0, 0, 0.001, 0.01]))
        return Reply(Result.DONE)

    for term in range(4):
        running = asyncio.create_task(queue.run(OpenClient()))
        for number in range(term * 50, term * 50 + 50):
            queue.put(dice.choice("abcde"), send, lambda reply, number=number: answered.append(number))
            await asyncio.sleep(dice.choice([0, 0.001]))
        if term % 2:
            await queue.drain(PATIENCE)
        running.cancel()
        await asyncio.wait([running])
        queue.abandon()
        assert (queue.open, queue.moving) == (0, 0)
    assert sorted(answered) == list(range(200))


async def test_writes_that_are_no_longer_wanted_let_other_work_run_between_them():
    queue = write_queue.WriteQueue(senders=1)

    async def unwanted(client):
        return Reply(Result.OBSOLETE)

    for _ in range(50):
        queue.put("default", unwanted)
    sending, seen = asyncio.create_task(queue.run(OpenClient())), {queue.open}
    while queue.open:
        await asyncio.sleep(0)
        seen.add(queue.open)
    sending.cancel()
    assert seen == set(range(51))


@pytest.mark.parametrize("seed", range(5))
async def test_the_writes_of_a_namespace_begin_in_the_order_of_their_calls(seed):
    dice, queue, begun = random.Random(seed), write_queue.WriteQueue(senders=3), []

    async def write(number, client):
        begun.append(number)
        for _ in range(dice.randint(1, 4)):
            await asyncio.sleep(0)
        return Reply(Result.DONE)

    sending = asyncio.create_task(queue.run(OpenClient()))
    for number in range(300):
        queue.put("default", partial(write, number))
        for _ in range(dice.choice([0, 0, 1, 4])):
            await asyncio.sleep(0)
    await until(lambda: not queue.open)
    sending.cancel()
    assert begun == list(range(300))


async def test_a_burst_lasts_for_as_long_as_its_writes_are_open(monkeypatch):
    monkeypatch.setattr(write_queue, "BURST_LINGERS_SECONDS", 0)
    evictions = write_queue.WriteQueue(senders=1)
    events = write_queue.WriteQueue(1, write_queue.GiveWay((evictions,), lambda length: 3600))

    async def succeed(client):
        return Reply(Result.DONE)

    for _ in range(write_queue.BURST):
        evictions.put("default", succeed)
    events.put("default", succeed)
    async with asyncio.TaskGroup() as group:
        running = [group.create_task(events.run(OpenClient()))]
        for _ in range(10):
            await asyncio.sleep(0)
        assert events.open == 1
        running.append(group.create_task(evictions.run(OpenClient())))
        await until(lambda: not events.open)
        for task in running:
            task.cancel()


async def test_a_slow_event_in_a_long_burst_of_binds_costs_no_other_event(monkeypatch):
    monkeypatch.setattr(events, "CAPACITY", 200)
    monkeypatch.setattr(write_queue, "STALLED_SECONDS", 0)
    monkeypatch.setattr(write_queue, "LOOK_SECONDS", 0.001)
    writes, sent = api.KubeApi(qps=0, identity="test"), []

    class FirstHangs(OpenClient):
        async def send(self, request, retries):
            sent.append(request)
            if len(sent) == 1:
                await asyncio.Event().wait()

    for _ in range(write_queue.BURST):
        writes.bind(decode(pod("p")), "a", lambda reply: None)
    sending = asyncio.create_task(writes.event_queue.run(FirstHangs()))
    for index in range(300):
        writes.emit(Event(decode(pod(f"p{index}")), "Scheduled", "", "berth"))
        await asyncio.sleep(0.001)
    sending.cancel()
    await asyncio.wait([sending], timeout=PATIENCE)

    assert (writes.events.dropped, writes.event_queue.open <= 100) == (0, True)
