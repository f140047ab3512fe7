"""What open pages say while a real cluster changes under them. All tests share one API server and one `berth up`."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from scheduler_core.objects.node import ZONE
from tests.advising import member
from tests.browser.chromium import wait_until_live
from tests.builders import GPU, enabling, manifest, node, pod, policy, service
from tests.gang_builders import RACK, REQUIRED_TOPOLOGY, gang, gpu_nodes, gpu_pod
from tests.support.api_client import Refused
from tests.support.berth import Berth
from tests.support.proxy import FaultProxy

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
QUEUES = [
    {"name": team, "podSelector": {"matchLabels": {"team": team}}, "guarantee": {GPU: 8}}
    for team in ("vision", "speech")
]


class Cluster:
    def __init__(self, plane, proxy, folder):
        self.plane, self.proxy, self._folder = plane, proxy, folder
        self.berth, self.session, self._made = None, "", []

    def start_berth(self, *flags, grace=1):
        document = policy(enabling(NodeHealth={"outOfSyncGraceSec": grace}, Queues={"queues": QUEUES}))
        self.berth = Berth(self._folder, f"--kubeconfig={self.proxy.kubeconfig}", *flags, policy=document).__enter__()
        self.berth.wait_until_ready()
        self.session = self.session or self.berth.log_in().removeprefix("sessionid=")

    def stop_berth(self):
        berth, self.berth = self.berth, None
        berth.stop()
        berth.__exit__(None, None, None)
        assert "Traceback" not in berth.output

    def create(self, *manifests):
        for each in manifests:
            self._made.append(each)
            self.plane.create(each)

    def empty(self):
        while self._made:
            with contextlib.suppress(Refused):  # The test has deleted it.
                self.plane.delete(self._made.pop())


@pytest.fixture(scope="module")
def shared_cluster(shared_control_plane, tmp_path_factory):
    shared_control_plane.reset()
    with FaultProxy(shared_control_plane) as proxy:
        cluster = Cluster(shared_control_plane, proxy, tmp_path_factory.mktemp("true-pages"))
        cluster.start_berth()
        yield cluster
        if cluster.berth:
            cluster.stop_berth()


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.empty()


@pytest.fixture
def visit(cluster, page, console_errors):
    """The page of an object that the worker has not stored yet is a 404, which then turns into the object's own."""
    page.context.add_cookies([{"name": "sessionid", "value": cluster.session, "url": cluster.berth.url}])

    def open_path(path):
        page.goto(cluster.berth.url + path)
        wait_until_live(page)
        return page

    yield open_path
    page.goto("about:blank")
    console_errors[:] = [error for error in console_errors if "404" not in error]


def test_a_waiting_pods_numbers_follow_its_nearest_node(cluster, visit):
    nearest = node("n-a")
    cluster.create(nearest, node("n-b", allocatable={"cpu": "2"}), pod("five", requests={"cpu": "5"}))
    page = visit("/pods/default/five/")
    expect(page.locator("#answer")).to_contain_text("the most free is 4, on n-a")
    expect(page.locator("#fixes")).to_contain_text("from 5 to 4")

    cluster.create(pod("filler", on="n-a", requests={"cpu": "1"}))
    expect(page.locator("#answer")).to_contain_text("the most free is 3, on n-a")
    expect(page.locator("#as-of")).to_contain_text("are current")
    expect(page.locator("#fixes")).to_contain_text("from 5 to 3")

    cluster.plane.delete(nearest)
    expect(page.locator("#answer")).to_contain_text("none of 1 node")
    expect(page.locator("#answer")).to_contain_text("the most free is 2, on n-b")
    expect(page.locator("#matrix")).not_to_contain_text("n-a")
    assert "×" not in page.locator("#timeline").inner_text(), "it took another attempt"


def test_a_refused_pod_that_is_placed_shows_why_its_node_won(cluster, visit):
    cluster.create(node("small"), pod("late", requests={"cpu": "5"}))
    page = visit("/pods/default/late/?node=small")
    expect(page.locator("#status")).to_contain_text("0/1 nodes are available")

    cluster.create(node("large", allocatable={"cpu": "8"}))
    expect(page.locator("#answer")).to_contain_text("was placed on large")
    expect(page.locator("#scores")).to_contain_text("Chosen")
    expect(page.locator("#status")).to_have_count(0)
    expect(page.locator("#why-not")).to_contain_text("4 of 4 free")


def test_a_preemptor_names_its_slow_victim_and_the_victim_names_it(cluster, visit):
    victim = pod("slow", on="only", requests={"cpu": "3"}, terminationGracePeriodSeconds=600, status=READY)
    urgent = pod("urgent", requests={"cpu": "3"}, priorityClassName="urgent")
    cluster.create(manifest("PriorityClass", "urgent", value=100), node("only"), victim)
    expect(visit("/nodes/only/").locator("#pods")).to_contain_text("slow")
    cluster.create(urgent)
    page = visit("/pods/default/urgent/")
    expect(page.locator("#preemption")).to_contain_text("slow")

    cluster.plane.patch(urgent, {"metadata": {"labels": {"edited": "yes"}}})  # It is tried again, and evicts no more.
    expect(page.locator("#timeline li")).to_have_count(2)
    expect(page.locator("#state")).to_have_text("Waiting for victims")
    expect(page.locator("#fixes")).to_contain_text("Wait for default/slow to end")
    assert "delete" not in page.locator("#fixes").text_content()
    page.locator("#preemption").get_by_role("link", name="slow").click()
    expect(page.locator("#evicted")).to_contain_text("default/urgent")


