import random

import pytest

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.ports import Result
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import ZONE
from scheduler_core.policy.loading import parse_policy
from tests.builders import manifest, node, pod, pod_term, policy, spread
from tests.judging import configured
from tests.rig import Rig

GUARDED = {"app": "guarded"}


def running(name, on, cpu, priority=0, labels=None, year=2020, **fields):
    status = {"phase": "Running", "startTime": f"{year}-01-01T00:00:00Z"}
    return pod(name, labels, on=on, requests={"cpu": str(cpu)}, priority=priority, status=status, **fields)


def urgent(cpu, name="p", priority=100, **fields):
    return pod(name, requests={"cpu": str(cpu)}, priority=priority, **fields)


def budget(allowed):
    spec, status = {"selector": {"matchLabels": GUARDED}}, {"disruptionsAllowed": allowed}
    return manifest("PodDisruptionBudget", "guard", spec=spec, status=status)


def victims(rig):
    return [name for name, _ in rig.called("evict")]


@pytest.mark.parametrize(
    ("residents", "evicted", "why"),
    [
        (
            [running("low", "a", 2, 1), running("mid", "a", 2, 2), running("high", "b", 4, 100)],
            ["low"],
            "it is the only node where eviction helps",
        ),
        (
            [running("one", "a", 1, 1), running("two", "a", 1, 1), running("big", "a", 2, 9), running("x", "b", 4, 2)],
            ["one", "two"],
            "its most important victim has the lowest priority",
        ),
        (
            [running("one", "a", 1), running("two", "a", 1), running("big", "a", 2, 9), running("x", "b", 4)],
            ["x"],
            "it needs the fewest and least important victims",
        ),
        (
            [running("old", "a", 4), running("young", "b", 4, year=2025)],
            ["young"],
            "its most important victim started last",
        ),
        (
            [budget(0), running("guarded", "a", 4, labels=GUARDED), running("plain", "b", 4, 50)],
            ["plain"],
            "it breaks the fewest disruption budgets",
        ),
        (
            [
                budget(0),
                running("guarded", "a", 2, labels=GUARDED),
                running("plain", "a", 2, 50),
                running("x", "b", 4, 100),
            ],
            ["plain"],
            "it is the only node where eviction helps",
        ),
    ],
)
def test_the_fewest_and_least_important_pods_are_evicted(residents, evicted, why):
    rig = Rig(node("a"), node("b"), *residents, urgent(2))
    record = rig.tries("p")[0].evidence.preemption
    assert (victims(rig), [victim.name for victim in record.victims], record.why) == (evicted, evicted, why)
    assert rig.statuses("p")[0].nominated_node == record.node
    assert [event.pod.name for event in rig.api.events if event.reason == "Preempted"] == evicted


@pytest.mark.parametrize(
    ("preemptor", "remark"),
    [
        (urgent(5), "0/1 nodes are available: 1 Preemption is not helpful for scheduling."),
        (urgent(2, nodeSelector={"x": "y"}), "0/1 nodes are available: 1 Preemption is not helpful for scheduling."),
        (urgent(3), "0/1 nodes are available: 1 Insufficient cpu."),
        (urgent(2, priority=0), "0/1 nodes are available: 1 No preemption victims found for incoming pod."),
        (urgent(2, preemptionPolicy="Never"), "not eligible due to preemptionPolicy=Never."),
    ],
)
def test_nothing_is_evicted_where_it_cannot_help(preemptor, remark):
    rig = Rig(node("a"), running("low", "a", 2), running("equal", "a", 2, 100), preemptor)
    assert (victims(rig), rig.pods["p"].message.partition(" preemption: ")[2]) == ([], remark)


def test_own_pods_only_spares_other_schedulers_pods():
    profile = configured(DefaultPreemption={"ownPodsOnly": True})
    residents = running("theirs", "a", 2, schedulerName="other"), running("ours", "a", 2, 50)
    assert victims(Rig(node("a"), *residents, urgent(2), policy=policy(profile))) == ["ours"]


