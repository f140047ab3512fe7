import pytest

from scheduler_core.engine.ports import Reply, Result
from tests.builders import enabling, node, pod, policy
from tests.dashboard.reading import names, text
from tests.stage import Stage


def test_it_says_why_the_limiter_is_engaged_and_what_it_holds(shop, get):
    page = get("/status-updates/")
    assert "made 4 status writes" in text(page, "answer")
    assert "is engaged: the cluster holds 12 pods, more than 5." in text(page, "answer")
    assert page.context["held"] == 4
    assert " min 0/6 nodes are available" in text(page, "ledger")
    assert names(get("/status-updates/?q=huge")) == ["huge"]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ({"minPodNum": 10}, "is not engaged: the cluster holds 1 pod, and it engages above 10."),
        ({"enable": False}, "is off in the policy"),
    ],
)
def test_it_says_why_the_limiter_is_not(get, args, said):
    Stage(pod("web"), policy=policy(enabling(StatusRateLimit=args)))
    assert said in text(get("/status-updates/"), "answer")


def test_a_refused_write_is_shown_with_its_reason_until_one_goes_through(get, monkeypatch):
    stage = Stage(node("a"))

    def refuse(pod, update, urgent, done, wanted):
        stage.world.later(0.1, lambda: done(Reply(Result.FAILED, error="the webhook said no")))

    with monkeypatch.context() as patch:
        patch.setattr(stage.source.api, "write_status", refuse)
        stage.put(pod("huge", requests={"cpu": "6"}))
        stage.wait(1)
    status = text(get("/pods/default/huge/"), "status")
    assert "The write failed next try" in status
    assert "the webhook said no" in status
    assert "The write failed: the webhook said no" in text(get("/status-updates/"))

    stage.wait(10)
    assert get("/api/v1/status-updates/").json()["items"][0]["write_error"] == ""
