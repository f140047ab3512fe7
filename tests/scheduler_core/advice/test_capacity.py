import json
import random

import pytest

from scheduler_core.advice.capacity import scale_down
from scheduler_core.advice.capacity.assessing import assess_capacity, cluster_of
from scheduler_core.advice.capacity.report import LargestPod, ResourceUse
from scheduler_core.errors import BadInput
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import ZONE
from tests.advising import DEFAULT, NOW, budget, deployment, dump_of, forecast, member
from tests.builders import GPU, node, pod, pod_term, spread
from tests.commands import run_berth

GIB = 1 << 30


def capacity(*manifests, **options):
    dump = dump_of(list(manifests))
    return assess_capacity(cluster_of(dump, DEFAULT, NOW), DEFAULT, dump.kinds, **options)


def test_memory_beside_a_full_cpu_and_all_of_a_cordoned_node_are_stranded():
    pods = [pod(f"p{n}", requests={"cpu": "2", "memory": "1Gi"}, on=on) for n, on in enumerate("aab")]

    (pool,) = capacity(node("a"), node("b"), node("c", unschedulable=True), *pods).pools

    assert (pool.nodes, pool.unschedulable) == (3, 1)
    assert pool.resources["cpu"] == ResourceUse(12_000, 6_000, 6_000, stranded=4_000, most_on_a_node=2_000)
    assert pool.resources["memory"] == ResourceUse(48 * GIB, 3 * GIB, 45 * GIB, 30 * GIB, 15 * GIB)
    assert pool.largest_pod == LargestPod("b", {"cpu": 2_000, "memory": 15 * GIB})


def test_a_gpu_is_stranded_where_the_pods_that_use_one_lack_cpu():
    nodes = [node(name, allocatable={GPU: "4"}) for name in "ab"]
    small = [pod(f"small-{n}", on="b") for n in range(3)]

    (pool,) = capacity(*nodes, *small, pod("train", requests={"cpu": "3", GPU: "1"}, on="a")).pools

    assert (pool.resources[GPU].free, pool.resources[GPU].stranded, pool.resources["cpu"].stranded) == (7, 3, 0)
    assert pool.largest_pod.requests[GPU] == 4


def test_pools_go_by_each_providers_label_or_by_the_one_given():
    nodes = node("a", {"karpenter.sh/nodepool": "spot", ZONE: "z"}), node("b", {"eks.amazonaws.com/nodegroup": "base"})

    assert [pool.name for pool in capacity(*nodes, node("c")).pools] == ["base", "spot", ""]
    assert [pool.name for pool in capacity(*nodes, by=ZONE).pools] == ["z", ""]
    with pytest.raises(BadInput, match=f"No node has the label zone.*{ZONE}"):
        capacity(*nodes, by="zone")


def test_each_node_that_must_stay_says_why():
    apart = {"podAntiAffinity": {REQUIRED: [pod_term({"app": "shy"})]}}
    kept = node("kept")
    kept["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
    answer = capacity(
        *map(node, ("bare", "budget", "shy", "spare")),
        kept,
        *(member("shy", on, "100m", on=on, affinity=apart) for on in ("bare", "budget", "kept", "shy")),
        pod("debug", on="bare"),
        member("db", 0, on="budget"),
        budget("db", "db", minAvailable=1),
        member("agent", 0, "100m", kind="DaemonSet", on="spare"),
    )

    assert answer.could_go == ["spare"]
    assert {one.name: one.message for one in answer.pools[0].needed} == {
        "bare": "default/debug has no controller.",
        "budget": "default/db-0 is under the budget db, which allows no eviction.",
        "kept": "An annotation asks autoscalers to keep it.",
        "shy": "default/shy-shy would fit on no node that stays.",
    }


def test_pods_that_are_about_to_be_placed_take_their_room_first():
    answer = capacity(node("a"), node("b"), deployment("web", 2, "3"), pod("huge", requests={"cpu": "9"}))

    assert (answer.pools[0].resources["cpu"].requested, answer.could_go) == (6_000, [])
    assert answer.notes == ["The figures leave out 1 pending pod for which no node will do."]


def test_an_input_without_budgets_cannot_promise_a_drain():
    answer = capacity(node("a"), node("b"), member("web", 0, on="a"), member("web", 1, on="b"))
    assert (len(answer.could_go), [gap.kind for gap in answer.incomplete]) == (1, ["poddisruptionbudgets"])


def test_a_search_that_stops_says_how_many_nodes_it_did_not_try(monkeypatch):
    monkeypatch.setattr(scale_down, "MOST_MOVES", 2)
    monkeypatch.setattr(scale_down, "FEWEST_MOVES", 2)
    cluster = [each for name in "abcdef" for each in (node(name), member("web", name, "100m", on=name))]

    quick, whole = capacity(*cluster), capacity(*cluster, try_all=True)

    assert (len(quick.could_go), quick.pools[0].untried) == (2, 4)
    assert (len(whole.could_go), whole.pools[0].untried) == (5, 0)


@pytest.mark.parametrize("seed", range(25))
def test_a_forecast_drains_the_nodes_that_could_go(seed):
    chance = random.Random(seed)
    cluster = [node(f"n{index}", {ZONE: "ab"[index % 2]}) for index in range(8)]
    for app in "pqrs":
        rules = chance.choice(
            [
                {},
                {"topologySpreadConstraints": [spread({"app": app}, ZONE)]},
                {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": app})]}}},
                {"nodeSelector": {ZONE: "a"}},
            ]
        )
        cluster += [deployment(app, chance.randint(2, 4), chance.choice(["250m", "500m"]), **rules)]
        cluster += [budget(app, app, maxUnavailable=1)]

    going = capacity(*cluster).could_go
    drained = forecast(cluster, drain=tuple(going))

    assert going
    assert (drained.pending, drained.blocked, drained.lost) == ([], [], [])


def test_the_command_leads_with_the_answer_and_gives_the_documented_fields():
    items = [node("a", {"pool": "web"}), node("b", {"pool": "web"}), pod("debug", requests={"cpu": "1"}, on="a")]
    dump = json.dumps({"kind": "List", "items": items})

    lines = [" ".join(line.split()) for line in run_berth("capacity", input=dump).stdout.splitlines()]
    answer = json.loads(run_berth("capacity", "-ojson", input=dump).stdout)

    assert lines[0] == "Of 2 nodes, 1 could go with every pod finding another."
    assert {"pool=web: 2 nodes", "cpu 8 1 12% 7 0 4", "Could go: b"} <= set(lines)
    assert " ".join(answer) == "pools could_go notes incomplete moves"
    assert (
        " ".join(answer["pools"][0]) == "label name nodes unschedulable resources largest_pod could_go needed untried"
    )