def test_paused_preemption_evicts_nothing_until_it_is_resumed():
    rig = Rig(node("a"), running("low", "a", 4))
    rig.scheduler.pause(binding=False, preemption=True)
    rig.put(urgent(2))
    rig.wait(5)
    assert victims(rig) == []
    rig.scheduler.pause(binding=False, preemption=False)
    rig.run()
    assert victims(rig) == ["low"]


def test_no_second_set_is_evicted_while_the_first_terminates_and_the_room_is_held():
    residents = running("one", "a", 2), running("two", "a", 2), running("other", "b", 4, 1)
    rig = Rig(node("a"), node("b"), *residents, urgent(4), pod("small"))
    rig.delete("one")
    rig.wait(400)
    assert (victims(rig), rig.pods["p"].state) == (["one", "two"], PodState.WAITING_FOR_VICTIMS)
    details = {miss.node: miss.failed[0].detail for miss in rig.tries("small")[-1].evidence.misses}
    assert details["a"] == "needs 100m, 0 of 4 free, with room held for default/p"
    rig.delete("two")
    rig.wait(10)
    assert rig.called("bind") == [("p", "a")]


def test_a_higher_priority_takes_the_held_room():
    rig = Rig(node("a"), running("low", "a", 4), urgent(4))
    rig.put(urgent(4, "boss", priority=200))
    rig.wait(2)
    assert (victims(rig), rig.statuses("p")[-1].nominated_node) == (["low"], "")
    rig.delete("low")
    rig.wait(10)
    assert rig.called("bind") == [("boss", "a")]


def test_a_nomination_ends_when_the_pod_cannot_use_the_node():
    rig = Rig(node("a"), running("low", "a", 4), urgent(4))
    rig.edit("a", "Node", spec={"unschedulable": True})
    rig.wait(2)
    assert (rig.cluster.nominated, rig.statuses("p")[-1].nominated_node) == ({}, "")


def test_a_denied_eviction_is_shown_holds_no_room_and_gives_way_to_other_victims():
    residents = running("low", "a", 3, labels=GUARDED), running("mid", "b", 4, 5, labels=GUARDED)
    rig = Rig(node("a"), node("b"), budget(1), *residents, urgent(4), slow=["evict"])
    rig.answer("evict", Result.FAILED, "the webhook says no")
    assert rig.statuses("p")[-1] == ("SchedulerError", "Eviction failed: default/low: the webhook says no", "")
    rig.put(pod("small"))
    rig.wait(2)
    assert (rig.node_of("small"), victims(rig)) == ("a", ["low", "mid"])
    assert rig.tries("p")[-1].evidence.preemption.victims[0].broken_budgets == []


def test_an_eviction_that_is_not_sent_yet_is_called_off_with_its_preemptor():
    rig = Rig(node("a"), running("low", "a", 4), urgent(4), slow=["evict"])
    (eviction,) = rig.api.open
    assert eviction.wanted()
    rig.delete("p")
    assert not eviction.wanted()


def test_a_late_echo_of_an_older_nomination_changes_nothing():
    rig = Rig(node("a"), node("b"), running("low", "a", 4), running("mid", "b", 4, 5), urgent(4))
    rig.edit("a", "Node", spec={"unschedulable": True})
    rig.wait(2)
    rig.edit("p", status={"nominatedNodeName": "a"})
    assert rig.cluster.nominated == Cluster.of(rig.scheduler.snapshot()).nominated == {"default/p": "b"}


def test_a_nomination_ends_with_its_profile():
    rig = Rig(node("a"), running("low", "a", 4), urgent(4))
    rig.scheduler.set_policy(parse_policy(policy({"schedulerName": "other"})), 2)
    rig.run()
    assert rig.cluster.nominated == Cluster.of(rig.scheduler.snapshot()).nominated == {}


