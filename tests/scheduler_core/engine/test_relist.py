from scheduler_core.engine import relist
from scheduler_core.objects.groups import Service
from scheduler_core.objects.pod import Pod
from tests.builders import decode, node, pod, service
from tests.rig import Rig

WHOLE = {"cpu": "4"}


def test_no_cycle_between_two_slices_sees_room_that_has_changed_hands(monkeypatch):
    monkeypatch.setattr(relist, "APPLIED_IN_A_SLICE", 1)
    rig = Rig(node("a"), pod("ended", on="a", requests=WHOLE), waiting := pod("p", requests=WHOLE))
    for _ in rig.scheduler.replace(Pod, [decode(waiting), decode(pod("successor", on="a", requests=WHOLE))]):
        rig.wait(20)
    assert not rig.node_of("p")


def test_a_slice_applies_a_bounded_number_of_objects():
    rig, sizes = Rig(node("a")), [0]
    for _ in rig.scheduler.replace(Pod, [decode(pod(f"p-{index}", on="a")) for index in range(200)]):
        sizes.append(len(rig.scheduler.cluster.pods))
    assert sizes == list(range(0, 201, relist.APPLIED_IN_A_SLICE))


def test_an_object_that_was_made_anew_under_its_name_stays():
    rig = Rig(service("web", {"app": "old"}, uid="old"))
    list(rig.scheduler.replace(Service, [decode(service("web", {"app": "new"}, uid="new"))]))
    assert [each.uid for each in rig.scheduler.cluster.all_of(Service)] == ["new"]
