"""Each page with something on it: axe finds nothing in light or dark, and a phone's screen holds it."""

import pytest
from playwright.sync_api import expect

from scheduler_core.objects.node import ZONE
from tests.accounts import client_of
from tests.browser.chromium import assert_accessible, wait_until_live
from tests.builders import node, owned_by, pod, service
from tests.dashboard.advice.conftest import broker  # noqa: F401
from tests.shop import PAGES, TEAMS_PAGES, open_shop_with_teams

LONG = "a-very-long-name" * 12
PHONE = {"width": 390, "height": 800}
# The right edge of each cause and other prose, which a reader must not have to scroll to.
RIGHT_EDGES = "cells => cells.map(cell => cell.getBoundingClientRect().right)"


@pytest.fixture
def shop(site):
    return open_shop_with_teams()


def check(page):
    page.locator("main details").evaluate_all("all => all.forEach(one => one.open = true)")
    page.emulate_media(color_scheme="light")
    assert_accessible(page)
    size = page.viewport_size
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    assert_accessible(page, "color-contrast", "link-in-text-block", "scrollable-region-focusable")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url
    assert max(page.locator("td.prose").evaluate_all(RIGHT_EDGES), default=0) <= PHONE["width"], page.url
    expect(page.get_by_label("Find a pod")).to_be_visible()
    page.set_viewport_size(size)


def test_every_page(shop, broker, visit):  # noqa: F811
    shop.put(node(LONG), service(LONG, {"app": "web"}), pod(LONG, meta=owned_by("Job", LONG), requests={"cpu": "9"}))
    paths = (*PAGES, *TEAMS_PAGES, f"/pods/default/{LONG}/", "/pods/?state=all", "/capacity/", "/what-if/", "/tokens/")
    asker = client_of("asker")
    for path in paths:  # Each asks the worker for its fixes and rechecks.
        asker.get(path)
    broker.deliver()
    shop.settle()
    shop.worker(source="demo", dropped_decisions=1, broker_problem="connection refused", forbidden_kinds=["Service"])
    for path in paths:
        check(visit(path))


def test_a_forecast(broker, visit):  # noqa: F811
    page = visit("/what-if/")
    page.get_by_label("Upgrade nodes").fill(f"{ZONE}=a")
    page.get_by_label("Drain nodes").fill("b1")
    page.get_by_role("button", name="Try it").click()
    page.wait_for_url("**/what-if/*/?*")
    broker.deliver()
    expect(page.locator("#upgrade")).to_be_visible()
    check(page)


def test_the_fields_match_the_rows_after_back_and_for_a_time_in_the_address(shop, visit):
    page = visit("/pods/?state=all&q=web")
    page.get_by_label("Name", exact=True).fill("batch")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#pods")).to_contain_text("batch-0")
    page.go_back()
    wait_until_live(page)
    expect(page.locator("#pods")).to_contain_text("web-0")
    expect(page.get_by_label("Name", exact=True)).to_have_value("web")

    expect(visit("/decisions/?since=2020-05-01T12:00:30%2B02:00").get_by_label("Since")).to_have_value(
        "2020-05-01T10:00:30"
    )
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url("**since=2020-05-01T10%3A00%3A30")
