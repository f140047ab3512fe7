import pytest

from scheduler_core.models import DecisionRecord
from tests.shop import PAGES


def test_every_page_has_its_route_and_the_schema_describes_it(shop, get):
    for path in PAGES:
        assert get(f"/api/v1{path}").status_code == 200, path
    paths = get("/api/v1/openapi.json").json()["paths"]
    assert "/api/v1/pods/{namespace}/{name}/" in paths
    assert {"selector", "cause", "limit"} <= {one["name"] for one in paths["/api/v1/pods/"]["get"]["parameters"]}


def test_the_overview(shop, get):
    overview = get("/api/v1/").json()
    assert (overview["pending"], overview["obstacle"]) == (6, "")
    assert overview["nodes_by_state"] == {"Ready": 5, "NotReady": 1}
    assert overview["worker"]["limiters"][0]["engaged"]
    assert sum(minute["bound"] for minute in overview["minutes"]) == 6


def test_a_refused_pod_lists_every_node_once(shop, get):
    story = get("/api/v1/pods/default/huge/?node=gpu").json()
    folds = story["explanation"]["folds"]
    assert sorted(name for fold in folds for name in fold["nodes"]) == ["a1", "a2", "a3", "b1", "broken", "gpu"]
    assert folds[0]["failed"] == [
        {"plugin": "NodeResourcesFit", "reason": "Insufficient cpu", "detail": "needs 6, 4.8 of 5 free"}
    ]
    assert story["why_not"].startswith("gpu fails 2 rules")
    assert story["pod"]["requests"]["cpu"] == 6000


def test_a_placed_pod_gives_its_scores(shop, get):
    story = get("/api/v1/pods/default/web-0/").json()
    best = story["explanation"]["ranking"][0]
    assert best["node"] == story["pod"]["node"]
    assert best["total"] == sum(score["weighted"] for score in best["scores"]) > 0


def test_groups_and_spread(shop, get):
    assert [group["pods"] for group in get("/api/v1/pod-groups/").json()["items"]] == [3, 1, 1, 1]
    spread = get("/api/v1/services/default/db/").json()
    assert [(zone["name"], zone["ready"]) for zone in spread["zones"]] == [("a", 2), ("b", 0)]


@pytest.mark.parametrize(("path", "key"), [("pods/?state=all&limit=5", "uid"), ("decisions/?limit=3", "id")])
def test_following_next_gives_each_item_once(shop, get, path, key):
    address, keys = f"/api/v1/{path}", []
    while address:
        page = get(address).json()
        keys += [item[key] for item in page["items"]]
        address = page["next"]
    assert len(keys) == len(set(keys)) == page.get("count", DecisionRecord.objects.count()) > 5


@pytest.mark.parametrize(
    ("path", "parameter"),
    [
        ("pods/?limit=501", "limit"),
        ("pods/?selector=a+b", "selector"),
        ("nodes/?state=Sleepy", "state"),
        ("nodes/a%00/", "name"),
        ("decisions/?since=noon", "since"),
        (f"decisions/?cursor={1 << 63}", "cursor"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(get, path, parameter):
    response = get(f"/api/v1/{path}")
    assert response.status_code == 422
    assert parameter in response.json()["detail"][0]["loc"]


@pytest.mark.parametrize("path", ["pods/a/b/", "nodes/a/", "services/a/b/"])
def test_what_does_not_exist_is_not_found(get, path):
    assert get(f"/api/v1/{path}").status_code == 404


def test_the_schema_names_a_nodes_fields_as_they_are_sent(shop, get):
    schema = get("/api/v1/openapi.json").json()["components"]["schemas"]["NodeOut"]
    assert set(schema["properties"]) == set(get("/api/v1/nodes/").json()["items"][0])
