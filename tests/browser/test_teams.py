from playwright.sync_api import expect

from dashboard.access.roles import Role
from tests.accounts import PASSWORD, make_user
from tests.browser.chromium import assert_accessible, wait_until_live
from tests.support.processes import PATIENCE
from tests.two_teams import OURS, SECRET, open_two_teams


def test_an_admin_limits_an_operator_whose_open_page_then_follows(site, browser, visit):
    open_two_teams()
    make_user("lead", Role.ADMIN)
    page = visit(f"/pods/{OURS}/listener/")
    expect(page.locator("#answer")).to_contain_text(SECRET)

    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        admin = context.new_page()
        admin.goto(f"{site.url}/login/?next=/admin/")
        admin.get_by_label("Username").fill("lead")
        admin.get_by_label("Password").fill(PASSWORD)
        admin.keyboard.press("Enter")
        admin.get_by_role("link", name="Sign-on groups").click()
        admin.get_by_role("link", name="Add a sign-on group").click()
        assert_accessible(admin)
        admin.get_by_role("link", name="Users").click()
        admin.get_by_role("link", name="olive").click()
        admin.get_by_label("Sees").select_option("Only these namespaces")
        admin.get_by_label("Namespaces", exact=True).fill(OURS)
        assert_accessible(admin)
        admin.get_by_role("button", name="Save").click()

    expect(page.locator("#answer")).to_contain_text("is taken by another team's pod")
    assert SECRET not in page.content()
    page.goto(f"{site.url}/pods/{OURS}/hunter/")
    wait_until_live(page)
    expect(page.locator("#preemption")).to_contain_text("Another team's pod")
    assert_accessible(page)
