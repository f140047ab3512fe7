import pytest
from msgspec.structs import replace

from scheduler_core.engine.ports import Result, StatusUpdate, Write
from scheduler_core.objects.storage import SELECTED_NODE
from scheduler_core.plugins.volumes.volume_binding import annotated, promised
from tests.builders import decode, pod
from tests.live.source.harness import as_pod
from tests.storage_builders import claim, volume

FULL = StatusUpdate("Unschedulable", "full")
LONG_AGO = "2020-01-01T00:00:00Z"


def test_a_status_keeps_its_transition_time_and_other_conditions(control_plane, leader):
    waiting = {"type": "PodScheduled", "status": "False", "reason": "SchedulerError", "lastTransitionTime": LONG_AGO}
    web = control_plane.create(pod("web", status={"conditions": [waiting, {"type": "Other", "status": "True"}]}))

    assert leader.write("write_status", as_pod(web), FULL._replace(nominated_node="a"), True).result is Result.DONE
    assert control_plane.get(web)["status"]["nominatedNodeName"] == "a"
    # With the same pod, which is now out of date.
    assert leader.write("write_status", as_pod(web), FULL._replace(message="fuller"), False).result is Result.DONE

    assert "nominatedNodeName" not in control_plane.get(web)["status"]
    written = control_plane.condition(web)
    assert (written["reason"], written["message"], written["lastTransitionTime"]) == (
        "Unschedulable",
        "fuller",
        LONG_AGO,
    )
    assert control_plane.condition(web, "Other")


def test_a_first_status_gets_a_time_and_outlasts_errors(control_plane, proxy, leader):
    web = control_plane.create(pod("web"))
    proxy.inject("PATCH", status=500, times=2)
    assert leader.write("write_status", as_pod(web), FULL, True).result is Result.DONE
    assert control_plane.condition(web)["lastTransitionTime"] > LONG_AGO


def test_a_pod_that_was_bound_meanwhile_is_not_called_unschedulable(control_plane, leader):
    web = control_plane.create(pod("web"))
    control_plane.bind(web, "a")
    assert leader.write("write_status", as_pod(web), FULL, True).result is Result.OBSOLETE
    assert control_plane.condition(web)["status"] == "True"


@pytest.mark.parametrize("write", ["write_status", "evict"])
def test_a_new_pod_of_the_same_name_is_left_alone(control_plane, leader, write):
    old = as_pod(control_plane.create(pod("web")))
    control_plane.delete(pod("web"))
    new = control_plane.create(pod("web"))
    arguments = (old,) if write == "evict" else (FULL, True)
    assert leader.write(write, old, *arguments).result is Result.OBSOLETE
    assert control_plane.get(new) == new


def test_a_victim_is_marked_and_keeps_its_grace_period(control_plane, leader):
    victim = control_plane.create(pod("victim", on="a", terminationGracePeriodSeconds=77))
    assert leader.write("evict", as_pod(victim), decode(pod("urgent"))).result is Result.DONE
    assert control_plane.condition(victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert control_plane.get(victim)["metadata"]["deletionGracePeriodSeconds"] == 77


def test_a_volume_is_promised_to_one_claim_only(control_plane, leader):
    first, second, fresh, disk = control_plane.create_all(
        [claim("first"), claim("second"), claim("fresh"), volume("disk")]
    )

    def promise(claim):
        free = decode(disk)
        return Write(free, promised(free, decode(claim)))

    unmarked = decode(fresh)
    mark = Write(unmarked, replace(unmarked, metadata=annotated(unmarked.metadata, selected_node="a")))
    assert leader.write("update", [promise(first), mark]).result is Result.DONE
    assert leader.write("update", [promise(second)]).result is Result.FAILED

    assert control_plane.get(disk)["spec"]["claimRef"]["uid"] == first["metadata"]["uid"]
    assert control_plane.get(fresh)["metadata"]["annotations"] == {SELECTED_NODE: "a"}
