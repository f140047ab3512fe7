"""The search over all nodes at once, held against the plain method: one node at a time, with pods really moved."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import finish
from scheduler_core.engine.scheduling.cycle import judge, run_filters
from scheduler_core.engine.scheduling.failed_filters import first_failures
from scheduler_core.engine.scheduling.preemption.dry_run import DryRun
from scheduler_core.engine.scheduling.preemption.handle import PreemptionHandle
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.framework.preemption import Candidate, importance
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import ZONE
from scheduler_core.policy.loading import load_policy
from tests import builders
from tests.builders import decode
from tests.random_cluster import RandomCluster

POLICY = load_policy("stock")
PROFILE = POLICY.profiles["berth"]


def crowded(seed, nominate=False):
    source = RandomCluster(seed)
    cluster = Cluster.of(map(decode, source.manifests(placed=30, pending=10)))
    for pod in cluster.pending_pods()[:4] if nominate else ():
        if not pod.spec.affinity.pod_anti_affinity:  # kube-scheduler counts a nominee's terms only at times.
            cluster.nominate(pod, source.dice.choice(cluster.all_of(type(cluster.nodes[0]))).name)
    return cluster


def first_reasons(failed, row):
    return {failure.rejection.reason for failure, nodes in first_failures(failed) if nodes[row]}


def reasons_one_node_at_a_time(pod, row, cluster):
    nominees = [
        each for each in cluster.nominator.by_row[row].values() if each.priority >= pod.priority and each != pod
    ]
    with cluster.transaction():
        for nominee in nominees:
            cluster.reserve(nominee, cluster.nodes.names[row])
        reasons = first_reasons(run_filters(pod, PROFILE, cluster, NodeInfos(cluster))[0], row)
    return reasons or first_reasons(run_filters(pod, PROFILE, cluster, NodeInfos(cluster))[0], row)


def victims_one_at_a_time(pod, row, cluster):
    lesser = sorted(
        (each for each in cluster.placed.by_row[row].values() if each.priority < pod.priority), key=importance
    )
    victims = []
    with cluster.transaction():
        for each in lesser:
            cluster.remove(each)
        if reasons_one_node_at_a_time(pod, row, cluster):
            return []
        for each in lesser:
            with cluster.transaction() as reprieve:
                cluster.apply(each)
                if reasons_one_node_at_a_time(pod, row, cluster):
                    victims.append(each)
                else:
                    reprieve.keep()
    return victims


def test_nominated_pods_count_on_their_own_node_and_no_other():
    decided_by_nominees = 0
    for seed in range(40):
        cluster = crowded(seed, nominate=True)
        for pod in cluster.pending_pods():
            failed = run_filters(pod, PROFILE, cluster)[0]
            without = run_filters(pod, PROFILE, cluster, NodeInfos(cluster))[0]
            for row in cluster.nodes.present.nonzero()[0].tolist():
                assert first_reasons(failed, row) == reasons_one_node_at_a_time(pod, row, cluster), (seed, pod.name)
                decided_by_nominees += first_reasons(failed, row) != first_reasons(without, row)
    assert decided_by_nominees > 30


@pytest.mark.parametrize("nominate", [False, True])
def test_the_same_victims_are_chosen(nominate):
    preemptions = 0
    for seed in range(60):
        cluster = crowded(seed, nominate)
        for pod in cluster.pending_pods():
            if (verdict := judge(pod, PROFILE, cluster)).fits:
                continue
            rows = (cluster.nodes.present & ~verdict.unresolvable).nonzero()[0].tolist()
            search = finish(PreemptionHandle(verdict, POLICY, EvictionHistory(cluster)).run_post_filters()).search
            expected = [Candidate(row, pods, {}) for row in rows if (pods := victims_one_at_a_time(pod, row, cluster))]
            assert search.candidates == len(expected), (seed, pod.name)
            if expected:
                assert search.best in expected and search.best.cost == min(each.cost for each in expected), (
                    seed,
                    pod.name,
                )
                preemptions += 1
    assert preemptions > 30


def test_a_search_that_builds_on_earlier_ones_ends_as_a_first_search_does(monkeypatch):
    nodes_tried, run = Counter(), DryRun.run

    def counted_run(dry_run, rows):
        nodes_tried[dry_run._budgets is history.budgets] += len(rows)
        return run(dry_run, rows)

    def search(pod, history):
        result = finish(PreemptionHandle(judge(pod, PROFILE, cluster), POLICY, history).run_post_filters()).search
        return result.best and (result.best.cost, result.best.row, result.best.victims), result.candidates, result.why

    monkeypatch.setattr(DryRun, "run", counted_run)
    outcomes = Counter()
    for seed in range(12):
        dice = random.Random(seed)
        cluster = Cluster.of(decode(small_node(dice, index)) for index in range(12))
        history = EvictionHistory(cluster)
        for number in range(70):
            cluster.apply(decode(running_pod(dice, number)))
        for number in range(70, 130):
            change_something(dice, number, cluster)
            cluster.apply(pod := decode(preemptor(dice, number)))
            if not judge(pod, PROFILE, cluster).fits:
                history.failed_searches.clear()
                found = search(pod, history)
                assert found == search(pod, EvictionHistory(cluster)), (seed, number)
                outcomes[bool(found[0])] += 1
    assert outcomes[True] > 200 and outcomes[False] > 5
    assert nodes_tried[True] < 0.7 * nodes_tried[False]


def small_node(dice, index):
    return builders.node(f"n{index}", {ZONE: "abc"[index % 3]}, allocatable={"cpu": dice.choice("345")})


def running_pod(dice, number, **fields):
    started = {"startTime": f"2026-01-01T00:{dice.randrange(60):02}:00Z"}
    labels = {"app": dice.choices(["a", "b", "urgent"], [10, 10, 1])[0]}
    fields = {"on": f"n{dice.randrange(12)}", "priority": dice.choice([0, 0, 1, 2, 20]), "status": started} | fields
    return builders.pod(f"p{number}", labels, requests={"cpu": dice.choice(["500m", "1"])}, **fields)


def preemptor(dice, number):
    rules = [
        {},
        {"topologySpreadConstraints": [builders.spread({"app": "urgent"}, ZONE)]},
        {"affinity": {"podAntiAffinity": {REQUIRED: [builders.pod_term({"app": "urgent"}, ZONE)]}}},
    ]
    return builders.pod(f"p{number}", {"app": "urgent"}, requests={"cpu": "3"}, priority=10, **dice.choice(rules))


def change_something(dice, number, cluster):
    placed = dice.choice(list(cluster.placed.by_uid.values())).pod
    match dice.randrange(6):
        case 0:
            cluster.remove(placed)
        case 1:
            cluster.apply(decode(running_pod(dice, 1000 + number)))
        case 2:  # The pod starts anew, which changes no count.
            started = {"startTime": f"2026-01-02T00:{dice.randrange(60):02}:00Z"}
            cluster.apply(replace(placed, status=decode(builders.pod("any", status=started)).status))
        case 3:
            cluster.apply(decode(small_node(dice, dice.randrange(12))))
        case 4:
            selector = {"matchLabels": {"app": dice.choice("aaab")}}
            allowed = {"disruptionsAllowed": dice.randrange(3)}
            guard = builders.manifest("PodDisruptionBudget", "guard", spec={"selector": selector}, status=allowed)
            cluster.apply(decode(guard))
        case 5:
            nominee = decode(running_pod(dice, 2000 + number % 3, on=None, priority=10))
            cluster.nominate(nominee, f"n{dice.randrange(12)}")
