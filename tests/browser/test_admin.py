"""An admin at work, against `berth up` and a real API server."""

from playwright.sync_api import expect

from tests.browser.chromium import assert_accessible, log_in
from tests.builders import node, pod
from tests.support.berth import ADMIN_PASSWORD
from tests.support.processes import wait_for

# The default policy prefers the emptier node.
NODES = [node("large", allocatable={"cpu": "64"}), node("small", {"example.com/ssd": ""})]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def wait_until_workers_run(page, revision):
    expect(page.get_by_role("region", name="Workers and their revisions")).to_contain_text(f"Revision {revision}")


def test_an_edit_changes_the_next_placement_and_a_restore_changes_it_back(control_plane, start_berth, page):
    def placement_of(name):
        control_plane.create(manifest := pod(name, requests={"cpu": "1"}))
        return wait_for(lambda: control_plane.node_of(manifest))

    control_plane.create_all(NODES)
    berth = start_berth("--kubeconfig", control_plane.kubeconfig)
    log_in(page, berth.url, "admin", ADMIN_PASSWORD)
    assert placement_of("before") == "large"

    page.goto(f"{berth.url}/admin/")
    page.get_by_role("link", name="Edit the policy").click()
    plugin = page.get_by_role("group", name="NodeLabel")
    plugin.get_by_label("NodeLabel filter").check()
    plugin.get_by_text("Settings").click()
    plugin.get_by_label("Present labels", exact=True).fill("example.com/ssd!")
    page.get_by_label("Comment").fill("Only nodes with an SSD")
    press(page, "Save and review")
    expect(plugin).to_contain_text("This is not a valid name or label key")
    assert_accessible(page)
    plugin.get_by_label("Present labels", exact=True).fill("example.com/ssd")
    press(page, "Save and review")
    expect(page.locator("ins").last).to_contain_text("example.com/ssd")
    assert_accessible(page)
    assert placement_of("drafted") == "large"

    press(page, "Activate revision 2")
    wait_until_workers_run(page, 2)
    assert placement_of("edited") == "small"
    assert_accessible(page)

    page.get_by_role("link", name="Revisions").click()
    page.get_by_role("link", name="Revision 1").click()
    press(page, "Restore revision 1")
    wait_until_workers_run(page, 1)
    assert placement_of("restored") == "large"

    press(page, "Pause binding")
    berth.wait_until(lambda: "Paused: binding" in berth.output)
    control_plane.create(held := pod("held"))
    page.get_by_role("link", name="Dashboard").click()
    page.get_by_role("link", name="default/held").click()
    expect(page.locator("#paused")).to_contain_text("Binding is paused")
    expect(page.locator("#answer")).to_contain_text("in the queue")
    assert not control_plane.node_of(held)
    page.goto(f"{berth.url}/admin/")
    press(page, "Resume")
    assert wait_for(lambda: control_plane.node_of(held)) == "large"


def test_djangos_own_pages_work_under_the_content_security_policy(site, page, admin_user):
    log_in(page, site.url, admin_user.username, "password")
    user = f"auth/user/{admin_user.pk}"
    for path in ["auth/user/", "auth/user/add/", f"{user}/change/", f"{user}/password/", "scheduler_core/auditentry/"]:
        assert page.goto(f"{site.url}/admin/{path}").ok
        assert_accessible(page)


def test_a_list_in_the_policy_form_grows_as_it_is_filled(site, page, admin_user):
    log_in(page, site.url, admin_user.username, "password")
    page.goto(f"{site.url}/admin/scheduler_core/policyrevision/add/")
    plugin = page.get_by_role("group", name="NodeResourcesBalancedAllocation")
    plugin.get_by_text("Settings").click()
    for number, resource in enumerate(["cpu", "memory", "nvidia.com/gpu"], start=1):
        plugin.get_by_label(f"Name, row {number}").fill(resource)
    page.get_by_label("Comment").fill("Balance GPUs too")
    press(page, "Save and review")
    expect(page.locator("pre")).to_contain_text("- name: cpu - name: memory - name: nvidia.com/gpu")