def test_own_evictions_count_against_a_budget_whose_status_lags():
    guarded = (running(f"g{name}", name, 4, labels=GUARDED) for name in "ab")
    nodes = (node(name) for name in "abc")
    rig = Rig(*nodes, budget(1), *guarded, running("plain", "c", 4, 50), *(urgent(4, name) for name in "pqr"))
    records = [rig.tries(name)[0].evidence.preemption.victims[0] for name in "pqr"]
    assert [(victim.name[0], victim.broken_budgets) for victim in records] == [
        ("g", []),
        ("p", []),
        ("g", ["default/guard"]),
    ]


def test_an_eviction_on_one_node_does_not_count_for_another():
    shy = urgent(1, affinity={"podAntiAffinity": {REQUIRED: [pod_term(GUARDED, ZONE)]}})
    nodes = [node(name, {ZONE: "z"}) for name in "ab"]
    residents = [running(f"g{name}", name, 1, labels=GUARDED) for name in "ab"]
    assert victims(Rig(*nodes, *residents, shy)) == []
    assert victims(Rig(*nodes, residents[0], shy)) == ["ga"]


def test_a_pause_calls_off_the_evictions_that_are_not_sent_yet():
    rig = Rig(node("a"), running("low", "a", 4), urgent(2), slow=["evict"])
    rig.scheduler.pause(binding=False, preemption=True)
    assert [call.wanted() for call in rig.api.open] == [False]
    rig.answer("evict", Result.OBSOLETE)
    rig.wait(10)
    assert (victims(rig), rig.cluster.nominated) == (["low"], {})
    rig.scheduler.pause(binding=False, preemption=False)
    rig.wait(10)
    assert victims(rig) == ["low", "low"]


def test_the_preemptor_is_woken_when_a_pod_that_could_not_be_evicted_leaves():
    rig = Rig(node("a"), running("kept", "a", 2, 2), running("low", "a", 2, 1), urgent(4), slow=["evict"])
    rig.answer("evict", Result.FAILED, "denied by a webhook")
    rig.answer("evict", Result.OBSOLETE)
    rig.wait(20)
    rig.delete("kept")
    rig.wait(10)
    assert victims(rig) == ["kept", "low", "low"]


def test_a_preemptor_is_not_refused_again_while_its_evictions_are_on_their_way():
    rig = Rig(node("a"), running("one", "a", 2), running("two", "a", 2), urgent(4), slow=["evict"])
    rig.wait(30)
    rig.delete("one")
    rig.wait(30)
    assert len(rig.tries("p")) == len(rig.statuses("p")) == 1
    assert [event.reason for event in rig.api.events] == ["FailedScheduling"]
    rig.delete("two")
    assert rig.node_of("p") == "a"


def test_a_nomination_that_is_not_sent_yet_gives_way_to_the_bind():
    rig = Rig(node("a"), running("one", "a", 4), urgent(4), slow=["status", "bind"])
    [nomination] = [call for call in rig.api.open if call.verb == "status"]
    assert nomination.wanted()
    rig.delete("one")
    assert rig.called("bind") == [("p", "a")] and not nomination.wanted()
    rig.answer("status", Result.OBSOLETE)
    rig.answer("bind", Result.FAILED, "denied")
    rig.run()
    assert not rig.ledger["p"].write_error and rig.statuses("p")[-1].reason == "SchedulerError"


@pytest.mark.parametrize("seed", range(5))
def test_replicas_that_spread_evict_once_each_in_whatever_order_their_victims_end(seed):
    nodes = [node(f"n{n}", {ZONE: "abc"[n % 3]}) for n in range(30)]
    even = {"labels": {"app": "even"}, "topologySpreadConstraints": [spread({"app": "even"}, ZONE)]}
    replicas = [urgent(4, f"p{seed}-{n}", **even) for n in range(12)]
    rig = Rig(*nodes, *(running(f"v{n}", f"n{n}", 4) for n in range(30)), *replicas)
    for victim in random.Random(seed).sample(victims(rig), 12):
        rig.wait(2)
        rig.delete(victim)
    assert len(victims(rig)) == len(rig.called("bind")) == 12


