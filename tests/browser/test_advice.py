"""`berth up` on a dump, so that each answer comes through the real broker from the real worker."""

import json

import pytest
from playwright.sync_api import expect

from scheduler_core.objects.node import ZONE
from tests.advising import event, member
from tests.browser.chromium import assert_accessible, log_in
from tests.builders import enabling, node, policy, service
from tests.support.berth import ADMIN_PASSWORD, Berth

CLUSTER = [
    node("a", {ZONE: "a", "audited": "yes"}),
    node("b", {ZONE: "b"}),
    node("spare", {ZONE: "b"}, allocatable={"cpu": "8"}, unschedulable=True),
    service("web", {"app": "web"}),
    *(member("web", index, "1500m", on="ab"[index % 2]) for index in range(3)),
    *(member("report", index, "3") for index in range(3)),
    event("report-0", "NotTriggerScaleUp", "max node group size reached"),
]


@pytest.fixture(scope="module")
def berth(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice")
    (dump := folder / "dump.json").write_text(json.dumps({"kind": "List", "items": CLUSTER}))
    with Berth(folder, f"--from={dump}") as running:
        yield running.wait_until_ready()


@pytest.fixture(autouse=True)
def logged_in(berth, page):
    log_in(page, berth.url, "admin", ADMIN_PASSWORD)


def test_from_a_pending_pod_to_its_fix(berth, page):
    page.goto(f"{berth.url}/pods/?q=report-0")
    page.get_by_role("link", name="report-0").first.click()

    expect(page.locator("#autoscaler")).to_contain_text("max node group size reached")
    # The cordoned node would take only two of the three replicas, so uncordoning it is no fix by itself.
    expect(page.locator("#fixes summary").first).to_contain_text("Add ")
    page.get_by_text("Lower the cpu request from 3 to 1").click()
    expect(page.locator("#fixes .command").first).to_contain_text("kubectl patch deployment report")
    expect(page.locator("#fixes .command").first).to_be_visible()
    assert_accessible(page)


def test_the_banner_says_that_the_pages_can_differ_from_the_file(page):
    expect(page.locator("#dump")).to_contain_text("these pages can differ from the file")


def test_through_a_what_if(page):
    page.get_by_role("link", name="What if").click()
    expect(page.locator("#backlog summary").first).to_contain_text("Uncordon spareplaces 2 of 3")
    assert_accessible(page)

    page.get_by_label("Lose a zone").fill("a")
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("#answer")).to_contain_text("The change does not go through: 1 pod would stay pending")
    expect(page.locator("#stranded")).to_contain_text("Insufficient cpu")
    expect(page.locator("#spread")).to_contain_text("a: 2, b: 1")
    assert_accessible(page)

    page.get_by_label("Add nodes like").fill("b")
    page.get_by_label("How many", exact=True).fill("5")
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("#answer")).to_contain_text("2 pods would need a node, and all would find one")
    expect(page.locator("#answer")).to_contain_text("3 of 3 pending pods would be placed")


def test_a_refused_form_keeps_what_was_typed_and_its_error_through_a_refresh(berth, page, console_errors):
    page.goto(f"{berth.url}/what-if/")
    page.get_by_label("Scale a workload").fill("web")
    page.get_by_role("button", name="Try it").click()
    page.get_by_text("Say how many replicas").wait_for()
    for _ in range(2):  # The second begins only once the first has been patched in.
        page.wait_for_event("requestfinished", lambda request: request.resource_type == "fetch")

    expect(page.get_by_text("Say how many replicas")).to_be_visible()
    expect(page.get_by_label("Scale a workload")).to_have_value("web")
    console_errors[:] = [error for error in console_errors if "400" not in error]


def test_through_a_preview(berth, page):
    document = json.dumps(policy(enabling(NodeLabel={"presentLabels": ["audited"]})))
    page.goto(f"{berth.url}/admin/scheduler_core/policyrevision/import/")
    page.locator("main textarea").fill(document)
    page.locator("[name=comment]").fill("Audited nodes only")
    page.locator("main button.primary").click()

    expect(page.locator("#displaced")).to_contain_text("Deployment default/web")
    expect(page.locator("#preview-summary")).to_contain_text("It changes nothing for the 3 pending pods")
    expect(page.get_by_role("button", name="Activate")).to_be_visible()
    assert_accessible(page)
