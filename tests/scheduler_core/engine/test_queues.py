"""Queues, through the whole engine: order, limits, lending and reclaim."""

from collections import Counter

import pytest

from scheduler_core.advice.replica import Replica
from scheduler_core.advice.scope.scope import Scope
from scheduler_core.engine import attempts
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.policy.loading import PolicyError, parse_policy
from scheduler_core.simulation.pace import unhurried
from tests.builders import decode, enabling, manifest, node, owned_by, pod, policy
from tests.rig import Rig

GPU = "nvidia.com/gpu"
CRITICAL = 2_000_000_000


def gpus(count):
    return {GPU: str(count)}


def tree(**queues):
    specs = [{"name": name, "namespaces": [name]} | fields for name, fields in queues.items()]
    return policy(enabling(Queues={"queues": specs}))


def nodes(count):
    return [node(f"n{index}", allocatable=gpus(8)) for index in range(count)]


def jobs(team, count, size=1, start=0, labels=None, meta=None, **spec):
    meta = {"namespace": team} | (meta or {})
    return [pod(f"{team}-{i}", labels, requests=gpus(size), meta=meta, **spec) for i in range(start, start + count)]


def gang(team, count, size, start=0, **spec):
    prefix = "pod-group.scheduling.sigs.k8s.io"
    labels = {f"{prefix}/name": f"train{start}", f"{prefix}/min-available": str(count)}
    return jobs(team, count, size, start, labels, **spec)


def made(hour):
    return {"creationTimestamp": f"1970-01-01T{hour:02}:00:00Z"}


def running(rig):
    pods = (each for (kind, _), each in rig.manifests.items() if kind == "Pod")
    return Counter(each["metadata"]["namespace"] for each in pods if each["spec"].get("nodeName"))


def evicted(rig):
    return [name for name, _ in rig.called("evict")]


def let_victims_go(rig):
    while leaving := [name for name in evicted(rig) if ("Pod", name) in rig.manifests]:
        rig.delete(leaving[0])
    rig.wait(11)


