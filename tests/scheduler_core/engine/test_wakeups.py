"""A change wakes the pods that it could help, and no others."""

import pytest

from scheduler_core.objects.affinity import REQUIRED
from tests.builders import container, node, pod, pod_term
from tests.rig import Rig
from tests.storage_builders import claim, mounts, volume


def sized(name, cpu, **spec):
    return pod(name, requests={"cpu": str(cpu)}, **spec)


def tried_after(rig, change):
    rig.wait(20)
    before = len(rig.decisions)
    change()
    rig.wait(20)
    return [decision.pod.name for decision in rig.decisions[before:]]


def test_freed_room_goes_in_queue_order_to_the_pods_that_fit_it_until_it_is_used_up():
    picky = sized("picky", 1, nodeSelector={"no": "such"})
    waiting = [sized("too-big", 4), picky, *(sized(f"p{n}", 1) for n in range(50)), sized("first", 1, priority=5)]
    rig = Rig(node("a"), sized("leaves", 3, on="a", priority=9), sized("stays", 1, on="a", priority=9), *waiting)
    assert tried_after(rig, lambda: rig.delete("leaves")) == ["first", "p0", "p1"]


def test_freed_room_is_given_without_backoff_and_not_to_a_newer_pod():
    rig = Rig(node("a"), sized("leaves", 4, on="a"), sized("old", 4))
    rig.apply(sized("new", 4))
    rig.delete("leaves")
    assert rig.called("bind") == [("old", "a")]


def test_a_small_pod_does_not_take_the_room_that_a_more_important_one_needs():
    residents = (
        sized("small", 1, on="a", priority=9),
        sized("stays", 3, on="a", priority=9),
        sized("large", 4, on="b", priority=9),
    )
    rig = Rig(node("a"), node("b"), *residents, sized("lesser", 1), sized("greater", 4, priority=5))
    rig.apply(*(rig.edited(name, status={"phase": "Succeeded"}) for name in ("small", "large")))
    rig.run()
    assert rig.called("bind") == [("greater", "b"), ("lesser", "a")]


def test_a_preemptor_is_woken_by_room_that_is_enough_with_its_victims():
    residents = sized("equal", 2, on="a", priority=9), sized("low", 1, on="a"), sized("lower", 1, on="a")
    rig = Rig(node("a"), *residents, sized("p", 4, priority=9))
    assert tried_after(rig, lambda: rig.delete("lower")) == []
    rig.delete("equal")
    assert rig.called("evict") == [("low", "p")]


def test_a_preemptor_is_bound_as_soon_as_its_victims_are_gone():
    rig = Rig(node("a"), sized("one", 2, on="a"), sized("two", 2, on="a"), sized("p", 4, priority=9))
    rig.delete("one")
    rig.delete("two")
    assert (rig.called("bind"), len(rig.tries("p"))) == ([("p", "a")], 2)


PORT = [container(ports=[{"containerPort": 80, "hostPort": 80}])]


@pytest.mark.parametrize(
    ("blocker", "waiting"),
    [
        ({}, {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "blocker"})]}}}),
        ({"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "p"})]}}}, {}),
        ({"containers": PORT}, {"containers": PORT}),
    ],
    ids=["its own term", "another's term", "a host port"],
)
def test_only_the_pod_in_the_way_wakes_a_pod_by_leaving(blocker, waiting):
    residents = pod("blocker", {"app": "blocker"}, on="a", **blocker), pod("bystander", on="a")
    rig = Rig(node("a"), *residents, pod("p", {"app": "p"}, **waiting))
    assert tried_after(rig, lambda: rig.delete("bystander")) == []
    assert tried_after(rig, lambda: rig.delete("blocker")) == ["p"]


def test_a_claim_wakes_only_the_pod_that_waits_for_it():
    rig = Rig(node("a"), pod("p", volumes=mounts("p")), pod("q", volumes=mounts("q")))
    assert tried_after(rig, lambda: rig.put(volume("disk", claim="q"), claim("q", volume="disk"))) == ["q"]


def test_pods_of_a_namespace_whose_binds_hang_wait_and_let_others_pass():
    rig = Rig(node("a"))
    rig.api.can_bind_in = lambda namespace: namespace != "slow"
    rig.put(*(pod(f"s{n}", meta={"namespace": "slow"}, priority=n) for n in range(3)), pod("other"))
    assert [name for name, _ in rig.called("bind")] == ["other"]
    rig.api.can_bind_in = lambda namespace: True
    rig.run()
    assert [name for name, _ in rig.called("bind")] == ["other", "s2", "s1", "s0"]


def test_freed_room_passes_over_a_pod_of_a_namespace_whose_binds_hang():
    rig = Rig(node("a"), sized("old", 4, on="a"), sized("stalled", 4, meta={"namespace": "slow"}), sized("next", 4))
    rig.api.can_bind_in = lambda namespace: namespace != "slow"
    rig.delete("old")
    rig.wait(2)
    assert rig.called("bind") == [("next", "a")]
