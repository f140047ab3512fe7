"""On random clusters, every fix does what it says once it is patched into the dump and the dump is read again."""

from itertools import combinations

import msgspec
import pytest

from scheduler_core.advice.adviser import Adviser
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.policy.loading import load_policy
from tests.advising import dump_of
from tests.patching import patched
from tests.random_cluster import RandomCluster

POLICIES = [load_policy(name) for name in ("default", "stock", "regional")]


def fitting(manifests, uid, policy):
    cluster = Cluster.of(dump_of(manifests).objects)
    verdict = judge(cluster.pods[uid], policy.profile_for(cluster.pods[uid]), cluster)
    return sorted(cluster.nodes.names[row] for row in verdict.rows)


def by_name(objects):
    return sorted(objects, key=lambda obj: (type(obj).__name__, obj.key))


def verdicts(cluster, policy):
    judged = (judge(pod, policy.profile_for(pod), cluster) for pod in by_name(cluster.pending_pods()))
    return [(one.message, [(one.failures(r), one.scores(r)) for r in cluster.nodes.row_of.values()]) for one in judged]


@pytest.mark.parametrize("seed", range(40))
def test_every_fix_works_needs_all_its_changes_and_leaves_the_cluster_as_it_was(seed):
    manifests, policy = RandomCluster(seed).manifests(), POLICIES[seed % len(POLICIES)]
    cluster = Cluster.of(dump_of(manifests).objects)
    before, objects = verdicts(cluster, policy), by_name(cluster.snapshot())
    adviser, owned = Adviser(cluster, policy), [pod for pod in cluster.pending_pods() if pod.controller]

    for pod in cluster.pending_pods():
        advice = adviser.advise(pod)
        assert bool(advice.fixes or advice.notes) != judge(pod, policy.profile_for(pod), cluster).fits
        for fix in msgspec.to_builtins(advice.fixes):
            assert fitting(patched(manifests, fix["changes"]), pod.uid, policy) == sorted(fix["nodes"]) != [], fix
            if any(other is not pod and other.controller == pod.controller for other in owned):
                continue  # Some of the changes may be for another pod of its workload.
            for fewer in filter(None, combinations(fix["changes"], len(fix["changes"]) - 1)):
                assert not fitting(patched(manifests, fewer), pod.uid, policy), fix

    assert (verdicts(cluster, policy), by_name(cluster.snapshot())) == (before, objects)


def test_nine_in_ten_refused_pods_get_a_fix():
    advice = []
    for seed in range(100, 140):
        cluster = Cluster.of(dump_of(RandomCluster(seed).manifests()).objects)
        advice += map(Adviser(cluster, POLICIES[0]).advise, cluster.pending_pods())

    refused = [one for one in advice if one.fixes or one.notes]
    assert sum(bool(one.fixes) for one in refused) >= 0.9 * len(refused) > 100
