from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone
from playwright.sync_api import expect

from scheduler_core.models import Worker
from scheduler_core.models.changes import announce_change
from tests.browser.chromium import assert_accessible, wait_until_live
from tests.builders import node, pod
from tests.shop import replica
from tests.stage import Stage


@pytest.fixture
def stage(site):
    return Stage(node("a"))


def refused(owner, count):
    return [replica(owner, index, requests={"cpu": "9"}) for index in range(count)]


def test_a_row_that_moves_keeps_focus_and_selection_and_stays_open(stage, visit):
    stage.put(*(each for index in range(40) for each in refused(f"job{index:02}", 2)))
    page = visit("/pods/")
    page.get_by_label("Labels").fill("half=typ")
    page.get_by_label("Namespace").select_option("default")
    row = page.locator("details", has_text="ReplicaSet/job20")
    row.locator("summary").click()
    link = row.get_by_role("link", name="job20-0")
    link.focus()
    row.locator("p").evaluate("text => getSelection().selectAllChildren(text)")
    selected = page.evaluate("getSelection().toString()")
    assert selected.startswith("At the last attempt: 0/1 nodes")

    # With a third pod the row moves ahead of the twenty above it.
    stage.put(refused("job20", 3)[-1])
    expect(page.locator("#pods details").first).to_contain_text("job20-2")
    expect(link).to_be_focused()
    expect(row).to_have_attribute("open", "")
    expect(page.get_by_label("Labels")).to_have_value("half=typ")
    expect(page.get_by_label("Namespace")).to_have_value("default")
    assert page.evaluate("getSelection().toString()") == selected


def test_an_update_does_not_move_the_page(stage, visit):
    stage.put(*(node(f"n{index:02}") for index in range(40)))
    page = visit("/nodes/")
    page.evaluate("scrollTo(0, 600)")
    stage.put(node("z"))
    expect(page.get_by_role("row", name="z Ready")).to_be_attached()
    assert page.evaluate("scrollY") == 600


def test_after_any_run_of_changes_the_page_is_what_a_reload_would_give(stage, visit):
    stage.put(*refused("a", 2), *refused("b", 3), *refused("c", 1))
    page = visit("/pods/")
    page.locator("summary.fold").last.focus()
    stage.delete(*refused("b", 3))
    stage.put(*refused("c", 4), pod("gated", schedulingGates=[{"name": "quota"}]))
    expect(page.locator("#answer")).to_contain_text("7 of 7 pods")
    shape = "all => all.map(one => [one.tagName, one.id, one.className, one.href])"
    patched = page.locator("#pods *").evaluate_all(shape)
    assert visit("/pods/").locator("#pods *").evaluate_all(shape) == patched


def test_pause_holds_the_page_until_it_is_resumed(stage, visit, page):
    with page.expect_websocket() as opening:
        visit("/nodes/")
    page.get_by_role("button", name="Pause").click()
    stage.put(node("b"))
    for _ in range(2):
        opening.value.wait_for_event("framereceived")
    expect(page.locator("#connection")).to_have_text("Paused")
    assert "1 of 1 node" in page.locator("#answer").inner_text()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#answer")).to_contain_text("2 of 2 nodes")


def test_a_page_says_that_it_is_slowed_while_a_burst_lasts(stage, visit):
    page = visit("/nodes/")
    Worker.objects.update(queue_lengths={"active": 5000}, seen_at=timezone.now() + timedelta(minutes=5))
    announce_change()
    expect(page.locator("#connection")).to_have_text("Live, slowed")
    Worker.objects.update(queue_lengths={"active": 0})
    expect(page.locator("#connection")).to_have_text("Live")


def test_it_says_when_it_is_disconnected_and_then_catches_up(stage, visit, site, console_errors):
    page = visit("/nodes/")
    site.stop()
    expect(page.locator("#offline")).to_be_visible()
    stage.put(node("b"))
    site.start()
    wait_until_live(page)
    expect(page.locator("#answer")).to_contain_text("2 of 2 nodes")
    expect(page.locator("#offline")).to_be_hidden()
    # Chromium itself reports each connection that fails.
    console_errors[:] = [error for error in console_errors if "net::ERR_" not in error and "WebSocket" not in error]


def test_a_worker_that_falls_silent_is_noticed_with_no_notification(stage, visit):
    page = visit("/")
    page.wait_for_load_state("networkidle")
    Worker.objects.update(seen_at=timezone.now() - timedelta(minutes=1))
    expect(page.locator("#silent")).to_contain_text("The worker is silent")


def test_a_disabled_account_ends_up_at_the_login_page(stage, visit):
    page = visit("/")
    User.objects.update(is_active=False)
    stage.settle()
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    assert_accessible(page)
