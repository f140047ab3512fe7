from collections import Counter
from math import ceil

import pytest

from scheduler_core.engine import attempts, scheduler
from scheduler_core.engine.ports import Result
from scheduler_core.engine.scheduling.gangs import trial
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.plugins.gangs.plugin import GangScheduling
from scheduler_core.policy.loading import parse_policy, read_policy
from tests.builders import GPU, enabling, manifest, owned_by, pod_term, policy
from tests.gang_builders import (
    MINIMUM,
    NAME,
    PREFERRED_TOPOLOGY,
    RACK,
    REQUIRED_TOPOLOGY,
    VOLCANO_GROUP,
    VOLCANO_ROLE,
    coscheduling_group,
    gang,
    gpu_nodes,
    gpu_pod,
    member,
    native_group,
    running,
    volcano_group,
)
from tests.rig import Rig

IN_ONE_RACK, IN_FEW_RACKS = {REQUIRED_TOPOLOGY: RACK}, {PREFERRED_TOPOLOGY: RACK}
PATIENT = policy(enabling(GangScheduling={"reserveAfterSec": 30}))


def bound(rig):
    """How many pods are on nodes, by their name without its last part."""
    return Counter(name.rpartition("-")[0] for kind, name in rig.manifests if kind == "Pod" and rig.node_of(name))


def racks(rig, prefix):
    nodes = (rig.node_of(name) for kind, name in rig.manifests if kind == "Pod" and name.startswith(prefix))
    return Counter(rig.manifests["Node", node]["metadata"]["labels"][RACK] for node in nodes if node)


def evicted(rig):
    return sorted(name for name, _ in rig.called("evict"))


def let_victims_go(rig):
    for name in evicted(rig):
        if ("Pod", name) in rig.manifests:
            rig.delete(name)


def in_native_group(name, size, **fields):
    return [gpu_pod(f"{name}-{i}", schedulingGroup={"podGroupName": name}, **fields) for i in range(size)]


WAYS_TO_JOIN = {
    "native": lambda: [native_group("job", 3), *in_native_group("job", 3)],
    "coscheduling": lambda: [
        coscheduling_group("job", 3),
        *(gpu_pod(f"job-{i}", labels={"scheduling.x-k8s.io/pod-group": "job"}) for i in range(3)),
    ],
    "volcano": lambda: [
        volcano_group("job", 3),
        *(gpu_pod(f"job-{i}", annotations={VOLCANO_GROUP: "job"}) for i in range(3)),
    ],
    "labels": lambda: gang("job", 3),
    "x-k8s labels": lambda: [
        gpu_pod(
            f"job-{i}", labels={key.replace("sigs.", "x-"): value for key, value in ((NAME, "job"), (MINIMUM, "3"))}
        )
        for i in range(3)
    ],
}


@pytest.mark.parametrize("way", WAYS_TO_JOIN)
def test_no_member_is_bound_until_the_minimum_fits(way):
    rig = Rig(*gpu_nodes(2), *WAYS_TO_JOIN[way]())
    assert (bound(rig), rig.cluster.reserved, rig.cluster.nominated) == ({}, {}, {})
    rig.put(*gpu_nodes(1, first=2))
    rig.wait(2)
    assert bound(rig) == {"job": 3}


def test_every_member_says_why_with_numbers():
    rig = Rig(*gpu_nodes(4), gpu_pod("small-0", 2, on="node-0"), *gang("train", 4))
    for index in range(4):
        (status,) = rig.statuses(f"train-{index}")
        assert status.reason == "Unschedulable"
        assert status.message.startswith(
            f"0/4 nodes are available: 4 Insufficient {GPU}. gang train: 3 of 4 members fit. "
            "The fourth needs 8 GPUs and the most free on a node is 6."
        )
        evidence = rig.tries(f"train-{index}")[-1].evidence.gang
        assert evidence.summary == "3 of 4 members fit; the fourth needs 8 GPUs and the most free on a node is 6"


