import pytest

from scheduler_core.models import DecisionRecord
from tests.builders import node, pod
from tests.dashboard.reading import text
from tests.stage import Stage
from tests.storage_builders import mounts

RUNNING = {"phase": "Running"}


def test_a_refusal_names_the_nearest_node_with_numbers(shop, get):
    assert text(get("/pods/default/huge/"), "answer").startswith(
        "It fits on none of 6 nodes. On the 4 nodes that admit it: Insufficient cpu: needs 6 cpu; the most free is "
        "4.8, on b1; even empty, the largest of them has 5 Of 6 nodes: Insufficient cpu on 6;"
    )


def test_the_matrix_folds_like_nodes_and_has_every_failed_rule(shop, get):
    rows = get("/pods/default/huge/").context["matrix"]
    assert rows[0].group.nodes[0] == "b1"
    assert {frozenset(row.group.nodes): {failure.plugin for failure in row.group.failed} for row in rows} == {
        frozenset({"a1", "a2", "a3", "b1"}): {"NodeResourcesFit"},
        frozenset({"gpu"}): {"NodeResourcesFit", "TaintToleration"},
        frozenset({"broken"}): {"NodeResourcesFit", "NodeHealth"},
    }


def test_a_placement_says_why_the_winner_beat_the_runner_up(get):
    Stage(node("empty"), node("busy"), pod("load", on="busy", requests={"cpu": "2"}), pod("web")).wait(2)
    page = get("/pods/default/web/")
    winner, other = page.context["explanation"].ranking
    assert text(page, "answer").startswith("It was placed on empty, the best of the 2 nodes that fit.")
    assert f"empty beat busy by {winner.total - other.total} points: +" in text(page, "answer")
    assert "from NodeResourcesFit" in text(page, "answer")
    assert f"{winner.total}" in text(page, "scores")


def test_a_tie_is_called_a_tie(get):
    Stage(node("a"), node("b"), pod("web")).wait(2)
    assert "tied at" in text(get("/pods/default/web/"), "answer")


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("huge/?node=gpu", "gpu fails 2 rules: Taint not tolerated ("),
        ("huge/?node=nowhere", "The cluster had no node called nowhere at the time."),
        ("db-0/?node=b1", "b1 fails 1 rule: Node selector or affinity not matched."),
        ("web-0/?node=a3", "The cluster had no node called a3 at the time."),
        ("web-0/?node=a1", "a1 fits, and"),
    ],
)
def test_why_not_answers_for_any_node(shop, get, path, answer):
    assert answer in text(get(f"/pods/default/{path}"), "why-not")


def test_why_not_reaches_past_the_nodes_whose_scores_are_kept(get):
    Stage(*(node(f"n{index}") for index in range(101)), node("small", allocatable={"cpu": "200m"}), pod("web"))
    assert "small fits, but is not among the best 100." in text(get("/pods/default/web/?node=small"), "why-not")


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("gated", "It is not being scheduled yet. Waiting for its scheduling gates: example.com/quota."),
        ("foreign", "It waits for another scheduler, volcano. Berth leaves it alone. volcano has said nothing"),
    ],
)
def test_a_pod_that_is_not_tried_says_what_it_waits_for(shop, get, name, answer):
    assert text(get(f"/pods/default/{name}/"), "answer").startswith(answer)


def test_the_status_as_written_stands_beside_the_one_held_back(shop, get):
    written, held = text(get("/pods/default/huge/"), "status").split("Held back")
    assert "0/5 nodes are available" in written
    assert "0/6 nodes are available" in held
    assert held.startswith(" due in ")


def test_the_timeline_leads_to_earlier_attempts_even_after_the_pod_is_gone(get):
    stage = Stage(node("small"), pod("web", requests={"cpu": "6"}))
    stage.put(node("large", allocatable={"cpu": "8"}))
    stage.wait(5)
    refusal = DecisionRecord.objects.get(outcome="unschedulable")
    past = get(f"/pods/default/web/?decision={refusal.id}")
    assert text(past, "past").startswith("This is a past decision")
    assert text(past, "answer").startswith("It fits on none of 1 node.")

    stage.delete(pod("web"), node("large"))
    gone = get("/pods/default/web/")
    assert text(gone, "past").startswith("This pod is gone.")
    assert text(gone, "answer").startswith("It was placed on large, the only node that fit.")


