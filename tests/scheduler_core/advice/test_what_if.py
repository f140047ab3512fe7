import pytest

from scheduler_core.advice.what_if import room, tracking
from scheduler_core.errors import BadInput
from scheduler_core.objects.node import ZONE
from scheduler_core.simulation import simulation
from tests import storage_builders as storage
from tests.advising import deployment, forecast, member
from tests.builders import node, pod, policy, service, spread
from tests.judging import configured

TWO_ZONES = [node("a", {ZONE: "a"}), node("b", {ZONE: "b"}), service("web", {"app": "web"})]


def places(pods):
    return {one.name: one.node or one.cause for one in pods}


def test_a_drain_moves_what_has_a_controller_loses_what_has_none_and_leaves_daemons():
    pods = member("web", 0, on="a"), pod("bare", on="a"), member("logs", 0, kind="DaemonSet", on="a")

    answer = forecast([*TWO_ZONES, *pods], drain=("a",))

    assert [(one.name, one.workload, one.from_node, one.node) for one in answer.placed] == [
        ("web-0", "Deployment default/web", "a", "b")
    ]
    assert ([one.name for one in answer.lost], answer.pending) == (["bare"], [])
    assert [(one.before, one.after) for one in answer.spread] == [({"a": 1}, {"b": 1})]


def test_a_lost_zone_still_counts_in_a_hard_spread_as_it_does_in_an_outage():
    rules = {"topologySpreadConstraints": [spread({"app": "web"}, ZONE)]}

    answer = forecast(
        [*TWO_ZONES, member("web", 0, on="a", **rules), member("web", 1, on="b", **rules)], lose=(f"{ZONE}=a",)
    )

    assert places(answer.stranded) == {"web-0": "node(s) didn't match pod topology spread constraints"}


def test_a_pod_stays_with_its_volume():
    disk = storage.volume("v", zone="a", claim="c"), storage.claim("c", volume="v")
    database = member("db", 0, kind="StatefulSet", on="a", volumes=storage.mounts("c"))

    answer = forecast([*TWO_ZONES, *disk, database], drain=("a",))

    [stranded] = answer.stranded
    assert "1 node(s) didn't match PersistentVolume's node affinity" in stranded.message


def test_victims_are_named_and_their_controllers_make_them_again():
    pods = member("web", 0, "3", on="a", priority=10), member("batch", 0, "2", on="b")

    answer = forecast([*TWO_ZONES, node("tiny", allocatable={"cpu": "2"}), *pods], drain=("a",))

    assert [(one.name, one.node, one.by) for one in answer.preempted] == [("batch-0", "b", "default/web-0")]
    assert places(answer.placed) == {"web-0": "b", "batch-0": "tiny"}


def test_another_schedulers_pods_are_placed_too_and_ownpodsonly_still_spares_them():
    theirs = {"schedulerName": "default-scheduler"}
    pods = [
        member("web", 0, "3", on="a", priority=10),
        member("x", 0, on="a", **theirs),
        member("y", 0, "2", on="b", **theirs),
    ]

    answer = forecast(
        TWO_ZONES + pods, policy=policy(configured(DefaultPreemption={"ownPodsOnly": True})), drain=("a",)
    )

    assert (places(answer.placed), answer.preempted) == ({"x-0": "b"}, [])


def test_new_nodes_run_the_daemons_of_their_model_first():
    running = member("logs", 0, kind="DaemonSet", on="a"), member("old", 0, "3", on="a")

    answer = forecast([node("a"), *running, *(member("web", index) for index in range(8))], add=(("a", 2),))

    assert sorted(places(answer.placed).values()) == ["a-new-1"] * 3 + ["a-new-2"] * 3
    assert (len(answer.backlog), answer.stranded) == (2, [])


def test_pods_that_fit_anyway_are_not_credited_to_the_change():
    answer = forecast([node("a"), member("web", 0)], add=(("a", 1),))

    assert (answer.placed, "1 fit without the change" in answer.notes[0]) == ([], True)


