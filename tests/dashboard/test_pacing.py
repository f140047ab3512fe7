import random

import pytest

from dashboard.pacing import IS_REFRESH, LONGEST_REST, REST_SECONDS, SHARE_OF_A_CORE, Budget
from scheduler_core.models import Controls
from tests.builders import node
from tests.stage import Stage

REFRESH = {IS_REFRESH: "1"}


@pytest.fixture
def burst(db):
    stage = Stage(node("a"))
    stage.worker(queue_lengths={"active": 5000})
    return stage


def test_only_a_refresh_is_told_to_rest(burst, get):
    assert float(get("/nodes/", headers=REFRESH).headers[REST_SECONDS]) > 0
    assert REST_SECONDS not in get("/nodes/").headers


def test_refused_pods_are_no_burst(burst, get):
    burst.worker(queue_lengths={"active": 3, "unschedulable": 10_000})
    assert REST_SECONDS not in get("/nodes/", headers=REFRESH).headers


def test_pods_that_pile_up_in_a_pause_are_no_burst(burst, get):
    Controls.objects.update(pause="binding")
    assert REST_SECONDS not in get("/nodes/", headers=REFRESH).headers


def test_a_web_process_with_a_machine_of_its_own_does_not_slow_down(burst, get, settings):
    settings.REDIS_URL = "redis://unused"
    assert REST_SECONDS not in get("/nodes/", headers=REFRESH).headers


@pytest.mark.parametrize("pages", [1, 3, 10])
def test_pages_that_rest_as_told_share_the_budget(pages):
    dice, budget, spent = random.Random(pages), Budget(), 0
    due = [0.0] * pages
    while (now := min(due)) < 600:
        cost = dice.uniform(0.02, 0.05)
        due[due.index(now)] = now + budget.rest_after(cost, now)
        spent += cost
    assert spent / 600 == pytest.approx(SHARE_OF_A_CORE, rel=0.05)


def test_a_crowd_leaves_no_debt_behind():
    budget = Budget()
    assert max(budget.rest_after(1, now=0) for _ in range(100)) == LONGEST_REST
    assert budget.rest_after(0, now=LONGEST_REST) == 0
