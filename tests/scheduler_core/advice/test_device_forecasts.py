"""Forecasts for pods that claim devices."""

from tests.advising import forecast, workload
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
