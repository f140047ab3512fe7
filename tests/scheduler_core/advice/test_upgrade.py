import json

import pytest

from scheduler_core.advice.what_if.forecast import Upgrade
from scheduler_core.advice.what_if.upgrade import least_surge
from scheduler_core.errors import BadInput
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.selectors import parse_selector
from tests.advising import budget, deployment, forecast, member
from tests.builders import node, pod, pod_term
from tests.commands import complaint, run_berth

OLD = [node(name, {"pool": "old"}) for name in "abc"]
FULL = [*OLD, deployment("web", 6, "2"), budget("web", "web", maxUnavailable=1)]


def upgraded(*manifests, **scenario):
    return forecast(list(manifests), upgrade="pool=old", **scenario)


def test_a_full_pool_stalls_on_its_budget_and_one_spare_node_gets_it_through():
    stalled, surged = upgraded(*FULL), upgraded(*FULL, surge=2)

    assert (stalled.upgrade.stalls_on, stalled.upgrade.replaced, stalled.upgrade.least_surge) == ("a", [], 1)
    assert "it needs 5 of its pods ready, and has 5" in stalled.blocked[0].message
    assert "Insufficient cpu" in stalled.pending[0].message
    assert (surged.upgrade.replaced, surged.upgrade.least_surge) == (["a", "b", "c"], 1)
    assert (surged.blocked, surged.pending) == ([], [])
    assert {one.node for one in surged.placed} == {"a-new-1", "b-new-1", "c-new-1"}


def test_without_a_budget_pods_are_down_until_the_new_node_comes():
    answer = upgraded(*OLD, deployment("web", 6, "2"))
    assert (answer.upgrade.least_surge, answer.upgrade.pods_waiting, answer.pending) == (0, 6, [])


def test_no_surge_helps_a_budget_that_allows_nothing_and_mending_the_budget_does():
    cluster = *OLD, member("db", 0, on="b"), budget("db", "db", minAvailable=1)

    answer = upgraded(*cluster, surge=1)

    assert (answer.upgrade.stalls_on, answer.upgrade.replaced, answer.upgrade.least_surge) == ("b", ["a"], None)
    assert answer.verdict.startswith("The upgrade stalls on b, with 1 of 3 nodes replaced")
    assert upgraded(*cluster, apply=[budget("db", "db", minAvailable=0)]).upgrade.stalls_on == ""


def test_no_surge_helps_where_pending_pods_take_the_room_for_good():
    assert upgraded(*FULL, member("queued", 0, "4")).upgrade.least_surge is None


def test_pods_that_fit_only_on_the_second_replacement_need_a_surge_of_two():
    databases = [member("db", n, "2", on="a", nodeSelector={"disk": "ssd"}) for n in range(2)]
    nodes = node("a", {"pool": "old"}), node("b", {"pool": "old", "disk": "ssd"})
    cluster = *nodes, *databases, member("batch", 0, "4", on="b"), budget("db", "db", maxUnavailable=1)

    assert upgraded(*cluster).upgrade.least_surge == 2
    assert [bool(upgraded(*cluster, surge=surge).upgrade.stalls_on) for surge in (1, 2)] == [True, False]


def test_what_is_lost_or_tied_to_an_old_node_is_named():
    tied = member("tied", 0, on="b", nodeSelector={HOSTNAME: "b"})
    cache = member("cache", 0, on="c", volumes=[{"name": "hot", "emptyDir": {}}])

    answer = upgraded(*OLD, pod("debug", on="a"), tied, cache)

    assert ([one.name for one in answer.lost], [one.name for one in answer.pending]) == (["debug"], ["tied-0"])
    assert {"lost", "pending"} <= set(answer.adds)
    assert any("default/cache-0 (hot)" in note for note in answer.notes)


def test_a_new_node_gets_its_daemons_before_the_pods_that_wait():
    agents = deployment("agent", 0) | {"kind": "DaemonSet"}
    del agents["spec"]["replicas"]
    apart = {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}

    answer = upgraded(*OLD, agents, deployment("web", 3, "3", affinity=apart), pod("extra", requests={"cpu": "4"}))

    assert [one.name for one in answer.pending] == ["extra"]


def test_a_node_whose_kubelet_is_silent_never_drains():
    answer = upgraded(*OLD, member("web", 0, on="a"), lose=(f"{HOSTNAME}=a",))
    assert (answer.upgrade.stalls_on, answer.upgrade.least_surge) == ("a", None)
    assert "stays Terminating" in answer.blocked[0].message


@pytest.mark.parametrize("needed", range(7))
@pytest.mark.parametrize("asked", range(7))
def test_the_least_surge_is_found_even_if_late_spares_overshoot(asked, needed):
    first = Upgrade(selector="", surge=asked, nodes=9, stalls_on="a" if asked < needed else "")
    assert least_surge(first, lambda surge: surge if surge >= needed else needed + 2) == needed


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("a=1", True),
        ("a==2", False),
        (" a != 2 , b", True),
        ("a in (0, 1),!c", True),
        ("a notin (1)", False),
        ("a>0", True),
        ("b=", True),
    ],
)
def test_selectors_are_read_as_kubectl_reads_them(text, matches):
    assert parse_selector(text).matches({"a": "1", "b": ""}) is matches


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"upgrade": "pool=olde"}, "No node matches pool=olde.*pool=old"),
        ({"upgrade": "a"}, f"Write {HOSTNAME}=a"),
        ({"upgrade": "pool:old"}, "not a label selector"),
        ({"upgrade": "pool", "surge": -1}, "from 0 to"),
        ({"surge": 1}, "part of an upgrade"),
    ],
)
def test_a_wrong_question_is_refused_with_the_reason(scenario, message):
    with pytest.raises(BadInput, match=message):
        forecast(OLD, **scenario)


def test_the_command_is_a_gate():
    def run(*flags):
        return run_berth("simulate", "--upgrade=pool=old", *flags, input=json.dumps({"kind": "List", "items": FULL}))

    stalled = run("--fail-on=blocked")

    assert (stalled.returncode, stalled.stdout.splitlines()[1]) == (
        3,
        "The least surge with which no drain stalls is 1.",
    )
    assert run("--surge=1", "--fail-on=blocked,pending,lost").returncode == 0
    assert "one selector" in complaint(run("--upgrade=pool=new"))
