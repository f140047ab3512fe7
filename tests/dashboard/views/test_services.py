from tests.builders import node, service
from tests.dashboard.reading import names, text
from tests.shop import replica
from tests.stage import Stage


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