class TestTheTree:
    @pytest.mark.parametrize(
        ("queues", "field", "problem"),
        [
            ([{"name": "a"}, {"name": "a"}], "[1].name", "two queues are named a"),
            ([{"name": "research"}, {"name": "b", "parent": "reserch"}], "[1].parent", "mean research"),
            ([{"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}], "[1].parent", "cycle: a → b → a"),
            ([{"name": "a", "parent": "a"}], "[0].parent", "cycle"),
            ([{"name": "a", "guarantee": gpus(9), "limit": gpus(8)}], f"[0].guarantee.{GPU}", "own limit of 8"),
            (
                [
                    {"name": "p", "guarantee": gpus(8)},
                    *({"name": n, "parent": "p", "guarantee": gpus(5)} for n in "ab"),
                ],
                f"[2].guarantee.{GPU}",
                "come to 10, more than its guarantee of 8",
            ),
            (
                [
                    {"name": "top", "limit": gpus(4)},
                    {"name": "middle", "parent": "top"},
                    {"name": "a", "parent": "middle", "guarantee": gpus(5)},
                ],
                f"[2].guarantee.{GPU}",
                "under top come to 5, more than its limit of 4",
            ),
            ([{"name": "a", "limit": {"cpu": "lots"}}], "[0].limit.cpu", "not a quantity"),
            ([{"name": "a", "limit": {"gpu": 4}}], "[0].limit.gpu", "nvidia.com/gpu"),
            ([{"name": "a", "weight": 0}], "[0].weight", "0.001"),
            ([{"name": "a", "namespaces": ["Team A"]}], "[0].namespaces[0]", "pattern"),
        ],
    )
    def test_a_bad_one_is_refused_at_its_field(self, queues, field, problem):
        with pytest.raises(PolicyError) as refused:
            parse_policy(policy(enabling(Queues={"queues": queues})))
        assert refused.value.path == f"profiles[0].pluginConfig[0].args.queues{field}"
        assert problem in refused.value.problem

    def test_two_trees_are_refused(self):
        profiles = [enabling(Queues={"queues": [{"name": name}]}) | {"schedulerName": name} for name in "ab"]
        with pytest.raises(PolicyError, match=r"profiles\[1\].*share Queues"):
            parse_policy(policy(*profiles))

    def test_every_profile_is_held_to_it(self):
        document = policy({"schedulerName": "other"}, tree(a={"limit": gpus(1)})["profiles"][0])
        assert running(Rig(*nodes(1), *jobs("a", 3, schedulerName="other"), policy=document)) == {"a": 1}

    def test_a_pod_belongs_to_the_first_queue_that_matches(self):
        document = tree(
            night={"namespaces": ["team-*"], "podSelector": {"matchLabels": {"shift": "night"}}},
            teams={"namespaces": ["team-*"]},
            never={"namespaces": ["team-a"]},
        )
        pods = *jobs("team-a", 1, labels={"shift": "night"}), *jobs("team-a", 2, start=1), *jobs("other", 3)
        rig = Rig(*nodes(1), *pods, policy=document)
        use = {queue.name: queue.use.get(GPU, 0) for queue in rig.report.queues}
        assert use == {"night": 1, "teams": 2, "never": 0, "default": 3}


class TestOrder:
    def test_shares_follow_the_weights(self):
        rig = Rig(*nodes(3), *jobs("a", 30), *jobs("b", 30), policy=tree(a={}, b={"weight": 2}))
        assert running(rig) == {"a": 8, "b": 16}
        assert "waiting pods are ahead of the pod in queue a. a uses 8 GPUs; the most is held by b (16)." in (
            rig.statuses("a-29")[-1].message
        )

    def test_level_by_level(self):
        document = tree(lab={}, a={"parent": "lab"}, b={"parent": "lab"}, c={})
        rig = Rig(*nodes(3), *(each for team in ("a", "b", "c", "lab") for each in jobs(team, 20)), policy=document)
        assert running(rig) == {"a": 4, "b": 4, "lab": 4, "c": 12}

    def test_a_guarantee_goes_before_a_weight(self):
        rig = Rig(*nodes(1), *jobs("a", 9), *jobs("b", 9), policy=tree(a={"weight": 99}, b={"guarantee": gpus(6)}))
        assert running(rig) == {"a": 2, "b": 6}
        assert not evicted(rig)

    def test_within_a_queue_priority_and_then_age_decide(self):
        pods = *jobs("a", 1, 4, 0, meta=made(2)), *jobs("a", 1, 4, 1, meta=made(1)), *jobs("a", 1, 4, 2, priority=5)
        assert [name for name, _ in Rig(*nodes(1), *pods, policy=tree(a={})).called("bind")] == ["a-2", "a-1"]

    def test_room_that_comes_free_at_once_is_shared_too(self):
        rig = Rig(*nodes(4), *jobs("c", 4, 8), policy=tree(a={}, b={}))
        rig.put(*jobs("a", 4, 8), *jobs("b", 4, 8))
        rig.put(*(rig.edited(f"c-{index}", status={"phase": "Succeeded"}) for index in range(4)))
        assert running(rig) == {"a": 2, "b": 2, "c": 4}

    def test_a_critical_pod_goes_first_and_past_the_limit(self):
        document = tree(a={"limit": gpus(0)}, b={"guarantee": gpus(8)})
        rig = Rig(*nodes(1), *jobs("b", 1, 8), *jobs("a", 1, 8, priority=CRITICAL), policy=document)
        assert running(rig) == {"a": 1}
        assert not evicted(rig)


class TestLimits:
    def test_the_status_gives_the_numbers_and_calls_for_no_node(self):
        owned = jobs("vision", 16, meta=owned_by("StatefulSet", "train"))
        rig = Rig(*nodes(3), *owned, policy=tree(vision={"limit": gpus(16)}))
        rig.put(*jobs("vision", 2, start=20))
        status = rig.statuses("vision-21")[-1]
        assert status.reason == "QueueAtLimit"
        assert "vision is at its limit, 16 of 16 GPUs, and the pod needs 1. Held by " in status.message
        assert "train (16). 1 waiting pod is ahead of the pod in queue vision." in status.message

    def test_a_parent_and_other_schedulers_pods_count(self):
        document = tree(lab={"limit": gpus(5)}, a={"parent": "lab"}, b={"parent": "lab"})
        rig = Rig(*nodes(1), *jobs("b", 3, on="n0", schedulerName="other"), *jobs("a", 4), policy=document)
        assert running(rig) == {"a": 2, "b": 3}
        assert "lab is at its limit, 5 of 5 GPUs, and the pod needs 1. Held by b (3), a (2)" in rig.pods["a-3"].message

    def test_a_pods_end_wakes_only_as_many_as_it_lets_in(self):
        rig = Rig(*nodes(3), *jobs("a", 50, 2), *jobs("b", 2), policy=tree(a={"limit": gpus(4)}))
        rig.put(*jobs("a", 3, 1, start=50))
        rig.decisions.clear()
        rig.delete("b-0")
        rig.delete("a-0")
        rig.wait(30)
        assert [decision.pod.name for decision in rig.decisions] == ["a-2"]

    def test_a_gang_is_held_as_a_whole(self):
        rig = Rig(*nodes(4), *jobs("a", 1, 8), policy=tree(a={"limit": gpus(24)}))
        rig.put(*gang("a", 3, 8, start=1))
        assert running(rig) == {"a": 1}
        assert {rig.statuses(f"a-{index}")[-1].reason for index in (1, 2, 3)} == {"QueueAtLimit"}
        assert "a would pass its limit, 8 of 24 GPUs, and the gang needs 24" in rig.pods["a-1"].message
        rig.delete("a-0")
        rig.wait(11)
        assert running(rig) == {"a": 3}

    def test_a_new_policy_lets_held_pods_in(self):
        rig = Rig(*nodes(1), *jobs("a", 6), *jobs("b", 6), policy=tree(a={"limit": gpus(1)}, b={"limit": gpus(1)}))
        rig.scheduler.set_policy(parse_policy(tree(a={"limit": gpus(3)}, b={"limit": gpus(1)})), 2)
        rig.run()
        assert running(rig) == {"a": 3, "b": 1}
        rig.scheduler.set_policy(parse_policy(policy({})), 3)
        rig.run()
        assert running(rig).total() == 8


class TestReclaim:
    TREE = tree(a={"guarantee": gpus(14)}, b={"guarantee": gpus(10)})

    def test_the_owner_takes_back_what_it_lent_and_no_more(self):
        rig = Rig(*nodes(3), *jobs("a", 24, priority=1000), policy=self.TREE)
        rig.put(*jobs("b", 20))
        let_victims_go(rig)
        assert (running(rig), len(evicted(rig))) == ({"a": 14, "b": 10}, 10)
        note = next(event.note for event in rig.api.events if event.reason == "Preempted")
        assert "b/b-0 takes its place, since queue b is guaranteed 10 GPUs, uses 0, and takes back lent room" in note

    def test_the_lowest_priority_and_then_the_youngest_goes(self):
        def borrower(index, hour, priority):
            status = {"phase": "Running", "startTime": f"1970-01-01T{hour:02}:00:00Z"}
            return jobs("c", 1, 8, index, on=f"n{index}", priority=priority, status=status)[0]

        rig = Rig(*nodes(3), borrower(0, 9, 5), borrower(1, 2, 1), borrower(2, 1, 1), *jobs("b", 1), policy=self.TREE)
        assert evicted(rig) == ["c-1"]

    def test_two_young_pods_go_before_one_that_has_run_long(self):
        def since(hour):
            return {"phase": "Running", "startTime": f"1970-01-01T{hour:02}:00:00Z"}

        pods = *jobs("c", 1, 8, on="n0", status=since(1)), *jobs("c", 2, 4, 1, on="n1", status=since(2))
        assert sorted(evicted(Rig(*nodes(2), *pods, *jobs("b", 1, 8), policy=self.TREE))) == ["c-1", "c-2"]

    def test_of_pods_that_have_not_started_the_last_made_goes(self):
        pods = (jobs("c", 1, 2, n, on="n0", meta=made(hour))[0] for n, hour in enumerate((2, 4, 3, 1)))
        assert evicted(Rig(*nodes(1), *pods, *jobs("b", 1), policy=self.TREE)) == ["c-1"]

    def test_a_single_pod_goes_before_a_younger_gang(self):
        members = [
            each | {"spec": each["spec"] | {"nodeName": f"n{n}"}}
            for n, each in enumerate(gang("c", 2, 8, meta=made(2)))
        ]
        rig = Rig(*nodes(3), *members, *jobs("c", 1, 8, 2, on="n2", meta=made(1)), *jobs("b", 1), policy=self.TREE)
        assert evicted(rig) == ["c-2"]

    def test_a_borrower_that_is_leaving_already_spares_the_others(self):
        leaving = made(1) | {"deletionTimestamp": "1970-01-01T03:00:00Z"}
        pods = *jobs("c", 1, 8, on="n0", meta=leaving), *jobs("c", 1, 8, 1, on="n1", meta=made(2))
        rig = Rig(*nodes(2), *pods, *jobs("b", 1), policy=self.TREE)
        rig.delete("c-0")
        assert (rig.node_of("b-0"), evicted(rig)) == ("n0", [])

    @pytest.mark.parametrize("steps", range(1, 12, 2))
    def test_room_that_comes_free_during_a_search_under_a_limit_is_not_missed(self, steps, monkeypatch):
        document = tree(lab={"limit": gpus(4)}, a={"parent": "lab", "guarantee": gpus(4)}, b={"parent": "lab"})
        pods = *jobs("b", 4, on="n0"), *jobs("c", 1, 4, on="n0"), *jobs("c", 1, 8, 1, on="n1", schedulerName="other")
        rig = Rig(*nodes(2), *pods, policy=document)
        monkeypatch.setattr(attempts, "SLICE", 1)
        rig.apply(*jobs("a", 1, 4, nodeSelector={"kubernetes.io/hostname": "n1"}))
        for _ in range(steps):
            rig.scheduler.step()
        rig.delete("c-1")
        rig.wait(5)
        assert len(evicted(rig)) == 4

    def test_a_budget_is_honoured(self):
        spec, status = {"selector": {"matchLabels": {"app": "x"}}}, {"disruptionsAllowed": 0}
        budget = manifest("PodDisruptionBudget", "x", meta={"namespace": "c"}, spec=spec, status=status)
        pods = *jobs("c", 1, 8, 0, {"app": "x"}, on="n0"), *jobs("c", 1, 8, 1, on="n1", priority=9)
        assert evicted(Rig(*nodes(2), budget, *pods, *jobs("b", 1), policy=self.TREE)) == ["c-1"]

    def test_the_freed_room_is_kept_against_a_borrower_of_higher_priority(self):
        rig = Rig(*nodes(1), *jobs("c", 8, priority=1000), policy=self.TREE)
        rig.put(*jobs("b", 1, 4), *jobs("c", 4, start=8, priority=1000))
        let_victims_go(rig)
        assert (running(rig), len(evicted(rig))) == ({"b": 1, "c": 4}, 4)

    def test_no_queue_is_taken_below_its_guarantee(self):
        rig = Rig(*nodes(2), *jobs("a", 2, 8), policy=self.TREE)
        rig.put(*jobs("b", 1), *jobs("c", 1, priority=1000))
        assert not evicted(rig)
        assert "No eviction of borrowing pods would make room" in rig.pods["b-0"].message

    def test_another_schedulers_pod_and_a_pod_that_never_preempts(self):
        rig = Rig(*nodes(2), *jobs("c", 1, 8, on="n0", schedulerName="other"), *jobs("c", 1, 8, 1), policy=self.TREE)
        rig.put(*jobs("b", 1, 8, preemptionPolicy="Never"), *jobs("a", 2, 7))
        assert rig.called("evict") == [("c-1", "a-0")]

    def test_a_queue_that_falls_below_its_guarantee_reclaims_at_once(self):
        rig = Rig(*nodes(2), *jobs("b", 1, 4, on="n0"), *jobs("c", 1, 4, on="n0"), policy=self.TREE)
        rig.put(*jobs("c", 1, 8, 1, priority=-1, on="n1"), *jobs("b", 1, 8, 1, priority=-1))
        assert not evicted(rig)
        rig.delete("b-0")
        assert evicted(rig) == ["c-1"]

    @pytest.mark.parametrize("node_count", [2, 6])
    @pytest.mark.parametrize("unit", [jobs("a", 1, 8), gang("a", 2, 4)], ids=["pod", "gang"])
    def test_what_a_sibling_borrowed_of_a_shared_limit_is_taken_back(self, unit, node_count):
        document = tree(lab={"limit": gpus(16)}, a={"parent": "lab", "guarantee": gpus(8)}, b={"parent": "lab"})
        rig = Rig(*nodes(node_count), *jobs("b", 20, priority=1000), policy=document)
        rig.put(*unit)
        rig.wait(400)
        let_victims_go(rig)
        assert (running(rig), len(evicted(rig))) == ({"a": len(unit), "b": 8}, 8)

    def test_a_gang_reclaims_only_if_all_of_it_is_guaranteed(self):
        rig = Rig(*nodes(3), *jobs("c", 24), policy=self.TREE)
        rig.put(*gang("b", 3, 4))
        assert not evicted(rig)
        rig.put(*gang("a", 3, 4))
        let_victims_go(rig)
        assert (running(rig), len(evicted(rig))) == ({"a": 3, "c": 12}, 12)


class TestAGangThatWaitsLong:
    LIMITED = tree(a={"limit": gpus(8)}, b={})

    def overdue(self, *running_pods):
        rig = Rig(*nodes(2), *running_pods, policy=self.LIMITED)
        rig.put(*gang("a", 2, 4, start=10))
        rig.wait(301)
        return rig

    def test_it_keeps_its_part_of_a_limit_and_no_node(self):
        rig = self.overdue(*jobs("a", 4, 2, on="n0"))
        status = rig.statuses("a-10")[-1]
        assert (status.reason, status.nominated_node) == ("QueueAtLimit", "")
        assert "Its part of the limit is kept for the gang" in status.message
        rig.put(*jobs("a", 4, 2, start=20), *jobs("b", 1, 8))
        assert rig.node_of("b-0")
        for index in range(4):
            rig.delete(f"a-{index}")
        assert [name for name, _ in rig.called("bind")] == ["b-0", "a-10", "a-11"]

    def test_the_limit_is_free_again_once_the_gang_is_deleted(self):
        rig = self.overdue(*jobs("a", 1, 2))
        rig.put(*jobs("a", 3, 2, start=20))
        assert running(rig) == {"a": 1}
        rig.delete("a-10")
        rig.delete("a-11")
        assert running(rig) == {"a": 4}

    def test_it_keeps_nothing_of_a_limit_that_a_service_holds(self):
        rig = self.overdue(*jobs("a", 1, 2, meta=owned_by("ReplicaSet", "web")))
        rig.put(*jobs("a", 3, 2, start=20))
        assert running(rig) == {"a": 4}

    def test_two_gangs_under_one_limit_go_in_turn(self):
        rig = self.overdue(*jobs("a", 1, 2))
        rig.put(*gang("a", 2, 4, start=20))
        rig.wait(301)
        for name in ("a-0", "a-10", "a-11"):
            rig.delete(name)
        assert [name for name, _ in rig.called("bind")] == ["a-0", "a-10", "a-11", "a-20", "a-21"]

    @pytest.mark.parametrize("shared", [{}, {"limit": gpus(16)}], ids=["nodes", "limit"])
    def test_room_is_not_kept_against_its_owner(self, shared):
        document = tree(lab=shared, a={"parent": "lab"}, b={"parent": "lab", "guarantee": gpus(8)})
        rig = Rig(*nodes(2), *jobs("a", 1, 8), policy=document)
        rig.put(*gang("a", 2, 8, start=10))
        rig.wait(301)
        rig.put(*jobs("b", 2, 8), *jobs("a", 1, 1, start=20))
        assert (running(rig), evicted(rig)) == ({"a": 1, "b": 1}, [])
        rig.delete("a-0")
        assert running(rig) == {"b": 1}


def test_a_preemptor_goes_on_once_the_pod_for_which_room_was_taken_back_is_deleted():
    rig = Rig(*nodes(1), *jobs("b", 2, 4, on="n0"), policy=tree(a={"guarantee": gpus(4)}, b={}))
    rig.put(*jobs("a", 1, 4))
    [victim] = evicted(rig)
    rig.edit(victim, metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    rig.put(*jobs("b", 1, 8, start=20, priority=10))
    rig.wait(2)
    assert evicted(rig) == [victim]
    rig.delete("a-0")
    rig.wait(5)
    rig.delete(victim)
    rig.wait(20)
    assert sorted(evicted(rig)) == ["b-0", "b-1"]


def test_a_copy_for_advice_tells_room_that_is_only_kept_from_room_that_was_taken_back():
    document = tree(own={"guarantee": gpus(16)}, other={"guarantee": gpus(8)})
    rig = Rig(*nodes(2), *jobs("other", 1, 8, on="n0"), *gang("own", 2, 8), policy=document)
    rig.wait(320)
    [urgent], replica = jobs("other", 1, 8, start=5, priority=100), Replica(rig.scheduler.policy)
    replica.follow(rig.scheduler.snapshot(), rig.now, unhurried, rig.cluster.only_keeping_room)
    foretold = judge(subject := decode(urgent), replica.policy.profile_for(subject), replica.cluster).chosen
    rig.put(urgent)
    assert foretold == rig.node_of("other-5") == "n1"


def test_a_preemptor_evicts_nobody_for_a_nominee_that_an_earlier_search_saw():
    nominee = jobs("a", 1, 2, schedulerName="other", status={"nominatedNodeName": "n0"})
    on_n1 = *jobs("b", 1, 3, start=10, on="n1"), *jobs("b", 1, 5, start=11, on="n1", priority=99)
    rig = Rig(*nodes(2), *jobs("b", 6, on="n0"), *on_n1, *nominee, policy=tree(a={"guarantee": gpus(2)}, b={}))
    rig.put(*jobs("b", 1, 3, start=20, priority=10))
    assert evicted(rig) == ["b-10"]
    rig.delete("a-0")
    rig.put(*jobs("b", 1, 3, start=21, priority=10))
    assert len(evicted(rig)) == 2


class TestBesideRoomKeptForAGangOfTheSameQueue:
    """The gang needs more than the guarantee, so it can take nothing back itself."""

    @pytest.fixture
    def rig(self):
        borrowed = [each for n in range(4) for each in jobs("other", 2, 4, 2 * n, on=f"n{n}", priority=100)]
        return Rig(*nodes(4), *borrowed, *gang("own", 2, 8), policy=tree(own={"guarantee": gpus(8)}, other={}))

    def test_a_pod_of_higher_priority_takes_the_guarantee_back(self, rig):
        rig.wait(320)
        assert len(rig.cluster.nominated) == 2
        rig.put(*jobs("own", 1, 8, start=2, priority=10))
        let_victims_go(rig)
        assert (len(evicted(rig)), running(rig)["own"]) == (2, 1)

    @pytest.mark.parametrize("priority", [0, 10])
    def test_room_that_was_taken_back_stays_kept_against_the_borrower(self, rig, priority):
        rig.wait(290)
        rig.put(*jobs("own", 1, 8, start=2, priority=priority))
        rig.put(*jobs("other", 2, 4, start=8, priority=100))
        rig.wait(20)
        for victim in evicted(rig):
            rig.delete(victim)
            rig.wait(15)
        assert (len(evicted(rig)), [name for name, _ in rig.called("bind")]) == (2, ["own-2"])


class TestWhyNothingIsTakenBack:
    QUEUES = {"own": {"guarantee": gpus(16)}, "other": {"guarantee": gpus(8)}}

    def test_a_borrowing_gang_that_its_own_guarantee_protects_is_named(self):
        rig = Rig(*nodes(3), *gang("other", 3, 8), policy=tree(**self.QUEUES))
        rig.put(*jobs("own", 1))
        assert not evicted(rig)
        assert "gang other/train0 borrows, but goes only whole" in rig.pods["own-0"].message
        assert "other/" not in Scope.of(["own"]).text(rig.pods["own-0"].message)

    def test_a_gang_beyond_the_guarantee_says_by_how_much(self):
        rig = Rig(*nodes(3), *jobs("other", 3, 8), policy=tree(**self.QUEUES))
        rig.put(*gang("own", 3, 8))
        assert "With the gang, own would use 24 GPUs, more than its guarantee of 16" in rig.pods["own-0"].message

    def test_the_room_that_an_earlier_gang_keeps_counts_towards_the_guarantee(self):
        borrowed = [each for n in range(4) for each in jobs("other", 2, 4, 2 * n, on=f"n{n}", priority=100)]
        queues = tree(own={"guarantee": gpus(20)}, other={"guarantee": gpus(32)})
        rig = Rig(*nodes(4), *borrowed, *gang("own", 2, 8), policy=queues)
        rig.wait(320)
        rig.put(*jobs("own", 1, 8, start=2))
        assert "own would use 24 GPUs, more than its guarantee of 20" in rig.pods["own-2"].message

    def test_a_limit_never_reads_as_passed_and_its_numbers_settle_after_a_reclaim(self):
        below = {name: fields | {"parent": "all"} for name, fields in self.QUEUES.items()}
        rig = Rig(*nodes(4), *jobs("other", 3, 8), policy=tree(all={"limit": gpus(24)}, **below))
        rig.put(*jobs("own", 3, 8))
        promised = "24 of 24 GPUs, and the pod needs 8; pods that are ahead of it have been promised 16"
        assert promised in rig.pods["own-2"].message
        let_victims_go(rig)
        rig.wait(60)
        assert "24 of 24 GPUs, and the pod needs 8. Held by own (16), other (8)" in rig.pods["own-2"].message


def test_queues_that_can_have_no_effect_are_warned_of():
    not_enabled = policy({"pluginConfig": [{"name": "Queues", "args": {"queues": [{"name": "a"}]}}]})
    assert "no profile lists it" in parse_policy(not_enabled).warnings[0]
    (warning,) = parse_policy(tree(a={"namespaces": ["team-*"]}, b={"namespaces": ["team-b"]}, c={})).warnings
    assert warning.startswith("No pod can join the queue b: a comes first")
    narrower = {"namespaces": ["b"], "podSelector": {"matchLabels": {"tier": "gold"}}}
    assert not parse_policy(tree(a=narrower, b={})).warnings
