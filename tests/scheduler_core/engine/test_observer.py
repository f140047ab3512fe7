from scheduler_core.engine.observer import UNSERVED, WOULD_FIT
from scheduler_core.engine.reporting.reports import Outcome, PodState
from tests.builders import node, pod
from tests.rig import Rig

JUST_NOW = {"creationTimestamp": "1970-01-12T13:46:40Z"}


def theirs(name, **fields):
    return pod(name, meta=JUST_NOW, **{"schedulerName": "default-scheduler"} | fields)


def test_it_explains_every_schedulers_pods_and_writes_and_reserves_nothing():
    whole = {"cpu": "4"}
    rig = Rig(node("a"), pod("one", requests=whole), pod("two", requests=whole), observe=True)
    rig.put(theirs("huge", requests={"cpu": "9"}, priority=9))
    rig.wait(30)
    assert [each.state for each in rig.pods.values()] == [PodState.WOULD_FIT] * 2 + [PodState.UNSCHEDULABLE]
    assert (rig.pods["huge"].cause, rig.api.calls, rig.api.events) == ("Insufficient cpu", [], [])


def test_a_pod_that_fits_is_pointed_out_only_once_its_scheduler_has_had_time():
    rig = Rig(node("a"), theirs("placed", on="a"), theirs("p"), theirs("typo", schedulerName="defualt"), observe=True)
    rig.wait(9)
    assert rig.decisions == []
    rig.wait(2)
    assert (rig.pods["p"].cause, rig.pods["typo"].cause) == (WOULD_FIT, UNSERVED)
    assert "No scheduler named defualt" in rig.pods["typo"].message


def test_another_schedulers_choice_is_ranked():
    rig = Rig(node("busy"), node("idle"), theirs("q", on="busy", requests={"cpu": "3"}), theirs("p"), observe=True)
    rig.edit("p", spec={"nodeName": "busy"})
    (decision,) = rig.tries("p")
    assert (decision.outcome, decision.node) == (Outcome.RECONSTRUCTED, "busy")
    assert decision.message == "default-scheduler chose busy, which ranks 2 of 2 in Berth's reconstruction."
    assert [ranked.node for ranked in decision.evidence.ranking.nodes(decision.roster)] == ["busy", "idle"]


def test_an_unserved_scheduler_name_is_pointed_out_on_a_refused_pod_too():
    rig = Rig(node("a"), theirs("p", schedulerName="defualt", requests={"cpu": "9"}), observe=True)
    rig.wait(11)
    assert "No scheduler named defualt" in rig.pods["p"].message
