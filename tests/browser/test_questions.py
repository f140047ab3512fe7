"""Each page's question, asked as an operator would."""

import csv

import pytest
from playwright.sync_api import expect

from tests.shop import open_shop


@pytest.fixture
def shop(site):
    return open_shop()


def test_why_is_this_pod_pending(shop, visit):
    page = visit("/")
    expect(page.locator("#answer")).to_contain_text("4 pods cannot be placed")
    page.get_by_role("link", name="Insufficient cpu").click()
    page.get_by_role("link", name="default/huge").click()
    expect(page.locator("#answer")).to_contain_text("needs 6 cpu; the most free is 4.8, on b1")
    page.get_by_label("Why not node").fill("gpu")
    page.keyboard.press("Enter")
    expect(page.locator("#why-not")).to_contain_text("gpu fails 2 rules")


def test_what_is_stuck_by_keyboard(shop, visit):
    page = visit("/nodes/")
    page.keyboard.press("/")
    page.keyboard.type("web-1\n")
    page.get_by_role("link", name="default/web-1").press("Enter")
    expect(page.locator("#scores")).to_contain_text("Chosen")

    page = visit("/pods/")
    page.get_by_label("Labels").fill("app=batch")
    page.keyboard.press("Enter")
    page.wait_for_url("**/pods/?selector=app%3Dbatch")
    page.locator("summary.fold").press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="batch-0")).to_be_focused()


def test_a_phone_can_search_and_back_restores_the_filter_of_the_address(shop, visit, page):
    page.set_viewport_size({"width": 390, "height": 800})
    visit("/pods/?selector=app%3Dbatch")
    page.get_by_label("Labels").fill("tier=heavy")
    page.keyboard.press("Enter")
    page.wait_for_url("**/pods/?selector=tier%3Dheavy")
    page.go_back()
    expect(page.get_by_label("Labels")).to_have_value("app=batch")

    page.get_by_label("Find a pod").fill("web-1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="default/web-1")).to_be_visible()


def test_which_nodes_can_take_pods(shop, visit):
    page = visit("/nodes/")
    expect(page.locator("#answer")).to_contain_text("5 of 6 nodes are Ready")
    page.get_by_role("link", name="NotReady").click()
    page.get_by_title("broken: NotReady").click()
    expect(page.locator("#answer")).to_contain_text("Ready is False")


def test_would_we_survive_losing_a_zone(shop, visit):
    page = visit("/services/")
    page.locator("tbody a").first.click()
    expect(page.locator("#answer")).to_contain_text("It would not survive losing a")


def test_what_happened_and_what_was_spared(shop, visit):
    page = visit("/decisions/")
    page.get_by_label("Outcome").select_option("Placed")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("tbody tr")).to_have_count(6)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert [row["outcome"] for row in rows] == ["bound"] * 6

    page.get_by_role("link", name="Status updates").click()
    expect(page.locator("#answer")).to_contain_text("The limiter is engaged")
    expect(page.get_by_role("row", name="default/huge")).to_contain_text("0/6 nodes are available")
