"""The capacity and what-if pages, with the tasks run by the test."""

import pytest
from playwright.sync_api import expect

from scheduler_core.objects.node import ZONE
from tests.browser.chromium import assert_accessible
from tests.dashboard.advice.conftest import broker  # noqa: F401
from tests.shop import open_shop

MANIFEST = "kind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c}]}\n"


@pytest.fixture
def shop(site):
    return open_shop()


def test_from_capacity_to_a_what_if_that_keeps_its_manifest(broker, visit):  # noqa: F811
    page = visit("/capacity/")
    broker.deliver()
    expect(page.locator("#answer")).to_contain_text("could go")
    assert_accessible(page)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.get_by_role("link", name="Try draining only").first.click()
    page.get_by_label("Apply a manifest").fill(MANIFEST)
    page.get_by_label("Upgrade nodes").fill(f"{ZONE}=a")
    page.get_by_role("button", name="Try it").click()
    page.wait_for_url("**/what-if/*/?*")
    broker.deliver()
    expect(page.locator("#upgrade")).to_contain_text("Replaced")
    expect(page.get_by_label("Apply a manifest")).to_have_value(MANIFEST)
    assert_accessible(page)

    expect(visit("/what-if/").get_by_label("Apply a manifest")).to_have_value("")
