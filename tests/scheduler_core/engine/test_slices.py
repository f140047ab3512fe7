"""No pod keeps the loop for more than a slice. Work is counted in calls of functions, so no clock is involved."""

import random
import sys

import pytest

from scheduler_core.cluster.slices import SLICE
from scheduler_core.engine.scheduling.preemption.dry_run import DryRun
from scheduler_core.objects.affinity import PREFERRED, REQUIRED
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.policy.loading import parse_policy
from tests.builders import decode, manifest, node, pod, pod_term, policy, requirement, spread
from tests.rig import Rig

# A unit of work is a look at one pod, which takes a few calls. A step can do a slice and a cycle.
MOST_CALLS = 20 * SLICE
NODES, PODS_ON_EACH = 150, 20
QUORUM = {"app": "quorum"}


def full_cluster(nodes=NODES, **options):
    """Each node has 200m of cpu left."""
    residents = (
        pod(f"r{n}", {"tier": "all", "id": str(n)}, requests={"cpu": "190m"}, on=f"n{n % nodes}")
        for n in range(nodes * PODS_ON_EACH)
    )
    return Rig(*(node(f"n{n}", {ZONE: "abc"[n % 3]}) for n in range(nodes)), *residents, **options)


def hard_pod(dice, name):
    def term(number):
        selector = dice.choice([{"matchLabels": {"app": str(number)}}, {"matchExpressions": [all_but(number)]}])
        return {"topologyKey": key, "labelSelector": selector if wide else {"matchLabels": {"app": str(number)}}}

    def all_but(number):
        return requirement("id", "NotIn", str(number))

    key, wide = dice.choice([ZONE, HOSTNAME]), dice.random() < 0.4
    terms = [term(number) for number in range(dice.choice([1, 8, 16] if wide else [1, 30, 1000]))]
    rules = dice.choice([{REQUIRED: terms}, {PREFERRED: [{"weight": 1, "podAffinityTerm": each} for each in terms]}])
    return pod(
        name,
        QUORUM,
        requests={"cpu": dice.choice(["10m", "3", "4"])},
        priority=dice.randint(1, 3),
        affinity={dice.choice(["podAffinity", "podAntiAffinity"]): rules},
        topologySpreadConstraints=dice.choice([[], [spread({"tier": "all"}, ZONE)]]),
    )


def calls_in_each_step(rig):
    calls = [0]

    def count(frame, event, argument):
        calls[-1] += event == "call"

    busy = True
    while busy:
        calls.append(0)
        sys.setprofile(count)
        try:
            busy = rig.scheduler.step()
        finally:
            sys.setprofile(None)
    return calls


@pytest.mark.parametrize("seed", range(4))
def test_no_step_does_more_than_a_slice_whatever_is_pending(seed):
    dice, rig = random.Random(seed), full_cluster()
    budget = manifest("PodDisruptionBudget", "guard", spec={"selector": {"matchLabels": {"tier": "all"}}})
    backlog = (pod(f"big{n}", requests={"cpu": "5"}) for n in range(300))
    rig.apply(*[budget] * (seed % 2), *(hard_pod(dice, f"p{n}") for n in range(8)), *backlog)
    calls = calls_in_each_step(rig)
    rig.scheduler.set_policy(parse_policy(policy()), 2)
    calls += calls_in_each_step(rig)

    assert max(calls) <= MOST_CALLS < sum(calls) / 10
    assert not [
        decision.message for decision in rig.scheduler.report().decisions if decision.cause == "Scheduler error"
    ]


def test_a_new_pod_is_bound_before_the_long_work_that_is_ahead_of_it_ends():
    rig = full_cluster()
    rig.apply(*(pod(f"p{n}", requests={"cpu": f"{3000 + n}m"}, priority=9) for n in range(30)), pod("plain"))
    rig.run()
    calls = [(call.verb, call.name) for call in rig.api.calls]
    nominations = [name for verb, name in calls if verb == "status"]
    assert len(nominations) == 30
    assert calls.index(("bind", "plain")) < calls.index(("status", nominations[10]))


def begin_search(rig, **spec):
    rig.apply(pod("p", requests={"cpu": "3"}, priority=9, **spec))
    assert rig.scheduler.step() and not rig.api.calls


def test_nobody_is_evicted_for_a_pod_that_finds_room_during_its_search():
    begin_search(rig := full_cluster())
    rig.put(node("empty"))
    assert [(call.verb, call.value) for call in rig.api.calls] == [("bind", "empty")]


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda rig: rig.delete("p"),
        lambda rig: rig.edit("p", spec={"nodeSelector": {"no": "such"}}),
        lambda rig: rig.scheduler.pause(binding=False, preemption=True),
        lambda rig: rig.scheduler.stand_by(),
        lambda rig: rig.scheduler.set_policy(parse_policy(policy({"schedulerName": "other"})), 2),
        lambda rig: rig.put(*(node(f"n{n}", unschedulable=True) for n in range(NODES))),
    ],
    ids=["deleted", "edited", "paused", "no longer leading", "another policy", "nodes cordoned"],
)
def test_nobody_is_evicted_on_the_word_of_a_search_that_was_overtaken(interrupt):
    begin_search(rig := full_cluster())
    interrupt(rig)
    rig.run()
    assert rig.called("evict") == []


def test_a_victim_that_is_no_longer_needed_is_spared():
    rig = full_cluster(
        policy=policy({"pluginConfig": [{"name": "DefaultPreemption", "args": {"minCandidateNodesAbsolute": NODES}}]})
    )
    begin_search(rig)
    for n in range(NODES * 4):  # Four pods leave each node.
        rig.scheduler.remove(decode(rig.manifests["Pod", f"r{n}"]))
    rig.run()
    assert len(rig.called("evict")) == 11  # 3,000m less 960m that are free, at 190m each.


def test_a_hopeless_search_is_made_once_until_something_that_it_depends_on_changes(monkeypatch):
    runs, run = [], DryRun.run
    monkeypatch.setattr(DryRun, "run", lambda self, rows: runs.extend(rows) or run(self, rows))
    rig, apart = full_cluster(nodes=9), {"podAntiAffinity": {REQUIRED: [pod_term(QUORUM, ZONE)]}}
    rig.put(*(pod(f"q{n}", QUORUM, priority=9, affinity=apart) for n in range(50)))
    assert (len(rig.called("bind")), len(runs)) == (3, 9)

    rig.put(pod("plain"))
    rig.delete("plain")
    rig.wait(400)
    assert (len(rig.tries("q49")), len(runs)) == (2, 9)

    rig.delete("q0")
    rig.wait(10)
    assert (len(rig.called("bind")), len(runs)) == (5, 18)


def test_a_pod_past_a_limit_is_refused_with_the_limit():
    rig = Rig(node("a"), pod("p", tolerations=[{"key": f"k{n}", "operator": "Exists"} for n in range(1001)]))
    (failure,) = rig.tries("p")[0].evidence.misses[0].failed
    assert failure.detail == "spec.tolerations has 1,001 tolerations, and Berth's limit is 1,000"
