"""Forecasts for pods that claim devices."""

from tests.advising import forecast, quota, workload
from tests.builders import node
from tests.device_builders import claim_template, device_class, gpus, resource_slice

TRAINERS = workload(
    "Deployment", "train", 3, pod_spec={"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}
)
CLUSTER = [node("a"), device_class(), claim_template("gpu"), resource_slice("a", gpus(2))]


def test_each_replica_gets_a_claim_and_a_device_of_its_own():
    told = forecast(CLUSTER, apply=[TRAINERS])
    assert (len(told.placed), len(told.pending)) == (2, 1)


def test_a_new_node_has_the_devices_of_its_model():
    told = forecast(CLUSTER, apply=[TRAINERS], add=(("a", 1),))
    assert (len(told.placed), told.pending) == (3, [])


def test_the_verdict_is_incomplete_without_the_devices():
    assert "resourceslices" in [missing.kind for missing in forecast(CLUSTER[:-1], apply=[TRAINERS]).incomplete]


def test_a_quota_on_a_class_keeps_claims_from_being_made():
    told = forecast([*CLUSTER, quota(**{"gpu.deviceclass.resource.k8s.io/devices": "1"})], apply=[TRAINERS])
    assert (len(told.placed), len(told.pending)) == (1, 2)
    assert "the quota default/team may refuse: it allows 1 of gpu.deviceclass" in told.pending[0].message


def test_a_drained_pod_needs_devices_on_its_new_node():
    running = [
        *CLUSTER,
        node("plain"),
        workload("Deployment", "train", 2, pod_spec=TRAINERS["spec"]["template"]["spec"]),
    ]
    assert len(forecast(running, drain=("a",)).pending) == 2
    assert forecast(running, drain=("a",), add=(("a", 1),)).pending == []
