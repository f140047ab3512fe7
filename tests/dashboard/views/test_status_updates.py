import pytest

from tests.builders import enabling, pod, policy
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
