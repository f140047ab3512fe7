from scheduler_core.objects.node import ZONE
from tests.builders import node, service
from tests.dashboard.reading import names, text
from tests.shop import replica
from tests.stage import Stage

READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


def test_the_worst_spread_comes_first(shop, get):
    page = get("/services/")
    assert text(page, "answer") == "1 of 2 services could lose every ready pod with one zone."
    assert names(page) == ["db", "web"]
    assert "default/db None left without a" in text(page, "services")


def test_a_service_says_what_losing_a_zone_would_leave(shop, get):
    assert text(get("/services/default/db/"), "answer").startswith("It would not survive losing a,")
    assert "2 of 4 ready pods would be left" in text(get("/services/default/web/"), "answer")


def test_pods_are_counted_by_zone_node_and_revision(shop, get):
    shop.put(replica("web", 8, {"pod-template-hash": "v2"}, on="a3"), replica("web", 9, requests={"cpu": "9"}))
    spread = get("/services/default/web/").context["spread"]
    assert [(zone.name, zone.ready, zone.pods) for zone in spread.zones] == [("a", 2, 3), ("b", 2, 2)]
    assert [(one.name, one.ready, one.pods) for one in spread.revisions] == [("v1", 4, 5), ("v2", 0, 1)]
    assert [(one.name, one.ready) for one in spread.nodes] == [("b1", 2), ("a1", 1), ("a2", 1), ("a3", 0)]
    assert spread.unplaced == 1


def test_each_placement_shows_its_spreading_scores(shop, get):
    *_, second, first = get("/services/default/web/").context["placements"]
    assert first.scores["ServiceAntiAffinity"] == first.runner_up_scores["ServiceAntiAffinity"] == 100
    assert second.scores["ServiceAntiAffinity"] == 100
    assert second.decision.node[0] != first.decision.node[0]


def test_nothing_is_promised_where_nodes_have_no_zone(get):
    Stage(node("a"), service("web", {"app": "web"}), replica("web", 0)).wait(2)
    for path in ("/services/", "/services/default/web/"):
        assert "no zone label" in text(get(path), "answer")


def test_nodes_without_a_zone_are_no_zone_and_hold_no_survivor(get):
    pods = [replica("web", index, on=on) | READY for index, on in enumerate(("a1", "bare", "bare"))]
    Stage(node("a1", {ZONE: "a"}), node("bare"), service("web", {"app": "web"}), *pods).wait(2)
    page = get("/services/default/web/")
    assert text(page, "answer").startswith("It would not survive losing a,")
    assert (page.context["service"].ready, page.context["service"].skew) == (3, 0)
    assert text(get("/services/"), "answer").startswith("1 of 1 service could lose")


def test_a_pod_on_a_deleted_node_is_no_survivor(get):
    pods = [replica("web", on, on=on) | READY for on in ("a1", "deleted")]
    Stage(node("a1", {ZONE: "a"}), service("web", {"app": "web"}), *pods)
    page = get("/services/default/web/")
    assert "It would not survive losing a," in text(page, "answer")
    assert "1 of 2 pods ready" in text(page, "answer")
    assert [(zone.name, zone.ready) for zone in page.context["spread"].zones] == [("a", 1)]


def test_the_headline_follows_the_filter(shop, get):
    assert text(get("/services/?q=web"), "answer").startswith("Every service")
    assert text(get("/services/?q=nothing"), "answer") == "No service matches."
