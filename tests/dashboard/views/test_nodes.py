from dashboard.queries.nodes import MOST_MAP_GROUPS
from tests.builders import GPU, node, pod
from tests.dashboard.reading import names, text
from tests.shop import POLICY
from tests.stage import Stage


def areas(page):
    return {area.title: [cell.name for cell in area.cells] for area in page.context["areas"]}


def test_a_dormant_node_is_counted_but_folded_away(shop, get):
    page = get("/nodes/")
    assert text(page, "answer").startswith("5 of 6 nodes are Ready to take pods. 1 dormant node")
    assert "broken" not in names(page)
    assert names(get("/nodes/?state=dormant")) == ["broken"]


def test_nodes_in_trouble_come_first(get):
    Stage(node("a"), node("b", unschedulable=True), node("c", ready="False"))
    assert names(get("/nodes/")) == ["c", "b", "a"]


def test_the_map_goes_by_zone_or_any_label(shop, get):
    assert areas(get("/nodes/")) == {"a": ["a1", "a2", "a3"], "b": ["b1", "gpu"]}
    assert areas(get("/nodes/?group=pool")) == {"gpu": ["gpu"], "Without this label": ["a1", "a2", "a3", "b1"]}


def test_a_label_with_many_values_still_maps_every_node(get):
    Stage(*(node(f"n{index}") for index in range(MOST_MAP_GROUPS + 5)))
    mapped = areas(get("/nodes/?group=kubernetes.io/hostname"))
    assert len(mapped) == MOST_MAP_GROUPS + 1
    assert len(mapped["5 other values"]) == 5


def test_load_colours_the_map_and_sorts_the_table(get):
    Stage(node("idle"), node("busy"), pod("p", on="busy", requests={"cpu": "3"}), pod("q", on="gone"))
    page = get("/nodes/?color=cpu&sort=-cpu")
    assert names(page) == ["busy", "idle", "gone"]
    assert 'class="load-3" href="/nodes/busy/" title="busy: Ready, 75% of cpu requested"' in page.content.decode()


def test_a_node_out_of_sync_says_what_is_overdrawn_and_keeps_its_history(get):
    stage = Stage(node("a", allocatable={GPU: "2"}), pod("train", on="a", requests={GPU: "2"}))
    stage.put(node("a"))
    page = get("/nodes/a/")
    assert f"Its pods request 2 {GPU} where it reports 0." in text(page, "answer")
    assert f"{GPU} 2 0 Overdrawn" in text(page, "resources")
    assert [change.state for change in page.context["history"]] == ["OutOfSync", "Ready"]
    assert names(page) == ["train"]


def test_a_gone_node_says_when_it_will_be_forgotten(get):
    stage = Stage(node("a"), ago=30)
    stage.delete(node("a"))
    assert "will be forgotten in " in text(get("/nodes/a/"), "answer")
    stage.wait(1000, step=100)
    assert "forgotten all but its history" in text(get("/nodes/a/"), "answer")
    assert get("/nodes/b/").status_code == 404


def test_an_out_of_sync_node_says_what_holds_now(get):
    stage = Stage(node("a", allocatable={GPU: "2"}), pod("train", on="a", requests={GPU: "2"}), policy=POLICY, ago=400)
    stage.put(node("a"))
    assert "Only pods that need what it lacks are kept off." in text(get("/nodes/a/"), "answer")
    stage.put(node("a", allocatable={GPU: "2"}))
    stage.wait(390, step=130)
    stage.put(node("a"))
    assert "keeps all but node agents off until" in text(get("/nodes/a/"), "answer")
    stage.worker(observe=True)
    assert "it keeps no pod off" in text(get("/nodes/a/"), "answer")


def test_a_restart_does_not_change_since_when_a_node_is_in_its_state(get):
    Stage(node("a", unschedulable=True), ago=7200)
    before = get("/api/v1/nodes/").json()["items"][0]["since"]
    Stage(node("a", unschedulable=True), ago=0)
    assert "Cordoned for 2 h" in text(get("/nodes/a/"), "answer")
    assert "Cordoned 2 h" in text(get("/nodes/"))
    assert get("/api/v1/nodes/a/").json()["node"]["since"] == before


def test_a_deleted_node_is_not_in_the_headlines(get):
    Stage(node("a"), node("b"), ago=30).delete(node("b"))
    for path in ("/", "/nodes/"):
        assert "1 of 1 node is Ready" in text(get(path), "answer")