def test_a_new_pod_is_not_explained_by_an_old_one_of_its_name(get):
    stage = Stage(node("a"), pod("db-0", meta={"uid": "old"}))
    stage.put(pod("db-0", meta={"uid": "new"}, schedulerName="volcano"))
    page = get("/pods/default/db-0/")
    assert page.context["decision"] is None
    assert "an earlier pod of this name" in text(page, "timeline")


def test_a_refused_pod_that_someone_else_bound_no_longer_reads_as_refused(get):
    stage = Stage(node("a"), pod("web", requests={"cpu": "6"}))
    stage.put(pod("web", requests={"cpu": "6"}, on="a", status=RUNNING))
    assert text(get("/pods/default/web/"), "answer").startswith("It is on a.")


def test_a_preemptor_names_its_victims(get):
    full = {"cpu": "4"}
    Stage(node("a"), pod("low", on="a", requests=full, status=RUNNING), pod("high", requests=full, priority=10))
    page = get("/pods/default/high/")
    assert text(page, "answer").startswith("It waits for 1 pod of lower priority to leave a.")
    assert "default/low 0 None" in text(page, "preemption")


def test_a_preemptor_that_is_tried_again_still_names_whom_it_waits_for(get):
    full = {"cpu": "4"}
    stage = Stage(node("a"), pod("low", on="a", requests=full, status=RUNNING), pod("high", requests=full, priority=10))
    stage.put(node("a", {"changed": "yes"}, allocatable={"cpu": "5"}))
    stage.wait(1.5, step=0.5)
    page = get("/pods/default/high/")
    assert text(page, "answer").startswith("It waits for preempted pods to leave a.")
    assert "default/low 0 None" in text(page, "preemption")


def test_a_victim_says_who_evicted_it_also_once_it_is_gone(get):
    stage = Stage(node("a"), pod("low", requests={"cpu": "4"}))
    stage.wait(2)
    assert text(get("/pods/default/low/"), "evicted") == ""
    stage.put(pod("high", requests={"cpu": "4"}, priority=10))
    for state in ("Terminating", "Gone"):
        page = get("/pods/default/low/")
        assert text(page, "state") == state
        assert text(page, "evicted").endswith("to make room on a for default/high.")
        stage.wait(5)


def test_a_pod_that_only_berth_refuses_is_marked(get):
    Stage(node("a", ready="False"), pod("web"), pod("huge", requests={"cpu": "6"}))
    assert "will add no node" in text(get("/pods/default/web/"), "only-berth")
    assert not text(get("/pods/default/huge/"), "only-berth")


def test_an_observer_quotes_the_scheduler_and_admits_what_it_cannot_see(get):
    said = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/1 nodes are available."}]}
    stage = Stage(node("a"), pod("web", schedulerName="default-scheduler", status=said), observe=True)
    stage.put(pod("lost", schedulerName="typo"))
    stage.wait(20)
    stage.worker(forbidden_kinds=["CSINode"])
    page = get("/pods/default/web/")
    assert text(page, "answer").startswith("It would fit on 1 of 1 node, and still waits.")
    assert text(page, "said") == "default-scheduler says: 0/1 nodes are available."
    assert "without CSINode" in text(page, "incomplete")
    assert "No scheduler seems to serve" in text(get("/pods/default/lost/"), "answer")

    stage.put(pod("web", schedulerName="default-scheduler", on="a", status=RUNNING))
    assert "ranks 1 of 1 in Berth's reconstruction" in text(get("/pods/default/web/"), "answer")


@pytest.mark.parametrize("path", ["default/nothing/", "default/a%00b/", "default/web-0/?decision=1"])
def test_what_does_not_exist_is_not_found(shop, get, path):
    assert get(f"/pods/{path}").status_code == 404


def test_a_missing_claim_is_blamed_on_no_node(get):
    Stage(node("a"), pod("db", volumes=mounts("data")))
    assert (
        text(get("/pods/default/db/"), "answer")
        == 'It fits on none of 1 node. No choice of node can help: persistentvolumeclaim "data" not found: '
        "there is no claim default/data"
    )


def test_a_placed_pod_no_longer_shows_its_refusal_as_its_status(shop, get):
    assert "Insufficient cpu" in text(get("/pods/default/huge/"), "status")
    shop.put(node("large", allocatable={"cpu": "8"}))
    shop.wait(20)
    page = get("/pods/default/huge/")
    assert "placed on large" in text(page, "answer")
    assert text(page, "status") == ""


def test_a_refusal_says_how_old_its_numbers_are(get):
    Stage(node("a"), pod("huge", requests={"cpu": "6"}), ago=150)
    assert "the last attempt, 2 min" in text(get("/pods/default/huge/"), "as-of")
