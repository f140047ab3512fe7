import pytest

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.ports import Result
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.objects.node import ZONE
from scheduler_core.objects.storage import SELECTED_NODE, PersistentVolumeClaim
from tests.builders import node, pod
from tests.rig import Rig
from tests.storage_builders import claim, late_class, mounts, volume

LOCAL = late_class("late", provisioner="kubernetes.io/no-provisioner")


def user(name):
    return [claim(name, storage_class="late"), pod(name, volumes=mounts(name))]


def waiting(**options):
    return Rig(node("a", {ZONE: "a"}), late_class("late"), *user("p"), **options)


def provisioned(zone):
    return volume("disk", zone=zone, claim="p"), claim("p", volume="disk", storage_class="late")


def test_a_pod_that_waits_for_its_volume_holds_up_no_other():
    rig = waiting()
    rig.put(pod("meanwhile"))
    assert (rig.called("update"), rig.pods["p"].state) == ([("p", "a")], PodState.WAITING_FOR_VOLUMES)
    rig.put(*provisioned("a"))
    assert rig.called("bind") == [("meanwhile", "a"), ("p", "a")]


def test_two_pods_never_get_one_volume_and_each_gets_the_smallest_that_will_do():
    spares = (volume(name, storage_class="late", size=size) for name, size in (("large", "9Gi"), ("small", "2Gi")))
    rig = Rig(node("a"), LOCAL, *spares, *user("p"), *user("q"), *user("r"), slow=["update"])
    assert rig.called("update") == [("small", "p"), ("large", "q")]
    rig.delete("p")
    rig.wait(2)
    assert rig.called("update")[2:] == []  # The first promise may still be written.
    rig.answer("update", Result.FAILED, "denied")
    rig.wait(2)
    assert rig.called("update")[2:] == [("small", "r")]


def give_up_provisioning(rig):
    marked = claim("p", storage_class="late", meta={"annotations": {SELECTED_NODE: "a"}})
    rig.put(marked, claim("p", storage_class="late"))


@pytest.mark.parametrize(
    ("mishap", "error"),
    [
        (lambda rig: rig.wait(600), "p did not become ready in time"),
        (lambda rig: rig.delete("p", "PersistentVolumeClaim"), "claim p was deleted"),
        (lambda rig: rig.delete("a", "Node"), "node a was deleted"),
        (lambda rig: rig.put(*provisioned("elsewhere")), "volume disk cannot be reached from a"),
        (give_up_provisioning, "provisioning failed for claim p, or its volume was taken"),
    ],
)
def test_a_wait_that_cannot_end_well_is_given_up(mishap, error):
    rig, cause = waiting(), "Binding failed" if "node" in error else "Volume binding failed"
    mishap(rig)
    rig.wait(1)
    assert rig.statuses("p")[0] == ("SchedulerError", f"{cause}: {error}", "")
    assert rig.called("bind") == []


def test_a_refused_claim_frees_the_room():
    rig = waiting(slow=["update"])
    rig.answer("update", Result.FAILED, "conflict")
    assert (rig.cluster.reserved, rig.cluster.store[PersistentVolumeClaim]["default/p"].selected_node) == ({}, None)


def test_no_bind_follows_a_volume_during_a_pause():
    rig = waiting()
    rig.scheduler.pause(binding=True, preemption=True)
    rig.put(*provisioned("a"))
    rig.wait(5)
    assert rig.called("bind") == []
    rig.scheduler.pause(binding=False, preemption=False)
    rig.wait(2)
    assert rig.called("bind") == [("p", "a")]


def test_a_bound_claim_is_not_enough_until_its_volume_is_seen():
    rig, (disk, bound) = waiting(), provisioned("a")
    rig.put(bound)
    assert rig.called("bind") == []
    rig.put(disk)
    assert rig.called("bind") == [("p", "a")]


def test_a_snapshot_keeps_a_volume_for_the_pod_that_holds_it():
    spare = volume("only", storage_class="late")
    rig = Rig(node("a"), LOCAL, spare, *user("p"), *user("q"), slow=["update"])
    copy = Cluster.of(rig.scheduler.snapshot())
    (other,) = copy.pending_pods()
    assert (
        "didn't find available persistent volumes"
        in judge(other, rig.scheduler.policy.profile_for(other), copy).message
    )