def test_a_status_write_that_is_refused_is_shown_as_failed(cluster, visit):
    cluster.proxy.inject("PATCH .*/pods/unwritten/status", status=403)
    cluster.create(node("tiny"), pod("unwritten", requests={"cpu": "9"}))
    status = visit("/pods/default/unwritten/").locator("#status")
    expect(status).to_contain_text("The write failed")
    expect(status).to_contain_text("403")


def test_pods_without_a_zone_or_a_node_are_no_survivors(cluster, visit):
    doomed = node("doomed", {ZONE: "b"})
    cluster.create(node("zoned", {ZONE: "a"}), node("bare"), doomed, service("web", {"app": "web"}))
    nodes = ("zoned", "bare", "bare", "doomed")
    cluster.create(*(pod(f"web-{i}", {"app": "web"}, on=name, status=READY) for i, name in enumerate(nodes)))
    answer = visit("/services/default/web/").locator("#answer")
    expect(answer).to_contain_text("Without a, the fullest, 1 of 4 ready pods would be left")

    cluster.plane.delete(doomed)
    expect(answer).to_contain_text("It would not survive losing a")


def test_a_nodes_history_has_each_change_of_reason(cluster, visit):
    cluster.create(ailing := node("ailing", ready="False"))
    page = visit("/nodes/ailing/")
    expect(page.locator("#history")).to_contain_text("Ready is False")
    entered = page.locator("#answer time").nth(1).get_attribute("datetime")

    cluster.plane.patch(ailing, {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, "status")
    expect(page.locator("#history li")).to_have_text([re.compile("Still NotReady.*Unknown"), re.compile("False")])
    assert page.locator("#answer time").nth(1).get_attribute("datetime") == entered


def test_from_the_overview_to_a_stuck_workloads_fix(cluster, visit):
    cluster.create(node("roomy"), *(member("report", index, "3") for index in range(2)))
    page = visit("/")
    expect(page.locator("#short")).to_contain_text("Insufficient cpu")
    page.locator("#short").get_by_role("link", name="report").click()
    expect(page.locator("#fixes .command").first).to_contain_text("patch deployment report")
    expect(page.locator("#timeline")).to_contain_text("1 pod cannot be placed: Insufficient cpu")


def test_from_the_overview_to_a_waiting_gangs_reason(cluster, visit):
    cluster.create(*gpu_nodes(5, per_rack=3), *gang("train", 4, annotations={REQUIRED_TOPOLOGY: RACK}))
    page = visit("/")
    page.locator("#short").get_by_role("link", name="train").click()
    expect(page.locator("#groups")).to_contain_text("3 of 4 members fit")
    expect(page.locator("#domains tbody tr")).to_have_text(
        [re.compile(rf"rack-{n}.*{3 - n} of 4", re.S) for n in (0, 1)]
    )
    expect(page.locator("#members tbody tr")).to_have_count(4)

    cluster.create(gpu_pod("squatter", on="node-0"))
    expect(page.locator("#groups")).to_contain_text("2 of 4 members fit")


def test_from_the_overview_to_a_queues_borrower(cluster, visit):
    cluster.create(*gpu_nodes(2, first=10), *(gpu_pod(f"sweep-{i}", 4, {"team": "vision"}) for i in range(5)))
    page = visit("/")
    page.get_by_role("link", name="Queues").click()
    expect(page.locator("#loans")).to_contain_text("vision borrows 8 GPUs from speech.")
    page.locator("#loans").get_by_role("link", name="vision").click()
    expect(page.locator("#answer")).to_contain_text("It uses 16 GPUs, 8 more than its guarantee of 8")
    expect(page.locator("#line")).to_contain_text(f"Insufficient {GPU}")

    reading = page.locator("#binds .slot", has_text=re.compile("Placed: [1-4]")).last
    expect(reading.locator(".reading")).to_be_hidden()
    reading.locator("rect").hover()
    expect(reading.locator(".reading")).to_be_visible()
    page.get_by_role("link", name="Week").click()
    expect(page.locator("#binds")).to_contain_text("6 h a bar")


def test_an_out_of_sync_node_says_what_holds_now_and_times_outlive_a_restart(cluster, visit, page):
    """It comes last, since it leaves Berth observing."""
    days_ago = f"{datetime.now(UTC) - timedelta(days=3):%FT%TZ}"
    cordoned, reopened = node("cordoned", unschedulable=True), node("reopened", unschedulable=True)
    reopened["status"]["conditions"][0]["lastTransitionTime"] = days_ago
    cluster.create(cordoned, reopened, node("shrunk"), pod("greedy", on="shrunk", requests={"cpu": "6"}))
    expect(visit("/nodes/shrunk/").locator("#answer")).to_contain_text("Only pods that need what it lacks are kept off")
    since = visit("/nodes/cordoned/").locator("#answer time").nth(1).get_attribute("datetime")

    def restart(*flags):
        page.goto("about:blank")
        cluster.stop_berth()
        cluster.plane.patch(reopened, {"spec": {"unschedulable": False}})
        cluster.start_berth(*flags, grace=3600)

    restart()
    expect(visit("/nodes/reopened/").locator("#answer")).to_contain_text(re.compile(r"Ready for \d+ (s|min),"))
    assert visit("/nodes/cordoned/").locator("#answer time").nth(1).get_attribute("datetime") == since
    expect(visit("/nodes/shrunk/").locator("#answer")).to_contain_text("keeps all but node agents off until")

    restart("--observe")
    expect(visit("/nodes/shrunk/").locator("#answer")).to_contain_text("Berth only observes, so it keeps no pod off")
