import re
from html import unescape

import pytest

from tests.builders import node, pod
from tests.dashboard.reading import names, text
from tests.shop import replica
from tests.stage import Stage


def test_waiting_pods_are_grouped_and_told_apart(shop, get):
    page = get("/pods/")
    assert text(page, "answer") == "6 of 12 pods are waiting, 4 of them because no node fits."
    assert [(group.pods, group.owner, group.state, group.cause) for group in page.context["page"]] == [
        (3, "ReplicaSet/batch", "unschedulable", "node(s) didn't match Pod's node affinity/selector"),
        (1, "", "unschedulable", "Insufficient cpu"),
        (1, "", "gated", "example.com/quota"),
        (1, "", "other-scheduler", "volcano"),
    ]


def test_five_hundred_replicas_are_one_row_that_leads_to_them_all(get):
    Stage(*(replica("batch", index) for index in range(500)), replica("other", 0))
    page = get("/pods/?limit=1")
    assert [group.pods for group in page.context["page"]] == [500]
    assert "1–1 of 2" in text(page, "pager")
    (link,) = re.findall(r'href="([^"]+)"><b>All 500', page.content.decode())
    assert get(f"/pods/{unescape(link)}").context["page"].paginator.count == 500


def test_a_pod_that_never_started_shows_the_kubelets_reason(get):
    waiting = {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}
    Stage(node("a"), pod("web", on="a", status=waiting))
    assert "default/web ImagePullBackOff Placed, not started" in text(get("/pods/"), "pods")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("q=+HUG+", ["huge"]),
        ("q=default/db", ["db-0", "db-1"]),
        ("q=elsewhere/db", []),
        ("q=%25", []),
        ("namespace=elsewhere", []),
        ("selector=tier=heavy", ["huge"]),
        ("cause=Insufficient+cpu", ["huge"]),
        ("owner=none&sort=-name", ["huge", "gated", "foreign"]),
        ("limit=5", ["batch-0", "batch-1", "batch-2", "huge", "gated"]),
        ("limit=5&page=3", ["web-2", "web-3"]),
        ("limit=2&sort=-age", ["db-0", "db-1"]),
    ],
)
def test_the_address_filters_sorts_and_pages(shop, get, query, expected):
    assert names(get(f"/pods/?state=all&{query}")) == expected


def test_a_page_past_the_end_leads_back_to_the_last(shop, get):
    assert 'href="?limit=3&amp;page=2">Previous' in get("/pods/?limit=3&page=9").content.decode()


def test_a_bad_parameter_is_named_and_the_others_still_apply(shop, get):
    page = get("/pods/?state=all&q=huge&selector=a=b=c&page=0&cause=%00")
    assert names(page) == ["huge"]
    assert "“a=b=c” is not a selector" in text(page, "ignored-selector")
    assert set(page.context["ignored"]) == {"selector", "page", "cause"}
    assert 'value="a=b=c"' in page.content.decode()


def test_part_of_a_deleted_pods_name_finds_it(get):
    stage = Stage(node("a"), pod("report-x7k2"), pod("report-kept"), pod("other"))
    stage.delete(pod("report-x7k2"), pod("other"))
    for query in ("q=X7K", "q=port&state=all", "q=default/rep&state=all"):
        assert 'href="/pods/default/report-x7k2/"' in (page := get(f"/pods/?{query}")).text
        assert [one.name for one in page.context["deleted"]] == ["report-x7k2"]
    assert not any(text(get(f"/pods/?{query}"), "deleted") for query in ("q=elsewhere/x7k", "q=x7k&selector=app"))
    assert get("/api/v1/deleted-pods/?q=x7").json()["items"] == [{"namespace": "default", "name": "report-x7k2"}]


def test_a_pod_that_lacks_two_resources_is_found_under_each(get):
    both = pod("both", requests={"cpu": "9", "memory": "99Gi"})
    Stage(node("a"), both, pod("cpu", requests={"cpu": "9"}), pod("gpu", requests={"example.com/gpu.shared": "1"}))
    expected = {"cpu": ["both", "cpu"], "memory": ["both"], "example.com/gpu.shared": ["gpu"], "example.com/gpu": []}
    assert {one: names(get(f"/pods/?state=all&cause=Insufficient {one}")) for one in expected} == expected
    assert "Insufficient memory" in get("/pods/").context["causes"]
