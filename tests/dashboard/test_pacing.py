import asyncio
from itertools import pairwise

import pytest

from dashboard.pacing import LONGEST_WAIT, TURN_SECONDS, RefreshPacer
from dashboard.queries.situation import Situation
from scheduler_core.models import Controls
from tests.builders import node
from tests.stage import Stage


@pytest.fixture
def burst(db):
    stage = Stage(node("a"))
    stage.worker(queue_lengths={"active": 5000})
    assert Situation.read().in_a_burst
    return stage


def test_refused_pods_are_no_burst(burst):
    burst.worker(queue_lengths={"active": 3, "unschedulable": 10_000})
    assert not Situation.read().in_a_burst


def test_pods_that_pile_up_in_a_pause_are_no_burst(burst):
    Controls.objects.update(pause="binding")
    assert not Situation.read().in_a_burst


def test_pages_take_turns():
    pace = RefreshPacer()
    turns = [pace.book_turn(now=100) for _ in range(5)]
    assert turns[0] == 100
    assert {later - earlier for earlier, later in pairwise(turns)} == {TURN_SECONDS}


def test_a_crowd_leaves_no_debt_behind():
    pace = RefreshPacer()
    assert max(pace.book_turn(now=0) for _ in range(100)) == LONGEST_WAIT
    assert pace.book_turn(now=60) == 60


def test_a_page_waits_only_while_the_burst_lasts_and_is_told_so(monkeypatch):
    pace = RefreshPacer()
    monkeypatch.setattr(pace, "book_turn", lambda now: now + 3600)

    async def scene():
        pace.in_a_burst = True
        reassured = asyncio.Queue()
        page = asyncio.create_task(pace.wait_for_turn(lambda: reassured.put("waiting")))
        await asyncio.wait_for(reassured.get(), 60)
        assert not page.done()
        pace.in_a_burst = False
        await asyncio.wait_for(page, 60)

    asyncio.run(scene())