def test_a_missing_pod_group_is_named_and_waited_for():
    rig = Rig(*gpu_nodes(2), *in_native_group("job", 2))
    assert 'podgroup "job" not found' in rig.statuses("job-0")[-1].message
    rig.put(native_group("job", 2))
    rig.wait(2)
    assert bound(rig) == {"job": 2}


@pytest.mark.parametrize("minimum", ["many", "-1", "", "٣"])
def test_a_minimum_that_is_no_number_holds_the_pod_and_names_the_label(minimum):
    rig = Rig(*gpu_nodes(1), gpu_pod("job-0", labels={NAME: "job", MINIMUM: minimum}))
    assert not bound(rig)
    assert MINIMUM in rig.statuses("job-0")[-1].message


def test_a_basic_group_is_no_gang_and_a_group_of_groups_is_refused():
    rig = Rig(*gpu_nodes(3), native_group("job"), *in_native_group("job", 2))
    rig.put(native_group("part", 1, parentCompositePodGroupName="all"), *in_native_group("part", 1))
    assert bound(rig) == {"job": 2}
    assert "Berth cannot judge" in rig.statuses("part-0")[-1].message


def test_the_stock_preset_has_no_gangs_and_refuses_a_scheduling_group():
    rig = Rig(*gpu_nodes(3), *gang("job", 2, minimum=9), *WAYS_TO_JOIN["native"]()[:1], policy=read_policy("stock"))
    rig.put(gpu_pod("native-0", schedulingGroup={"podGroupName": "job"}))
    assert bound(rig) == {"job": 2}
    assert "cannot judge (spec.schedulingGroup)" in rig.statuses("native-0")[-1].message


def test_running_members_count_and_those_past_the_minimum_go_as_room_allows():
    waiting = [member("job", index, 3) for index in (2, 3, 4)]
    rig = Rig(*gpu_nodes(4), *running("job", [0, 1], minimum=3), *waiting)
    assert bound(rig) == {"job": 4}
    assert "gang job" not in rig.statuses("job-4")[-1].message


def test_members_that_succeeded_count_only_for_their_own_job():
    done = {"on": "node-0", "status": {"phase": "Succeeded"}}
    first, second = owned_by("Job", "job", "first"), owned_by("Job", "job", "second")
    rig = Rig(*gpu_nodes(1), member("job", 0, 2, meta=first, **done), member("job", 1, 2, meta=second))
    assert rig.node_of("job-1") is None
    rig.delete("job-1")
    rig.put(member("job", 2, 2, meta=first))
    assert rig.node_of("job-2") == "node-0"


def test_each_role_needs_its_own_minimum():
    def task(role, index, gpus):
        return gpu_pod(f"{role}-{index}", gpus, annotations={VOLCANO_GROUP: "job", VOLCANO_ROLE: role})

    group = volcano_group("job", 3, minTaskMember={"master": 1, "worker": 2})
    rig = Rig(*gpu_nodes(3), group, *(task("worker", index, 8) for index in range(3)))
    assert "gang job: 2 of 3 members exist. It lacks 1 of role master." in rig.statuses("worker-0")[-1].message
    rig.put(task("master", 0, 1))
    rig.wait(2)
    assert bound(rig) == {"master": 1, "worker": 2}


def test_members_of_different_shapes_are_packed_where_the_scores_would_strand_room():
    sizes = (3, 3, 2, 2, 2)
    rig = Rig(*gpu_nodes(2, gpus=6), *(member("job", index, 5, gpus) for index, gpus in enumerate(sizes)))
    assert bound(rig) == {"job": 5}


def test_a_member_may_have_affinity_for_a_smaller_one():
    beside = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [pod_term({"index": "1"})]}}
    rig = Rig(*gpu_nodes(3), member("job", 0, 2, 4, affinity=beside), member("job", 1, 2, 1))
    assert rig.node_of("job-0") == rig.node_of("job-1") is not None


