"""What a newcomer sees in the demo's first 30 seconds, and that it can go on for ever."""

from collections import Counter, defaultdict
from itertools import groupby

import pytest

from scheduler_core.advice.adviser import Adviser
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import Outcome
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import ZONE, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.loading import parse_policy
from scheduler_core.sources.sandbox.demo import demo_policy, demo_source
from tests.virtual import VirtualRun


def start():
    return VirtualRun(demo_source, parse_policy(demo_policy()))


@pytest.fixture(scope="module")
def demo():
    run = start()
    run.go_on(30)
    return run


def outcomes(demo, prefix):
    decisions = [one for report in demo.reports for one in report.decisions if one.pod.name.startswith(prefix)]
    return [outcome for outcome, _ in groupby(decision.outcome for decision in decisions)]


def test_nodes_pass_through_all_six_states(demo):
    seen = defaultdict(list)
    for node in (node for report in demo.reports for node in report.nodes):
        seen[node.name].append(node.health.state)
    histories = {tuple(state for state, _ in groupby(states)) for states in seen.values()}
    assert histories == {
        (NodeState.READY,),
        (NodeState.CORDONED,),
        (NodeState.READY, NodeState.NOT_READY),
        (NodeState.READY, NodeState.OUT_OF_SYNC, NodeState.READY),
        (NodeState.READY, NodeState.GONE),
        (NodeState.UNINITIALIZED, NodeState.READY),
    }
    [forgotten] = [name for report in demo.reports for name in report.forgotten_nodes]
    assert seen[forgotten][-1] == NodeState.GONE


def test_a_job_waits_for_the_gpu_node_to_recover(demo):
    assert outcomes(demo, "finetune") == [Outcome.UNSCHEDULABLE, Outcome.BOUND]


def test_a_service_rolls_and_stays_spread(demo):
    pods = [pod for pod in demo.world.all(Pod) if pod.labels["app"] == "storefront" and not pod.deleting]
    zones = Counter(demo.world.get(Node, pod.spec.node_name).labels[ZONE] for pod in pods)
    assert {container.image.rpartition(":")[2] for pod in pods for container in pod.spec.containers} == {"2.1"}
    assert len(zones) == 3
    assert min(zones.values()) >= 3


def test_every_node_gets_its_daemon_by_match_fields(demo):
    daemons = [pod for pod in demo.world.all(Pod) if pod.is_node_agent]
    named = [pod.spec.affinity.node_affinity.required.node_selector_terms[0].match_fields[0].values for pod in daemons]
    assert named == [(pod.spec.node_name,) for pod in daemons]
    assert sorted(named) == sorted((node.name,) for node in demo.world.all(Node))
    assert len(daemons) == 42


def test_stuck_pods_have_varied_causes_and_their_status_is_held_back(demo):
    entries = [entry for report in demo.reports for entry in report.ledger]
    assert any(entry.held_back and entry.held_text not in ("", entry.written_text) for entry in entries)
    assert any(entry.unchanged for entry in entries)
    assert len({decision.cause for decision in demo.reports[0].decisions} - {""}) >= 4


def test_a_pod_is_preempted(demo):
    assert outcomes(demo, "settlement") == [Outcome.PREEMPTING, Outcome.BOUND]


def test_a_gang_takes_back_what_its_team_had_lent(demo):
    teams = Counter(pod.namespace for pod in demo.world.all(Pod) if pod.spec.node_name)
    assert (teams["vision"], teams["speech"]) == (8, 2)
    assert sum(report.victims_by_queue["vision"] for report in demo.reports) == 6


def test_a_pod_waits_for_devices_that_a_move_would_free(demo):
    cluster, policy = Cluster.of(demo.scheduler.snapshot()), demo.scheduler.policy
    [waiting] = [pod for pod in cluster.pending_pods() if pod.namespace == "media"]
    assert Adviser(cluster, policy).advise(waiting).fixes[0].summary.startswith("Move media/transcode-")


def test_it_does_not_grow():
    def sizes():
        return Counter({kind: len(run.world.all(kind)) for kind in KINDS}, rows=len(run.scheduler.cluster.nodes.row_of))

    run = start()
    run.go_on(2 * 60)
    early = sizes()
    run.go_on(4 * 60)
    assert sizes() <= early
    assert Outcome.ERROR not in outcomes(run, "")
