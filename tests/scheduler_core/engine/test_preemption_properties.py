"""The search over all nodes at once, held against the plain method: one node at a time, with pods really moved."""

import pytest

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import finish
from scheduler_core.engine.scheduling.cycle import judge, run_filters
from scheduler_core.engine.scheduling.failed_filters import first_failures
from scheduler_core.engine.scheduling.preemption.dry_run import importance
from scheduler_core.engine.scheduling.preemption.handle import PreemptionHandle
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.search import CRITERIA
from scheduler_core.framework.preemption import Candidate
from scheduler_core.policy.loading import load_policy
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
    def rank(candidate):
        return [measure(candidate) for _, measure in CRITERIA]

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
                assert search.best in expected and rank(search.best) == min(map(rank, expected)), (seed, pod.name)
                preemptions += 1
    assert preemptions > 30
