import pytest

from scheduler_core.engine.reporting import journal, reporter
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.engine.scheduler import MANY_BINDS
from tests.builders import node, pod, service
from tests.rig import Rig


def sized(count):
    return [node(f"n{cores:03}", allocatable={"cpu": str(cores)}) for cores in range(1, count + 1)]


def test_a_placement_keeps_the_best_hundred_nodes_with_the_chosen_one_first():
    rig = Rig(*sized(150), pod("p", requests={"cpu": "20"}))
    (decision,) = rig.decisions
    ranked = decision.evidence.ranking.nodes(decision.roster)
    assert (len(ranked), ranked[0].node, decision.evidence.feasible) == (100, rig.node_of("p"), 131)
    assert [each.total for each in ranked] == sorted((each.total for each in ranked), reverse=True)
    assert min(each.node for each in ranked) > "n045"
    assert ("TaintToleration", 3, 0, 300) in ranked[0].scores


def test_a_refusal_keeps_every_nodes_reasons_and_the_nearest_misses_after_the_nodes_are_gone():
    rig = Rig(*sized(30), node("off", allocatable={"cpu": "39"}, unschedulable=True), pod("p", requests={"cpu": "40"}))
    rig.delete("off", "Node")
    evidence, roster = rig.decisions[0].evidence, rig.decisions[0].roster
    cordoned, small = evidence.refusals
    assert ([roster[row] for row in cordoned.nodes(roster).nonzero()[0]], small.count) == (["off"], 31)
    assert [miss.node for miss in evidence.misses] == [*(f"n{cores:03}" for cores in range(30, 11, -1)), "off"]
    assert evidence.misses[0].failed[0].detail == "needs 40, 30 of 30 free"


PULLING = [{"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]


@pytest.mark.parametrize(
    ("status", "state", "cause"),
    [
        ({"phase": "Pending", "containerStatuses": PULLING}, PodState.NOT_STARTED, "ImagePullBackOff"),
        ({"phase": "Failed", "reason": "OutOfcpu"}, PodState.NOT_STARTED, "OutOfcpu"),
        ({"phase": "Running"}, PodState.RUNNING, ""),
        ({"phase": "Succeeded"}, PodState.FINISHED, ""),
    ],
)
def test_a_placed_pod_is_reported_with_the_kubelets_reason(status, state, cause):
    report = Rig(node("a"), pod("p", on="a", status=status)).pods["p"]
    assert (report.state, report.cause) == (state, cause)


def test_pods_are_reported_again_when_their_services_change():
    rig = Rig(node("a"), pod("placed", {"app": "x"}, on="a"), pod("waiting", {"app": "x"}, requests={"cpu": "9"}))
    rig.put(service("s", {"app": "x"}))
    assert [each.services for each in rig.pods.values()] == [("s",), ("s",)]
    rig.put(service("s", {"app": "y"}))
    assert [each.services for each in rig.pods.values()] == [(), ()]


def test_a_large_report_comes_in_parts(monkeypatch):
    monkeypatch.setattr(reporter, "MOST_PER_REPORT", 3)
    rig = Rig(*sized(5))
    assert (rig.report.fresh_start, rig.report.caught_up, len(rig.nodes)) == (True, False, 3)
    rig.run()
    assert (rig.report.fresh_start, rig.report.caught_up, len(rig.nodes)) == (False, True, 5)


def test_in_a_burst_of_binds_reports_are_smaller_and_lose_nothing(monkeypatch):
    monkeypatch.setattr(reporter, "MOST_WHILE_BINDING", 5)
    rig = Rig(node("a"), *(pod(f"p{n}") for n in range(MANY_BINDS)), slow=["bind"])
    assert len(rig.report.pods) == MANY_BINDS, "binds that hang are no burst"
    rig.api.can_bind = False
    rig.put(*(pod(f"later{n}") for n in range(20)))
    assert (len(rig.report.pods), rig.report.caught_up, rig.scheduler.has_news) == (5, False, True)
    rig.api.can_bind = True
    rig.run()
    assert (len(rig.pods), rig.report.caught_up, rig.scheduler.has_news) == (MANY_BINDS + 20, True, False)


def test_decisions_that_no_one_takes_are_dropped_oldest_first_and_counted(monkeypatch):
    monkeypatch.setattr(journal, "BUFFERED_DECISIONS", 2)
    rig = Rig(node("a"), *(pod(name) for name in "pqr"))
    assert ([each.pod.name for each in rig.decisions], rig.report.totals.dropped_decisions) == (["q", "r"], 1)


def test_a_scheduler_without_a_recorder_stops_deciding_before_it_would_drop_a_decision(monkeypatch):
    monkeypatch.setattr(journal, "BUFFERED_DECISIONS", 4)
    rig = Rig(node("a"))
    rig.scheduler.decide_at_most(3)
    rig.put(*(pod(f"p{n}") for n in range(6)))
    assert len(rig.called("bind")) == 3
    rig.run()  # The first run ended with a report.
    assert len(rig.called("bind")) == len(rig.decisions) == 6