def test_members_that_arrive_one_by_one_cost_a_cycle_each_and_keep_little_evidence(monkeypatch):
    judged, judge = [], trial.judge
    monkeypatch.setattr(trial, "judge", lambda pod, *rest: judged.append(pod) or judge(pod, *rest))
    rig = Rig(*gpu_nodes(10))
    for each in gang("job", 300, gpus=1, minimum=100):
        rig.put(each)
    rig.wait(20)
    assert len(judged) <= 2 * 82
    assert len(rig.called("status")) <= 301
    assert len({decision.pod.name for decision in rig.decisions if decision.evidence.refusals}) <= 2 * trial.FEW_MEMBERS
    assert all("80 of 100 members fit" in rig.statuses(f"job-{index}")[-1].message for index in range(300))


def test_two_large_gangs_that_do_not_fit_do_not_wake_each_other():
    rig = Rig(*gpu_nodes(10), *gang("a", 90, gpus=1), *gang("b", 90, gpus=1))
    rig.wait(15)
    settled = len(rig.decisions)
    rig.wait(100)
    assert (len(rig.decisions), rig.cluster.reserved) == (settled, {})


def test_a_gang_larger_than_the_binds_in_flight_keeps_its_room_until_all_are_sent(monkeypatch):
    rig = Rig(*gpu_nodes(5), slow=["bind"])
    monkeypatch.setattr(type(rig.api), "can_bind", property(lambda api: sum(c.verb == "bind" for c in api.open) < 3))
    rig.put(*gang("job", 40, gpus=1), gpu_pod("later-0", 1))
    assert (len(rig.called("bind")), len(rig.cluster.reserved)) == (3, 40)
    rig.slow.clear()
    rig.wait(20)
    assert bound(rig) == {"job": 40}


def test_a_new_pod_is_tried_while_a_large_gangs_binds_trickle_out(monkeypatch):
    rig = Rig(*gpu_nodes(41), slow=["bind"])
    has_a_free_bind = property(lambda api: sum(call.verb == "bind" for call in api.open) < 2)
    monkeypatch.setattr(type(rig.api), "can_bind", has_a_free_bind)
    rig.put(*gang("job", 40))
    rig.put(gpu_pod("single-0"))
    for _ in range(4):
        rig.wait(0.2)
        rig.answer("bind")
        rig.run()
    assert bound(rig) == {"job": 3, "single": 1}


def test_the_gang_goes_on_waiting_when_its_first_member_is_deleted():
    rig = Rig(*gpu_nodes(2), gpu_pod("other-0", on="node-0"), *gang("job", 3, minimum=2))
    rig.delete("job-0")
    rig.delete("other-0")
    rig.wait(3)
    assert bound(rig) == {"job": 2}


def test_a_lowered_minimum_frees_every_member():
    rig = Rig(*gpu_nodes(2), *WAYS_TO_JOIN["coscheduling"]())
    rig.put(coscheduling_group("job", 1))
    rig.wait(2)
    assert bound(rig) == {"job": 2}


def test_a_half_bound_gang_goes_before_older_and_more_important_pods():
    older = gpu_pod("older-0", priority=10, preemptionPolicy="Never")
    rig = Rig(*gpu_nodes(3), older, *running("cut", [0], minimum=3), member("cut", 1, 3), member("cut", 2, 3))
    assert bound(rig) == {"cut": 3}


def test_a_denied_bind_keeps_its_room_and_shows_the_gang_as_broken():
    rig = Rig(*gpu_nodes(2), *gang("job", 2), gpu_pod("later-0"), slow=["bind"])
    rig.answer("bind")
    rig.answer("bind", Result.FAILED, "denied by a webhook")
    rig.run()
    assert rig.pods["job-1"].message.endswith("To free that room: kubectl --namespace default delete pod job-0")
    rig.slow.clear()
    rig.wait(2)
    assert bound(rig) == {"job": 2}


