"""From Reserve to the bind, in virtual time."""

import pytest

from scheduler_core.engine.ports import Reply, Result
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.objects.devices import DeviceTaintRule, ResourceClaim
from tests.builders import GPU, decode, node, pod
from tests.device_builders import (
    DRIVER,
    OWN,
    claim_template,
    claiming,
    device,
    device_class,
    gpus,
    held,
    resource_claim,
    resource_slice,
    wish,
)
from tests.rig import Rig


def one_gpu(*more, **options):
    claims = [versioned(resource_claim(name), 1) for name in ("c", "d")]
    return Rig(device_class(), node("a"), resource_slice("a", gpus(1)), *claims, *more, **options)


def versioned(manifest, version):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": str(version)}}


def test_a_device_stays_taken_while_its_write_is_open_whatever_the_watch_brings():
    rig = one_gpu(claiming("first", "c"), slow=["update"])
    rig.put(versioned(resource_claim("c"), 2))  # The finalizer, which is written before the allocation.
    rig.delete("first")
    rig.put(claiming("second", "d"))
    assert rig.pods["second"].state is PodState.UNSCHEDULABLE

    rig.answer("update", Result.FAILED, "denied")
    rig.wait(2)
    assert [name for name, _ in rig.called("update")] == ["c", "d"]


def test_a_watch_that_lags_behind_the_write_frees_nothing():
    rig = one_gpu(claiming("first", "c"), slow=["update"])
    rig.api.open.pop().done(Reply(Result.DONE, stored=(decode(versioned(held("c", "a", "gpu-0", by="first"), 3)),)))
    rig.put(versioned(resource_claim("c"), 2), claiming("second", "d"))
    assert (rig.node_of("first"), rig.pods["second"].state) == ("a", PodState.UNSCHEDULABLE)

    rig.put(versioned(resource_claim("c"), 4))
    rig.wait(2)
    assert rig.called("update")[-1][0] == "d"


def test_a_rejected_bind_gives_its_devices_back():
    rig = one_gpu(claiming("p", "c"), slow=["bind"])
    rig.answer("bind", Result.FAILED, "denied")
    undone = rig.api.writes[-1]
    assert (len(undone.before.results), undone.after.results, undone.after.status.reserved_for) == (1, (), ())


def test_a_waiting_pod_is_woken_only_by_devices_that_it_could_use():
    nics = device_class("nic", "nic.io"), resource_slice("a", gpus(1), driver="nic.io")
    rig = one_gpu(*nics, held("nic", "a", "gpu-0", driver="nic.io"), held("x", "a", "gpu-0"), claiming("p", "c"))
    rig.put(resource_claim("unrelated"))
    rig.delete("nic", "ResourceClaim")
    rig.wait(20)
    assert len(rig.tries("p")) == 1
    rig.delete("x", "ResourceClaim")
    assert rig.node_of("p") == "a"


