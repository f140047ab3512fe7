from scheduler_core.models import Question
from scheduler_core.worker import live
from tests.builders import GPU, node, pod
from tests.dashboard.reading import text

API = "/api/v1/capacity/"


def test_the_page_and_its_twin_share_one_question(broker, get):
    assert "Waiting for a worker" in text(get("/capacity/"))
    assert get(API).json() == {"working": True, "error": "", "answered_at": None, "capacity": None}
    assert len(broker.sent) == 1

    broker.deliver()

    assert text(get("/capacity/"), "answer").startswith("Of 6 nodes,")
    assert [pool["name"] for pool in get(API).json()["capacity"]["pools"]] == ["gpu", ""]
    assert not broker.sent


def test_devices_on_a_node_without_free_cpu_are_stranded(shop, broker, get):
    shop.put(node("full", {"pool": "ml"}, allocatable={GPU: "8"}), pod("hog", on="full", requests={"cpu": "4"}))
    get(API)
    broker.deliver()

    page = text(get("/capacity/"))

    assert f"{GPU} Free but stranded 0 8 8 8" in page
    assert "Largest pod that fits None Could go None Needed full: default/hog has no controller." in page


def test_the_moves_empty_the_nodes_that_could_go(shop, broker, get):
    get(API)
    broker.deliver()

    capacity = get(API).json()["capacity"]

    going = capacity["could_go"]
    placed = {one["name"]: one["node"] for one in get("/api/v1/pods/?state=all").json()["items"]}
    leaving = {name: on for name, on in placed.items() if on in going}
    assert leaving
    assert {move["name"]: move["from_node"] for move in capacity["moves"]} == leaving
    for move in capacity["moves"]:
        assert move["node"] not in going
        assert f"default/{move['name']} to {move['node']}" in text(get("/capacity/"), "drains")


def test_a_cluster_without_nodes_says_so(shop, broker, get, monkeypatch):
    monkeypatch.setattr(live, "snapshot", lambda: live.Snapshot([], shop.scheduler.policy, 1))
    get(API)
    broker.deliver()

    assert text(get("/capacity/"), "answer").startswith("The cluster has no nodes.")


def test_a_failure_is_shown_above_the_last_answer(broker, get):
    get(API)
    broker.deliver()
    Question.objects.update(state=Question.State.FAILED, error="The broker is down.")

    assert text(get("/capacity/")).startswith("Capacity The broker is down. Of 6 nodes")