@pytest.mark.parametrize("seed", range(8))
def test_replicas_that_join_an_uneven_spread_evict_once_each(seed):
    dice, nodes = random.Random(seed), [node(f"n{n}", {ZONE: "abc"[n % 3]}) for n in range(45)]
    even = {"labels": {"app": "even"}, "topologySpreadConstraints": [spread({"app": "even"}, ZONE)]}
    earlier = [urgent(4, f"earlier-{n}", on=f"n{n}", **even) for n in range(2)]
    replicas = [urgent(4, f"p{seed}-{n}", **even) for n in range(12)]
    rig = Rig(*nodes, *earlier, *(running(f"v{n}", f"n{n}", 4, dice.randrange(3)) for n in range(2, 45)), *replicas)
    for victim in dice.sample(victims(rig), 12):
        rig.wait(2)
        rig.delete(victim)
    rig.wait(2)
    assert len(victims(rig)) == len(rig.called("bind")) == 12


def two_more_replicas_beside_one_in_zone_a(*others):
    nodes = [node(f"{zone}{n}", {ZONE: zone}) for zone in "ab" for n in range(3)]
    even = {"labels": {"app": "even"}, "topologySpreadConstraints": [spread({"app": "even"}, ZONE)]}
    in_zone_b = [running(f"on-b{n}", f"b{n}", 4, 1) for n in range(3)]
    return Rig(*nodes, urgent(4, "old", on="a0", **even), *in_zone_b, *others, *(urgent(4, p, **even) for p in "pq"))


def test_a_replica_evicts_nobody_if_a_free_node_will_do_once_its_fellow_is_bound():
    rig = two_more_replicas_beside_one_in_zone_a(running("on-a2", "a2", 4, 200))
    (victim,) = victims(rig)
    rig.delete(victim)
    rig.wait(2)
    assert (victims(rig), rig.node_of("q")) == ([victim], "a1")


def test_a_replica_prefers_a_zone_in_which_it_waits_for_no_fellow():
    rig = two_more_replicas_beside_one_in_zone_a(running("on-a1", "a1", 4), running("on-a2", "a2", 4))
    rig.delete(victims(rig)[1])
    assert rig.node_of("q").startswith("b")


def test_a_preemptor_waits_for_another_whose_victim_hangs_only_for_a_while():
    nodes = [node(f"n{n}", {ZONE: "ab"[n % 2]}) for n in range(8)]
    even = {"labels": {"app": "even"}, "topologySpreadConstraints": [spread({"app": "even"}, ZONE)]}
    rig = Rig(
        *nodes, *(running(f"v{n}", f"n{n}", 4) for n in range(8)), *(urgent(4, f"p{n}", **even) for n in range(4))
    )
    for victim in [name for name in victims(rig) if int(name[1]) % 2]:
        rig.delete(victim)
    rig.wait(60)
    assert (len(rig.called("bind")), len(victims(rig))) == (1, 4)
    assert any(each.message.endswith("not needed once the other nominated pods are bound.") for each in rig.decisions)
    rig.wait(60)
    assert len(victims(rig)) == 5


@pytest.mark.parametrize(("gap", "attempts"), [(0.1, 2), (1, 3)])
def test_victims_that_leave_just_after_one_another_cost_their_preemptor_no_attempt(gap, attempts):
    rig = Rig(node("a"), running("one", "a", 2), running("two", "a", 2), urgent(4))
    rig.wait(5)
    for victim in ("one", "two"):
        assert rig.node_of("p") is None
        rig.edit(victim, metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
        rig.delete(victim)
        rig.wait(gap if victim == "one" else 0)
    assert (rig.node_of("p"), rig.decisions[-1].attempt) == ("a", attempts)
