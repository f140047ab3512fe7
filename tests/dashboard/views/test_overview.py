from scheduler_core.engine.scheduling.preemption.history import PreemptionHold
from scheduler_core.models import PodRecord
from tests.builders import node, pod
from tests.dashboard.reading import text
from tests.stage import Stage


def test_it_counts_what_is_stuck_and_why(shop, get):
    page = get("/")
    assert text(page, "answer") == "Scheduling is running, but 4 pods cannot be placed. 5 of 6 nodes are Ready."
    assert text(page, "pending") == "Pending pods 6 4 cannot be placed"
    assert "Node selector or affinity not matched 3 " in text(page, "causes")
    assert "5 Ready 1 NotReady" in text(page, "node-states")
    assert text(page, "leader") == "Leader Active worker-1 · policy 1"


def test_a_hold_on_preemption_is_not_hidden_by_commoner_causes(get):
    lacking = [pod(f"p{number}", requests={f"example.com/device-{number // 2}": "1"}) for number in range(16)]
    Stage(node("a"), *lacking, pod("held", requests={"cpu": "99"}))
    hold = PreemptionHold(300, 0, "a", "default/web of default-scheduler")
    PodRecord.objects.filter(name="held").update(cause=hold.cause)

    shown = text(get("/"), "causes")

    assert "Oldest Preemption is on hold: default/web of default-scheduler took the freed room 1 " in shown
    assert [part.count("Insufficient") for part in shown.split("And 3 rarer causes")] == [5, 3]


def test_the_charts_put_each_bind_in_its_minute(get):
    stage = Stage(node("a"), pod("first"))
    stage.wait(120, step=60)
    stage.put(pod("second"), pod("third"))
    bound = [minute["bound"] for minute in get("/api/v1/").json()["minutes"]]
    assert bound[bound.index(1) :][:3] == [1, 0, 2]
    assert sum(bound) == 3


def test_what_is_older_than_an_hour_is_charted_only_for_a_longer_period(get):
    Stage(node("a"), pod("first"), ago=3700)
    assert text(get("/"), "binds") == "Pods placed 0 in all None in the last hour."
    assert "Placed: 1" in text(get("/?period=day"), "binds")


def test_all_is_well_only_while_someone_schedules(get):
    stage = Stage(node("a"))
    assert text(get("/"), "answer").startswith("All is well")
    stage.worker(stopped=True)
    assert text(get("/"), "answer").startswith("The worker has stopped, so nothing is being placed.")
