"""All of it at once: `berth up`, a real API server and a real browser."""

from playwright.sync_api import expect

from tests.browser.chromium import assert_accessible, log_in
from tests.builders import node, pod
from tests.support.berth import ADMIN_PASSWORD


def test_a_pod_that_cannot_fit_is_explained_and_then_placed_with_no_reload(control_plane, start_berth, page):
    control_plane.create(node("small"))
    berth = start_berth("--kubeconfig", control_plane.kubeconfig)
    log_in(page, berth.url, "admin", ADMIN_PASSWORD)

    hungry = pod("hungry", requests={"cpu": "6"})
    control_plane.create(hungry)
    page.get_by_role("link", name="default/hungry").click()
    expect(page.locator("#answer")).to_contain_text("Insufficient cpu: needs 6 cpu; the most free is 4, on small")
    page.evaluate("window.sameDocument = true")

    control_plane.create(node("large", allocatable={"cpu": "8"}))
    expect(page.locator("#answer")).to_contain_text("It was placed on large")
    assert page.evaluate("window.sameDocument")
    assert control_plane.node_of(hungry) == "large"
    assert_accessible(page)
