"""What people are told when Berth evicts nothing where kube-scheduler would."""

from scheduler_core.advice.diagnosis.remarks import remarks
from scheduler_core.engine.scheduling.cycle import judge
from tests.builders import node, pod
from tests.dashboard.reading import text
from tests.rig import Rig
from tests.scheduler_core.engine.test_sharing import MAY_EVICT_ANYONE, ours, replace, theirs
from tests.stage import Stage

SPARED = "Evicting pods of default-scheduler would make room, but Berth evicts only its own (ownPodsOnly)."


def test_the_pods_answer_names_the_scheduler_whose_pods_are_spared(get):
    Stage(node("a"), theirs("web"), pod("p", requests={"cpu": "3"}, priority=1000))
    assert SPARED in text(get("/pods/default/p/"), "answer")


def test_explain_says_it_too(db):
    scheduler = Stage(node("a"), theirs("web"), pod("p", requests={"cpu": "3"}, priority=1000)).scheduler
    cluster, policy = scheduler.cluster, scheduler.policy
    waiting = next(one for one in cluster.pods.values() if one.name == "p")
    assert SPARED in remarks(judge(waiting, policy.profile_for(waiting), cluster), policy, None, placed=False)


def test_a_hold_is_told_with_its_end_and_the_pod_that_took_the_room():
    rig = Rig(node("a"), theirs("web-0"), ours(), policy=MAY_EVICT_ANYONE)
    replace(rig, "web-0", "web-1")
    rig.wait(10)
    told = rig.tries("p")[-1].evidence.preemption_withheld
    assert told.startswith("Preemption is on hold until ")
    assert "default/web-1 of default-scheduler took the room" in told