def test_a_gang_whose_every_bind_is_denied_holds_nothing():
    rig = Rig(*gpu_nodes(2), *gang("job", 2), slow=["bind"])
    for _ in range(2):
        rig.answer("bind", Result.FAILED, "denied")
    assert (rig.cluster.reserved, rig.cluster.nominated) == ({}, {})


def test_a_gang_that_cannot_be_finished_is_broken():
    rig = Rig(*gpu_nodes(2), *running("job", [0, 1], minimum=3), member("job", 2, 3))
    assert rig.pods["job-2"].cause == "Its gang is broken"
    assert rig.tries("job-2")[-1].evidence.gang.free_command == "kubectl --namespace default delete pod job-0 job-1"


def test_the_tightest_rack_that_holds_the_gang_is_taken():
    rig = Rig(*gpu_nodes(7, per_rack=4), *gang("wide", 5, annotations=IN_ONE_RACK))
    assert "4 of 5 members fit" in rig.statuses("wide-0")[-1].message
    rig.put(*gang("small", 3, annotations=IN_ONE_RACK))
    assert (bound(rig), racks(rig, "small")) == ({"small": 3}, {"rack-1": 3})


def test_a_replacement_stays_in_its_gangs_rack():
    placed = running("job", [0, 1], annotations=IN_ONE_RACK)
    rig = Rig(*gpu_nodes(4, per_rack=2), *placed, member("job", 2, 2, annotations=IN_ONE_RACK))
    assert "outside the gang's topology domain" in rig.statuses("job-2")[-1].message


def test_only_the_members_that_carry_the_annotation_share_a_rack():
    rig = Rig(*gpu_nodes(3, per_rack=2), *gang("job", 2, minimum=3, annotations=IN_ONE_RACK), member("job", 2, 3))
    assert rig.node_of("job-2") == "node-2"
    assert bound(rig) == {"job": 3}


def test_a_pod_groups_constraint_holds_for_the_whole_gang():
    group = native_group("job", 2, schedulingConstraints={"topology": [{"key": RACK}]})
    rig = Rig(*gpu_nodes(8, per_rack=3), group, *in_native_group("job", 2))
    assert racks(rig, "job") == {"rack-2": 2}


@pytest.mark.parametrize(("size", "expected"), [(2, 1), (4, 1), (6, 2), (9, 3)])
def test_a_preferred_topology_uses_as_few_racks_as_it_can(size, expected):
    rig = Rig(*gpu_nodes(14, per_rack=4), *gang("job", size, annotations=IN_FEW_RACKS))
    assert (racks(rig, "job").total(), len(racks(rig, "job"))) == (size, expected)


def test_a_gang_evicts_only_if_its_whole_minimum_then_fits():
    singles = [gpu_pod(f"low-{i}", on=f"node-{i}") for i in range(3)]
    rig = Rig(*gpu_nodes(4), *singles, *gang("hopeless", 5, priority=10))
    assert evicted(rig) == []
    rig.put(*gang("three", 3, priority=10))
    assert len(evicted(rig)) == 2
    rig.put(gpu_pod("later-0"))
    rig.wait(20)
    let_victims_go(rig)
    assert (bound(rig), len(evicted(rig))) == ({"three": 3, "low": 1}, 2)


def test_one_victim_makes_room_for_many_members():
    rig = Rig(*gpu_nodes(8), *(gpu_pod(f"low-{i}", on=f"node-{i}") for i in range(8)), *gang("job", 8, 1, priority=1))
    assert len(evicted(rig)) == 1


def test_a_large_gang_preempts_and_is_placed():
    low = [gpu_pod(f"low-{i}", 4, on=f"node-{i // 2}") for i in range(60)]
    rig = Rig(*gpu_nodes(30), *low, *gang("job", 80, 2, priority=1))
    assert len(evicted(rig)) == 40
    let_victims_go(rig)
    assert bound(rig) == {"job": 80, "low": 20}