@pytest.mark.parametrize("name", ["web", "default/web", "deployment/web", "Deployment/default/web"])
def test_scaling_up_copies_the_newest_pod(name):
    answer = forecast([*TWO_ZONES, member("web", 0, "2", on="a")], scale=((name, 5),))

    assert (len(answer.placed), list(places(answer.stranded).values())) == (3, ["Insufficient cpu"])


def test_scaling_down_makes_room():
    pods = [member("web", index, "2", on="a") for index in range(2)]

    assert places(forecast([node("a"), *pods, member("next", 0)], scale=(("web", 1),)).placed) == {"next-0": "a"}


def test_a_statefulsets_new_replica_gets_a_claim_of_its_own():
    disk = [
        storage.volume("v", zone="a", claim="data-db-0"),
        storage.claim("data-db-0", volume="v", storage_class="ssd"),
    ]
    first = member("db", 0, "3", kind="StatefulSet", on="a", volumes=storage.mounts("data-db-0"))

    answer = forecast([*TWO_ZONES, storage.late_class("ssd"), *disk, first], scale=(("db", 2),))

    assert places(answer.placed) == {"db-1": "b"}


def test_a_manifest_rolls_a_workload_of_which_the_input_has_only_pods():
    answer = forecast([*TWO_ZONES, member("web", 0, "3", on="a")], apply=[deployment("web", 1, "4")])

    assert (places(answer.placed), answer.pending) == ({"web-new-0": "b"}, [])
    assert answer.spread[0].after == {"b": 1}


@pytest.mark.parametrize(("running", "expected"), [(0, 1), (3, 3)])
def test_a_manifest_without_replicas_keeps_the_number_that_run(running, expected):
    autoscaled = deployment("web", 1)
    del autoscaled["spec"]["replicas"]

    answer = forecast([*TWO_ZONES, *(member("web", index, on="a") for index in range(running))], apply=[autoscaled])

    assert len(answer.placed) == expected


@pytest.mark.parametrize("name", ["web", "default/web-0"])
def test_how_many_more_fit_evicts_no_one(name):
    pods = member("web", 0, "1500m", on="a", priority=10), member("batch", 0, "2", on="b")

    fit = forecast([*TWO_ZONES, *pods], fit=name).room

    assert (fit.more, fit.nodes, fit.at_least, fit.cause) == (2, 2, False, "Insufficient cpu")


def test_a_count_that_stops_at_its_limit_says_so(monkeypatch):
    monkeypatch.setattr(room, "MOST_COUNTED", 3)

    counted = forecast([*TWO_ZONES, member("web", 0, on="a")], fit="web").room

    assert (counted.more, counted.at_least) == (3, True)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({}, "Name a change"),
        ({"drain": ("bb",)}, "There is no node bb. Did you mean b?"),
        ({"lose": ("mars",)}, f"No node has the label {ZONE}=mars"),
        ({"scale": (("default/wbe", 1),)}, "Did you mean default/web?"),
        ({"scale": (("logs", 1),)}, "cannot be scaled"),
        ({"scale": (("web", 50_001),)}, "limit of 50,000 replicas"),
        ({"add": (("a", 5001),)}, "limit of 5,000 nodes"),
        ({"apply": [deployment("big", 1_000_000)]}, "limit of 50,000 pods"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(scenario, message):
    with pytest.raises(BadInput, match=message.replace("?", r"\?")):
        forecast([*TWO_ZONES, member("web", 0, on="a"), member("logs", 0, kind="DaemonSet", on="a")], **scenario)


@pytest.mark.parametrize(("module", "limit"), [(simulation, "MOST_OBJECTS"), (tracking, "MOST_NEW_PODS")])
def test_a_cluster_or_an_outage_past_the_limit_is_refused(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)

    with pytest.raises(BadInput, match="limit"):
        forecast([*TWO_ZONES, member("web", 0, on="a"), member("web", 1, on="a")], lose=("a",))
