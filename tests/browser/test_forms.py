"""Double clicks, reloads and second tabs, as a real browser sends them."""

import pytest
from django.contrib.auth.models import User
from playwright.sync_api import expect

from dashboard.admin.policy.diff import to_yaml
from scheduler_core.models import ApiToken, PolicyRevision
from scheduler_core.models.policy_files import import_policy
from scheduler_core.policy.loading import parse_policy, read_policy
from tests.accounts import make_user
from tests.browser.chromium import assert_accessible, log_in
from tests.dashboard.admin.pages import REVISIONS

# Playwright's own double click would wait for the page that the first click loads.
CLICK_TWICE = "button => { button.click(); setTimeout(() => button.click(), 5) }"


@pytest.fixture
def open_page(site, page, admin_user):
    import_policy("default")
    log_in(page, site.url, admin_user.username, "password")
    return lambda path: page.goto(site.url + path)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_double_click_shows_one_token_and_a_reload_makes_no_other(open_page, page):
    open_page("/tokens/")
    page.get_by_label("What it is for").fill("alerts")
    button(page, "Make a token").evaluate(CLICK_TWICE)
    assert ApiToken.holder_of(page.locator("#secret").inner_text())
    page.reload()
    expect(page.get_by_text("no second one was made")).to_be_visible()
    assert ApiToken.objects.count() == 1


def test_a_double_click_adds_a_user_and_saves_a_policy_once(open_page, page):
    open_page("/admin/auth/user/add/")
    page.get_by_label("Username").fill("olive")
    page.get_by_label("Disabled").check()
    button(page, "Save").evaluate(CLICK_TWICE)
    expect(page.get_by_text("was added successfully")).to_be_visible()

    open_page(f"{REVISIONS}add/")
    page.get_by_label("Comment").fill("Twice")
    button(page, "Save and review").evaluate(CLICK_TWICE)
    expect(page.get_by_text("Saved as revision 2")).to_be_visible()
    assert PolicyRevision.objects.count() == 2


def test_a_stale_user_form_comes_back_with_both_admins_changes(open_page, page):
    olive = make_user("olive")
    open_page(f"/admin/auth/user/{olive.pk}/change/")
    User.objects.filter(pk=olive.pk).update(is_active=False)
    page.get_by_label("Email").fill("olive@example.com")
    button(page, "Save").click()
    expect(page.get_by_text("someone changed olive")).to_be_visible()
    expect(page.get_by_label("Active")).not_to_be_checked()
    assert_accessible(page)
    button(page, "Save").click()
    expect(page.get_by_text("was changed successfully")).to_be_visible()
    assert User.objects.values_list("email", "is_active").get(pk=olive.pk) == ("olive@example.com", False)


def test_a_held_import_keeps_its_file(open_page, page, tmp_path):
    (file := tmp_path / "mine.yaml").write_text(to_yaml(read_policy("regional")))
    open_page(f"{REVISIONS}import/")
    PolicyRevision.record(read_policy("pack"), comment="Theirs")
    page.get_by_label("File").set_input_files(file)
    page.get_by_label("Comment").fill("Mine")
    button(page, "Save and review").click()
    expect(page.get_by_text("mine.yaml is kept")).to_be_visible()
    button(page, "Save and review").click()
    expect(page.get_by_text("Saved as revision 3")).to_be_visible()
    assert PolicyRevision.objects.first().document == read_policy("regional")


def test_a_new_profile_shows_and_keeps_the_edits_to_the_first(open_page, page):
    open_page(f"{REVISIONS}add/")
    page.locator("[name=p0-ImageLocality-weight]").fill("7")
    page.locator("[name=p0-NodeAffinity-weight]").fill("9")
    page.locator("[name=p0-TaintToleration-score]").uncheck()
    balance = page.get_by_role("group", name="NodeResourcesBalancedAllocation").first
    balance.get_by_text("Settings").click()
    for number, resource in enumerate(["cpu", "memory", "nvidia.com/gpu"], start=1):
        balance.get_by_label(f"Name, row {number}").fill(resource)
    page.get_by_text("Add a profile").click()
    page.locator("[name=new-name]").fill("batch")
    expect(page.locator("[name=new-ImageLocality-weight]")).to_have_value("7")
    page.locator("[name=new-NodeAffinity-weight]").fill("2")  # What both had at first.
    page.locator("[name=p0-NodeAffinity-weight]").fill("8")
    page.get_by_label("Comment").fill("A second profile")
    button(page, "Save and review").click()
    expect(page.get_by_text("Saved as revision 2")).to_be_visible()

    first, new = parse_policy(PolicyRevision.objects.first().document).profiles.values()
    assert (first.enabled["score"]["NodeAffinity"], first.enabled["score"]["ImageLocality"]) == (8, 7)
    assert new.enabled["score"] == first.enabled["score"] | {"NodeAffinity": 2}
    assert "TaintToleration" not in new.enabled["score"]
    assert len(new.plugins["NodeResourcesBalancedAllocation"].args.resources) == 3