@pytest.mark.parametrize(("size", "gpus"), [(6, 8), (12, 2), (90, 8), (90, 2)])
def test_a_gang_with_a_hard_spread_evicts_in_every_rack(size, gpus):
    per_rack = size // 3 + 4
    victims = (gpu_pod(f"low-{n}", on=f"node-{n}", priority=n // per_rack) for n in range(3 * per_rack))
    rig = Rig(*gpu_nodes(3 * per_rack, per_rack), *victims)
    spread = {"maxSkew": 1, "topologyKey": RACK, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {NAME: "job"}}
    rig.put(*gang("job", size, gpus, priority=10, topologySpreadConstraints=[spread]))
    let_victims_go(rig)
    rig.wait(11)
    assert list(racks(rig, "job").values()) == [size // 3] * 3
    assert len(evicted(rig)) == 3 * ceil(size // 3 * gpus / 8)


def test_a_large_gang_evicts_nobody_if_its_members_must_avoid_each_others_racks():
    rig = Rig(*gpu_nodes(80, per_rack=40), *(gpu_pod(f"low-{n}", on=f"node-{n}") for n in range(80)))
    apart = {"podAntiAffinity": {REQUIRED: [pod_term({"index": "70"}, RACK)]}}
    rig.put(*gang("job", 70, minimum=71, priority=10, affinity=apart), member("job", 70, 71, 4, priority=10))
    assert not evicted(rig)


@pytest.mark.parametrize(("racks", "size", "guarded"), [(8, 2, False), (8, 2, True), (6, 30, True)])
def test_a_gang_evicts_in_the_cheapest_rack_though_that_comes_last(racks, size, guarded):
    spec = {"selector": {"matchLabels": {"app": "dear"}}}
    budgets = [manifest("PodDisruptionBudget", "guard", spec=spec, status={"disruptionsAllowed": 0})] * guarded
    last = (racks - 1) * size
    dear = [gpu_pod(f"dear-{n}", labels={"app": "dear"}, on=f"node-{n}", priority=50) for n in range(last)]
    cheap = [gpu_pod(f"cheap-{n}", on=f"node-{last + n}") for n in range(size)]
    members = gang("train", size, priority=100, annotations=IN_ONE_RACK)
    rig = Rig(*gpu_nodes(racks * size, per_rack=size), *budgets, *dear, *cheap, *members)
    assert {name for name, _ in rig.called("evict")} == {f"cheap-{n}" for n in range(size)}


def test_room_is_kept_in_the_rack_that_is_nearest_to_empty():
    others = [gpu_pod(f"other-{n}", on=f"node-{n}") for n in range(15)]
    rig = Rig(*gpu_nodes(16, per_rack=2), *others, *gang("train", 2, annotations=IN_ONE_RACK), policy=PATIENT)
    rig.wait(40)
    rig.put(gpu_pod("later"))
    assert (set(rig.cluster.nominated.values()), rig.called("bind")) == ({"node-14", "node-15"}, [])


def test_a_gang_that_no_rack_holds_names_the_label_and_the_nearest_racks_numbers():
    others = [gpu_pod(f"other-{n}", 2, on=f"node-{n}") for n in (0, 4)]
    rig = Rig(*gpu_nodes(8, per_rack=4), *others, *gang("train", 4, annotations=IN_ONE_RACK))
    needs = (
        f"needs 8 GPUs and the most free on a node in rack-0 is 6, and the gang must stay within one value of {RACK}"
    )
    assert f"3 of 4 members fit. The fourth {needs}." in rig.pods["train-0"].message


def test_only_the_pods_that_kept_room_holds_up_name_the_gang():
    rig = Rig(*gpu_nodes(2), gpu_pod("running", on="node-0"), *gang("train", 2), policy=PATIENT)
    rig.wait(40)
    rig.put(gpu_pod("late"), gpu_pod("too-large", 9), *gang("later", 1))
    naming = {name for name, each in rig.pods.items() if "kept on 1 node for gang default/train" in each.message}
    assert (naming, rig.pods["late"].cause) == ({"late", "later-0"}, "The free room is kept for a gang")


def test_a_gang_preempts_within_one_rack():
    pods = [gpu_pod(f"p-{i}", on=f"node-{i}", priority=priority) for i, priority in enumerate((0, 99, 1, 1))]
    rig = Rig(*gpu_nodes(4, per_rack=2), *pods, *gang("job", 2, priority=10, annotations=IN_ONE_RACK))
    assert evicted(rig) == ["p-2", "p-3"]


def test_a_victim_takes_its_gang_along_and_the_smaller_gang_goes():
    rig = Rig(*gpu_nodes(5), *running("trio", [0, 1, 2]), *running("pair", [3, 4]), gpu_pod("one-0", priority=1))
    assert evicted(rig) == ["pair-0", "pair-1"]


def test_a_single_pod_goes_before_a_gang_on_the_same_node():
    pods = [gpu_pod("a-0", 4, on="node-0"), gpu_pod("high-0", 4, on="node-1", priority=9), *running("pair", [0, 1], 4)]
    assert evicted(Rig(*gpu_nodes(2), *pods, gpu_pod("one-0", 4, priority=1))) == ["a-0"]


def test_a_member_past_the_minimum_goes_alone_but_only_once():
    rig = Rig(*gpu_nodes(3), *running("job", [0, 1, 2], minimum=2), gpu_pod("one-0", priority=1))
    assert len(evicted(rig)) == 1
    rig.put(gpu_pod("two-0", priority=1))
    assert len(evicted(rig)) == 3


def test_a_waiting_member_does_not_join_a_gang_that_is_being_evicted():
    rig = Rig(*gpu_nodes(2), *running("job", [0, 1]), member("job", 2, 2), gpu_pod("one-0", priority=1))
    for name in ("job-1", "job-0"):
        rig.delete(name)
    rig.wait(15)
    assert bound(rig) == {"one": 1}


def test_a_gang_with_a_more_important_member_is_left_whole():
    members = [member("job", 0, 2, on="node-0"), member("job", 1, 2, on="node-1", priority=9)]
    assert evicted(Rig(*gpu_nodes(2), *members, gpu_pod("one-0", priority=1))) == []


def test_an_evicted_gang_that_leaves_enough_room_spares_other_victims():
    rig = Rig(*gpu_nodes(4), gpu_pod("a-0", on="node-0"), *running("trio", [1, 2, 3]), *gang("job", 3, priority=1))
    assert evicted(rig) == ["trio-0", "trio-1", "trio-2"]


@pytest.mark.parametrize(
    ("mode", "victims"), [(None, 1), ("Pod", 1), ({"single": {}}, 1), ("PodGroup", 3), ({"all": {}}, 3)]
)
def test_a_disruption_mode_decides_instead_of_the_minimum(mode, victims):
    members = [gpu_pod(f"job-{i}", on=f"node-{i}", schedulingGroup={"podGroupName": "job"}) for i in range(3)]
    group = native_group("job", 1 if victims == 3 else 3, disruptionMode=mode)
    assert len(evicted(Rig(*gpu_nodes(3), group, *members, gpu_pod("one-0", priority=1)))) == victims


def replace_one_by_one(rig, rows):
    for row in rows:
        rig.put(gpu_pod(f"later-{row}"))
        rig.delete(f"small-{row}")
        rig.wait(1)


@pytest.mark.parametrize(("waited", "size", "placed"), [(5, 4, 0), (31, 4, 4), (31, 2, 2)])
def test_room_is_kept_for_a_gang_only_once_it_is_overdue(waited, size, placed):
    small = [gpu_pod(f"small-{i}", on=f"node-{i}") for i in range(4)]
    rig = Rig(*gpu_nodes(4), *small, *gang("large", size), policy=PATIENT)
    rig.wait(waited)
    replace_one_by_one(rig, [3, 2, 1, 0][:size])
    assert bound(rig)["large"] == placed
    assert not any(status.nominated_node for _, status in rig.called("status"))


@pytest.mark.parametrize("steps", range(12))
def test_kept_room_outlasts_a_pod_that_ends_in_the_middle_of_an_attempt(steps, monkeypatch):
    small = [gpu_pod(f"small-{i}", on=f"node-{i}") for i in range(3)]
    rig = Rig(*gpu_nodes(3), *small, *gang("large", 3), gpu_pod("later-0"), policy=PATIENT)
    rig.wait(60)
    monkeypatch.setattr(attempts, "SLICE", 1)
    for row in range(3):
        rig.apply(rig.edited(f"small-{row}", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}))
        for _ in range(steps):
            rig.scheduler.step()
        rig.delete(f"small-{row}")
    rig.wait(1)
    assert bound(rig) == {"large": 3}


def test_room_is_not_kept_against_a_pod_that_has_waited_longer():
    rig = Rig(
        *gpu_nodes(2), *(gpu_pod(f"small-{i}", on=f"node-{i}") for i in range(2)), gpu_pod("older-0"), policy=PATIENT
    )
    rig.wait(5)
    rig.put(*gang("large", 2))
    rig.wait(40)
    rig.put(gpu_pod("later-0"))
    rig.delete("small-0")
    rig.delete("small-1")
    assert bound(rig) == {"older": 1}
    rig.delete("older-0")
    assert bound(rig) == {"large": 2}


@pytest.mark.parametrize("steps", range(1, 8))
def test_kept_room_is_not_open_to_a_later_pod_during_an_older_gangs_attempt(steps, monkeypatch):
    small = (gpu_pod(f"small-{i}", on=f"node-{i}") for i in range(3))
    *first, last = gang("older", 7, gpus=1)
    rig = Rig(*gpu_nodes(3), *small, *first, policy=PATIENT)
    rig.wait(5)
    rig.put(*gang("large", 3))
    rig.wait(60)
    rig.delete("small-0")
    rig.wait(60)
    monkeypatch.setattr(attempts, "SLICE", 1)
    monkeypatch.setattr(trial, "FEW_MEMBERS", 1)
    monkeypatch.setattr(scheduler, "MOST_CREDIT", 1)  # So that other pods get a cycle after each slice.
    rig.wait(1)
    rig.apply(last)
    for _ in range(steps):
        rig.scheduler.step()
    rig.put(gpu_pod("later-0", 1))
    assert bound(rig) == {"small": 2, "older": 7}


@pytest.mark.parametrize("observe", [False, True])
@pytest.mark.parametrize("steps", range(1, 60, 9))
def test_room_that_comes_free_during_a_gangs_attempt_is_not_missed(steps, observe, monkeypatch):
    rig = Rig(*gpu_nodes(20), gpu_pod("other-0", on="node-0"), observe=observe)
    monkeypatch.setattr(attempts, "SLICE", 1)
    rig.apply(*gang("job", 20))
    for _ in range(steps):
        rig.scheduler.step()
    rig.delete("other-0")
    rig.wait(12)
    assert rig.pods["job-0"].state == "would-fit" if observe else bound(rig) == {"job": 20}


def test_a_member_that_someone_else_places_or_deletes_counts_at_once():
    rig = Rig(*gpu_nodes(4), member("job", 0, 4), member("job", 1, 4, on="node-0"), member("job", 2, 4, on="node-1"))
    rig.delete("job-2")
    rig.wait(2)
    assert "2 of 4 members exist" in rig.pods["job-0"].message
    rig.put(member("job", 2, 4, on="node-1"), member("job", 3, 4, on="node-2"))
    rig.wait(2)
    assert bound(rig) == {"job": 4}


@pytest.mark.parametrize("hook", ["gang_key", "gang_of", "members_of_gangs", "with_outcome", "admitted"])
def test_a_grouping_that_raises_neither_ends_the_loop_nor_binds_half_a_gang(hook, monkeypatch):
    members = [gpu_pod(f"job-{i}", schedulingGroup={"podGroupName": "job"}) for i in range(3)]
    rig = Rig(*gpu_nodes(2), native_group("job", 3), *members)
    with monkeypatch.context() as broken:
        broken.setattr(GangScheduling, hook, lambda *arguments: 1 / 0)
        rig.delete("job-2")
        rig.put(members[2])
        rig.scheduler.set_policy(parse_policy(read_policy("default")), 2)
        rig.wait(20)
        assert not bound(rig)
    rig.put(*gpu_nodes(1, first=2))
    rig.wait(11)
    assert bound(rig) == {"job": 3}


def test_a_gang_that_services_would_still_block_keeps_nothing():
    service = gpu_pod("web-0", on="node-0", meta=owned_by("ReplicaSet", "web"))
    rig = Rig(*gpu_nodes(2), service, *gang("large", 2), policy=PATIENT)
    rig.wait(40)
    rig.put(gpu_pod("later-0"))
    assert bound(rig) == {"web": 1, "later": 1}


def test_room_is_kept_for_one_gang_at_a_time_and_not_against_higher_priority():
    small = [gpu_pod(f"small-{i}", on=f"node-{i}", priority=5) for i in range(4)]
    rig = Rig(*gpu_nodes(4), *small, *gang("first", 2), *gang("second", 2), policy=PATIENT)
    rig.wait(40)
    assert set(rig.cluster.nominated) == {"default/first-0", "default/first-1"}
    rig.delete("small-0")
    rig.put(gpu_pod("urgent-0", priority=1))
    assert bound(rig)["urgent"] == 1
    for index in range(2):
        rig.delete(f"first-{index}")
    rig.wait(1)
    assert set(rig.cluster.nominated) == {"default/second-0", "default/second-1"}


@pytest.mark.parametrize(
    ("version", "kind"), [("v1alpha2", "PodGroupScheduled"), ("v1beta1", "PodGroupInitiallyScheduled")]
)
def test_a_native_pod_group_gets_the_condition_of_its_release(version, kind):
    rig = Rig(*gpu_nodes(1), native_group("job", 2, version), *in_native_group("job", 2))
    rig.put(*gpu_nodes(1, first=1))
    rig.wait(3)
    written = [(each.type, each.status, each.reason) for _, status in rig.called("group") for each in status.conditions]
    assert written == [(kind, "False", "Unschedulable"), (kind, "True", "Scheduled")]


@pytest.mark.parametrize(("name", "phases"), [("berth", []), ("volcano", ["Inqueue"])])
def test_only_a_profile_named_volcano_enqueues_its_pod_groups(name, phases):
    rig = Rig(volcano_group("old", 2), coscheduling_group("other", 2), policy=policy({"schedulerName": name}))
    rig.put(volcano_group("new", 2) | {"status": {"phase": "Pending"}})
    rig.put(volcano_group("done", 2) | {"status": {"phase": "Running"}})
    assert [status.phase for _, status in rig.called("group")] == 2 * phases


@pytest.mark.parametrize(("scheduler", "state"), [("volcano", "unschedulable"), ("default-scheduler", "would-fit")])
def test_an_observer_explains_another_schedulers_gang_unless_that_has_none(scheduler, state):
    rig = Rig(*gpu_nodes(2), *gang("job", 3, schedulerName=scheduler), observe=True)
    rig.wait(15)
    assert (rig.pods["job-0"].state, rig.cluster.reserved, rig.api.calls) == (state, {}, [])
    assert ("2 of 3 members fit" in rig.pods["job-0"].message) == (scheduler == "volcano")
    rig.put(*gpu_nodes(1, first=2))
    rig.wait(15)
    assert (rig.pods["job-2"].state, rig.cluster.reserved) == ("would-fit", {})


def test_a_policy_without_the_plugin_releases_a_waiting_gang():
    rig = Rig(*gpu_nodes(2), *gang("job", 3))
    rig.scheduler.set_policy(parse_policy(read_policy("stock")), 2)
    rig.run()
    assert bound(rig) == {"job": 2}
