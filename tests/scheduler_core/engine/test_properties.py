"""What must hold after any run of events."""

from collections import Counter

import pytest

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.ports import Result
from scheduler_core.engine.queue.queued_pod import Place
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.plugins.volumes.attachments import Attachments
from tests.judging import Judged
from tests.random_cluster import APPS, CLAIMS, EVERY_RULE, NODE_NAMES, RandomCluster
from tests.rig import Rig


def churn(seed, steps=60, before_bind=None):
    """Yields the rig after each random event."""
    world = RandomCluster(seed)
    dice, rig = world.dice, Rig(policy=EVERY_RULE, slow=["bind", "evict"])
    if before_bind:
        reserve = rig.cluster.reserve
        rig.cluster.reserve = lambda pod, node: before_bind(rig, pod, node) or reserve(pod, node)
    rig.put(*world.manifests())

    def any_name(kind):
        return dice.choice([name for each, name in rig.manifests if each == kind] or [None])

    def delete(kind):
        if name := any_name(kind):
            rig.delete(name, kind)

    def edit_pod(**parts):
        if name := any_name("Pod"):
            rig.edit(name, **parts)

    def answer():
        if rig.api.open:
            call = rig.api.open[0]
            result = dice.choice([Result.DONE] * 4 + [Result.FAILED])
            rig.answer(call.verb, result, "denied")
            if call.verb == "evict" and result is Result.DONE and ("Pod", call.name) in rig.manifests:
                rig.delete(call.name)
            rig.run()

    events = {
        answer: 8,
        lambda: rig.put(world.pod()): 5,
        lambda: delete("Pod"): 4,
        lambda: rig.put(world.node(dice.choice(NODE_NAMES))): 3,
        lambda: rig.wait(dice.choice([1, 11])): 3,
        lambda: delete(dice.choice(["Node", "Node", "Service", "PersistentVolume", "CSINode"])): 2,
        lambda: rig.put(world.pod(on=dice.choice(NODE_NAMES))): 1,
        lambda: rig.put(world.service(dice.choice(APPS)), world.namespace("other")): 1,
        lambda: rig.put(*world.claim(dice.choice(CLAIMS))): 1,
        lambda: edit_pod(metadata={"labels": {"app": dice.choice(APPS)}}): 1,
        lambda: edit_pod(metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}): 1,
        lambda: edit_pod(status={"phase": "Succeeded"}): 1,
    }
    for event in dice.choices(list(events), list(events.values()), k=steps):
        event()
        yield rig


def verdict_on(cluster, rig, pod):
    return judge(pod, rig.scheduler.policy.profile_for(pod), cluster)


def assert_hard_rules_hold(rig, pod, name):
    """The plainest reading of each rule, pod by pod, with none of the engine's columns or caches."""
    cluster, node = rig.cluster, rig.cluster.nodes.get(name)
    hosts = {uid: other.spec.node_name or cluster.reserved.get(uid) for uid, other in cluster.pods.items()}
    placed = [
        (other, cluster.nodes.get(hosts[uid]))
        for uid, other in cluster.pods.items()
        if hosts[uid] and cluster.nodes.get(hosts[uid]) and not other.finished
    ]
    neighbours = [other for other, host in placed if host is node]
    used = sum((Counter(other.requests) for other in neighbours), Counter())
    assert all(used[resource] + amount <= node.allocatable[resource] for resource, amount in pod.requests.items())
    assert all(pod.tolerates(taint) for taint in node.spec.taints if taint.hard)
    assert pod.spec.node_selector.items() <= node.labels.items()
    if required := pod.spec.affinity.node_affinity.required:
        fields = node.labels | {"metadata.name": name}
        terms = [term.match_expressions + term.match_fields for term in required.node_selector_terms]
        assert any(all(each.accepts(fields.get(each.key)) for each in term) for term in terms)
    assert not any(a.overlaps(b) for a in pod.shape.host_ports for other in neighbours for b in other.shape.host_ports)
    for other, host in placed:
        for owner, target in ((pod, other), (other, pod)):
            for term in anti.required if (anti := owner.spec.affinity.pod_anti_affinity) else ():
                together = node.labels.get(term.topology_key, 0) == host.labels.get(term.topology_key, 1)
                applies = term.namespace_selector is None and owner.namespace == target.namespace
                assert not (together and applies and compile_selector(term.label_selector).matches(target.labels))
    assert name in Judged(verdict_on(Cluster.of(cluster.snapshot()), rig, pod)).fits


def test_no_run_of_events_overcommits_a_node_or_breaks_a_hard_rule():
    checked, broken = [], []

    def check(rig, pod, node):
        try:
            assert_hard_rules_hold(rig, pod, node)
            checked.append(pod)
        except AssertionError as error:
            broken.append(error)  # The scheduler would take it for a rule's error, and go on.

    for seed in range(40):
        *_, rig = churn(seed, before_bind=check)
        assert not broken, f"seed {seed}"
        assert not [decision.message for decision in rig.decisions if decision.cause == "Scheduler error"]
    assert len(checked) > 200


@pytest.mark.parametrize("seed", range(25))
def test_the_incremental_cache_judges_as_one_built_afresh(seed):
    for step, rig in enumerate(churn(seed)):
        if step % 3:
            continue
        fresh = Cluster.of(rig.scheduler.snapshot())
        for pod in fresh.pending_pods():
            kept, rebuilt = (Judged(verdict_on(cluster, rig, pod)) for cluster in (rig.cluster, fresh))
            assert kept.all_scores == rebuilt.all_scores
            assert {name: set(kept.reasons(name)) for name in kept.failures} == {
                name: set(rebuilt.reasons(name)) for name in rebuilt.failures
            }
        for name, row in fresh.nodes.row_of.items():
            assert rig.cluster.usage.requested_on(rig.cluster.nodes.row_of[name]) == fresh.usage.requested_on(row)
            assert rig.nodes[name].health.state == fresh.states.health[row].state


@pytest.mark.parametrize("seed", range(60))
def test_a_pod_that_would_now_fit_is_always_woken(seed):
    for rig in churn(seed):
        for entry in rig.scheduler._context.queue.waiting.values():
            if entry.place is Place.PARKED:
                assert not verdict_on(rig.cluster, rig, entry.pod).fits, entry.message


@pytest.mark.parametrize("seed", range(10))
def test_nothing_is_left_behind_once_everything_is_deleted(seed):
    *_, rig = churn(seed)
    rig.slow.clear()
    for kind, name in list(rig.manifests):
        rig.delete(name, kind)
    rig.wait(30)
    placed = rig.cluster.placed
    attachments = rig.cluster.index(Attachments).current()
    assert not (rig.cluster.snapshot() or rig.cluster.nodes.row_of or rig.cluster.reserved or rig.cluster.nominated)
    assert not (placed.by_uid or rig.nodes or any(rig.report.queue_lengths.values()))
    for counts in (*placed._indexes.values(), attachments.in_use):
        assert not list(counts)