def test_a_pod_waits_untried_for_the_claim_from_its_template():
    uses = [{"name": "gpu", "resourceClaimTemplateName": "t"}]
    rig = one_gpu(claim_template("t"), pod("p", meta={"uid": "1"}, resourceClaims=uses))
    rig.edit("p", status={"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "made"}]})
    assert (rig.pods["p"].state, rig.tries("p")) == (PodState.GATED, [])
    claim = resource_claim("made")
    claim["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": "p", "uid": "1", "controller": True}]
    rig.put(claim)
    assert rig.node_of("p") == "a"


def test_a_kind_that_cannot_be_read_holds_only_the_pods_that_need_it():
    rig = one_gpu()
    rig.scheduler.set_unavailable(DeviceTaintRule, "the cluster does not serve it")
    rig.scheduler.set_unavailable(ResourceClaim, "Berth may not list it")
    rig.put(claiming("p", "c"), pod("plain"))
    assert rig.node_of("plain") == "a"
    assert "ResourceClaim.resource.k8s.io, but Berth may not list it" in rig.statuses("p")[0].message
    rig.scheduler.set_unavailable(ResourceClaim, "")
    rig.wait(2)
    assert rig.node_of("p") == "a"


def test_a_claim_that_alone_keeps_its_pod_pending_is_deallocated_unless_another_pod_uses_it():
    objects = device_class(), node("a", unschedulable=True), node("b"), resource_slice("b", gpus(1)), claiming("p", "c")
    assert Rig(*objects, held("c", "a", "gpu-0", by="other")).api.writes == []
    rig = Rig(*objects, held("c", "a", "gpu-0", by="p"))
    assert [write.after.status.allocation for write in rig.api.writes] == [None]
    rig.put(resource_claim("c"))
    rig.wait(2)
    assert rig.node_of("p") == "b"


def waiting_for_a_driver():
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    fabric = resource_slice("a", [device("gpu-0", **conditions)])
    rig = Rig(device_class(), node("a"), fabric, resource_claim("c"), claiming("p", "c"))
    assert (rig.node_of("p"), rig.pods["p"].message) == (None, "Waiting on a for Attached of gpu-0.")

    def report(condition):
        claim = held("c", "a", "gpu-0", by="p", **conditions)
        status = {
            "driver": DRIVER,
            "pool": "a",
            "device": "gpu-0",
            "conditions": [{"type": condition, "status": "True"}],
        }
        claim["status"]["devices"] = [status]
        rig.put(claim)

    return rig, report


def test_the_bind_waits_for_binding_conditions():
    rig, report = waiting_for_a_driver()
    report("Attached")
    rig.run()
    assert rig.node_of("p") == "a"


@pytest.mark.parametrize("fails", [True, False])
def test_a_binding_failure_or_a_long_wait_frees_the_device(fails):
    rig, report = waiting_for_a_driver()
    report("Broken") if fails else rig.wait(601)
    assert (rig.tries("p")[0].cause, rig.api.writes[1].after.results) == ("Device binding failed", ())


def test_devices_that_need_no_preparing_go_first():
    slow = resource_slice("0-fabric", [device("far", bindingConditions=["Attached"])], allNodes=True)
    assert one_gpu(slow, claiming("p", "c")).api.writes[0].after.results[0].device == "gpu-0"


def test_a_node_is_not_out_of_sync_over_a_resource_that_a_class_backs():
    pods = [pod(name, requests={GPU: "1"}) for name in "pqr"]
    rig = Rig(device_class(extendedResourceName=GPU), node("a"), resource_slice("a", gpus(2)), *pods)
    assert [rig.node_of(name) for name in "pqr"] == ["a", "a", None]
    assert [write.before for write in rig.api.writes] == [None, None]


def test_a_gang_takes_devices_for_all_its_members_or_for_none():
    labels = {"pod-group.scheduling.sigs.k8s.io/name": "g", "pod-group.scheduling.sigs.k8s.io/min-available": "2"}
    rig = one_gpu(claiming("p", "c", labels=labels), claiming("q", "d", labels=labels))
    rig.wait(30)
    assert (rig.api.writes, len(rig.tries("q"))) == ([], 1)
    rig.put(node("b"), resource_slice("b", gpus(1)))
    rig.wait(10)
    assert {rig.node_of("p"), rig.node_of("q")} == {"a", "b"}


def test_a_first_look_at_many_devices_lets_other_pods_pass():
    names = [f"n{number}" for number in range(300)]
    slices = [resource_slice(name, [device(f"g{n}", {"uuid": f"{name}-{n}"}) for n in range(8)]) for name in names]
    rig = Rig(device_class(), *map(node, names), *slices, resource_claim("c", wish(f'{OWN}.uuid == "n7-3"')))
    rig.put(claiming("slow", "c"), pod("quick"))
    assert rig.called("bind")[0][0] == "quick"
    assert rig.node_of("slow") == "n7"


@pytest.mark.parametrize(
    ("selector", "why"),
    [
        (f"{OWN}.missing == 1", "missing"),
        ("lists.range(200).all(a, lists.range(200).all(b, a + b >= 0))", "too costly"),
    ],
)
def test_a_selector_that_fails_or_is_too_costly_refuses_only_its_own_pod(selector, why):
    rig = one_gpu(resource_claim("bad", wish(selector)), claiming("first", "bad"), claiming("second", "c"))
    assert (rig.node_of("first"), rig.node_of("second")) == (None, "a")
    assert why in rig.statuses("first")[0].message


def waiting_in_line(count, **first):
    """Two GPUs are held, and `count` pods wait for one each. The last has the highest priority."""
    objects = [
        device_class(),
        node("a"),
        resource_slice("a", gpus(2)),
        held("x", "a", "gpu-0"),
        held("y", "a", "gpu-1"),
    ]
    for number in range(count):
        own = first if number == count - 1 else {}
        objects += [resource_claim(f"c{number}"), claiming(f"p{number}", f"c{number}", priority=number, **own)]
    rig = Rig(*objects)
    rig.decisions.clear()
    return rig


def test_a_freed_device_costs_one_attempt_of_the_first_pod_in_line():
    rig = waiting_in_line(30)
    rig.delete("x", "ResourceClaim")
    assert rig.node_of("p29") == "a"
    rig.delete("y", "ResourceClaim")
    rig.wait(30)
    assert [decision.pod.name for decision in rig.decisions] == ["p29", "p28"]


@pytest.mark.parametrize("unfit", [{"requests": {"cpu": "64"}}, {"nodeSelector": {"no": "such"}}])
def test_a_pod_that_cannot_use_the_freed_device_keeps_it_from_no_other(unfit):
    rig = waiting_in_line(5, **unfit)
    rig.delete("x", "ResourceClaim")
    rig.wait(2)
    assert [name for name, _ in rig.called("bind")] == ["p3"]
