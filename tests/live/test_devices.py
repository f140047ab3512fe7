"""Device claims against a real API server."""

from functools import partial

import pytest
from msgspec.structs import replace

from scheduler_core.engine.ports import Result, Write
from scheduler_core.objects.devices import FINALIZER
from tests.builders import GPU, decode, node, pod
from tests.device_builders import DRIVER, claiming, device_class, gpus, held, resource_claim, resource_slice, wish
from tests.live.scenarios import lands
from tests.live.source.harness import RunningSource
from tests.live.test_leader_faults import SHORT_LEASE, leads
from tests.support.control_plane import ControlPlane
from tests.support.processes import wait_for
from tests.support.proxy import BIND, FaultProxy

CLAIM_WATCH = r"GET \S*/resourceclaims\?watch"
STATUS_WRITE = r"PATCH \S*/resourceclaims/\S*/status"


@pytest.fixture
def control_plane(tmp_path):
    """A server for each test, since no controller runs that would let an allocated claim be deleted."""
    with ControlPlane(tmp_path) as plane:
        yield plane


def devices_of(plane, claim):
    allocation = plane.get(claim)["status"].get("allocation")
    return [result["device"] for result in allocation["devices"]["results"]] if allocation else []


def opaque(secret, **fields):
    return {"opaque": {"driver": DRIVER, "parameters": {"token": secret}}, **fields}


def test_a_shared_claim_gets_its_configuration_which_berth_never_stores(control_plane, start_berth):
    config = [opaque("hunter2-all"), opaque("hunter2-s0", requests=["r0/s0"]), opaque("hunter2-s1", requests=["r0/s1"])]
    claim = resource_claim("c", [wish(count=2), wish()], config=config)
    claim["metadata"]["finalizers"] = ["example.com/other"]
    of_class = device_class(config=[opaque("hunter2-class")])
    control_plane.create_all([of_class, node("a"), node("b"), resource_slice("b", gpus(1)), claim])
    pods = control_plane.create_all([claiming(f"p{number}", "c") for number in range(5)])
    berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}")

    wait_for(
        lambda: [control_plane.node_of(each) for each in pods] == ["b"] * 5 or control_plane.events("FailedScheduling")
    )
    assert not control_plane.events("FailedScheduling")
    live = control_plane.get(claim)
    assert live["metadata"]["finalizers"] == ["example.com/other", FINALIZER]
    assert {each["uid"] for each in live["status"]["reservedFor"]} == {each["metadata"]["uid"] for each in pods}
    assert live["status"]["allocation"]["devices"]["config"] == [
        opaque("hunter2-class", source="FromClass", requests=["r0/s1"]),
        config[0] | {"source": "FromClaim"},
        config[2] | {"source": "FromClaim"},
    ]
    assert "hunter2" not in repr([decode(live), decode(control_plane.get(of_class))])
    assert berth.stop() == 0
    assert not [path for path in berth.data_dir.parent.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_leader_killed_between_allocation_and_bind_leaves_no_device_to_be_given_twice(
    control_plane, proxy, start_berth
):
    first, second = resource_claim("first"), resource_claim("second")
    control_plane.create_all([device_class(), node("a"), resource_slice("a", gpus(1)), first, second])
    with FaultProxy(control_plane) as lagging:
        leader = start_berth(f"--kubeconfig={proxy.kubeconfig}", policy=SHORT_LEASE)
        wait_for(lambda: leads(leader))
        start_berth(f"--kubeconfig={lagging.kubeconfig}", policy=SHORT_LEASE)
        wait_for(lambda: lagging.count(CLAIM_WATCH))
        lagging.inject(CLAIM_WATCH, drop='"allocation"')  # The standby never hears of the allocation.
        proxy.inject(BIND, status=429, retry_after=1)
        rival = control_plane.create(claiming("rival", "second", schedulingGates=[{"name": "later"}]))
        owner = control_plane.create(claiming("owner", "first"))
        wait_for(lambda: proxy.count(BIND))

        leader.kill()
        assert (devices_of(control_plane, first), control_plane.node_of(owner)) == (["gpu-0"], None)
        control_plane.patch(rival, {"spec": {"schedulingGates": None}})
        wait_for(lambda: control_plane.node_of(owner) and control_plane.refusal_of(rival))
        assert (devices_of(control_plane, first), devices_of(control_plane, second)) == (["gpu-0"], [])

        control_plane.create_all([node("b"), resource_slice("b", gpus(1))])
        assert lands(control_plane, rival) == "b"


class WithExtendedResources(ControlPlane):
    def _start(self, role, name, flags):
        gates = {"feature-gates": "DRAExtendedResource=true"} if role == "api-server" else {}
        return super()._start(role, name, flags | gates)


def test_an_extended_resource_gets_a_claim_that_the_pods_status_names(tmp_path, start_berth):
    (folder := tmp_path / "plane").mkdir()
    with WithExtendedResources(folder) as plane:
        plane.create_all([device_class(extendedResourceName=GPU), node("a"), resource_slice("a", gpus(2))])
        subject = plane.create(pod("p", requests={GPU: "2"}))
        start_berth(f"--kubeconfig={plane.kubeconfig}")
        assert lands(plane, subject) == "a"
        status = plane.get(subject)["status"]["extendedResourceClaimStatus"]
        claim = plane.get(resource_claim(status["resourceClaimName"]))
        [mapping], [request] = status["requestMappings"], claim["spec"]["devices"]["requests"]
        assert (mapping["resourceName"], mapping["requestName"]) == (GPU, request["name"])
        assert (devices_of(plane, claim), claim["metadata"]["finalizers"]) == (["gpu-0", "gpu-1"], [FINALIZER])
        assert "cannot allocate all claims" in str(
            wait_for(partial(plane.refusal_of, plane.create(pod("q", requests={GPU: "1"}))))
        )


def test_claim_writes_outlast_lost_answers_and_other_writers(control_plane, proxy):
    def allocating(name):
        claim = decode(control_plane.create(resource_claim(name)))
        return Write(claim, replace(claim, status=decode(held(name, "a", "gpu-0")).status))

    source = RunningSource(proxy.kubeconfig).wait_to_lead()
    try:
        lost, write = proxy.inject(STATUS_WRITE, times=1, status=504, arrives=True), allocating("lost")
        control_plane.patch(resource_claim("lost"), {"metadata": {"labels": {"edited": "meanwhile"}}})
        reply = source.write("update", [write])
        assert (reply.result, reply.stored[0].status, lost.hits) == (Result.DONE, write.after.status, 1)

        undo = Write(write.after, write.after.without_consumer("default/holder", deallocate=True))
        assert source.write("update", [undo]).result is Result.DONE
        assert control_plane.get(resource_claim("lost"))["status"] == {}

        write = allocating("taken")
        control_plane.patch(resource_claim("taken"), {"status": held("taken", "a", "gpu-1")["status"]}, "status")
        assert source.write("update", [write]).error == "the ResourceClaim default/taken was allocated by someone else"
    finally:
        source.stop()
