import msgspec
import pytest

from tests.builders import container, decode, pod


def cpu(amount, name="main", **fields):
    return container({"cpu": amount}, name, **fields)


def sidecar(amount):
    return cpu(amount, "sidecar", restartPolicy="Always")


def resized(held, conditions=()):
    statuses = [{"name": "main", "resources": {"requests": {"cpu": held}}, "allocatedResources": {"cpu": held}}]
    return {"containerStatuses": statuses, "conditions": list(conditions)}


def pod_level(wanted, applied, allocated, conditions=()):
    status = {"resources": {"requests": {"cpu": applied}}, "allocatedResources": {"cpu": allocated}}
    return {"resources": {"requests": {"cpu": wanted}}, "status": status | {"conditions": list(conditions)}}


INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        ({"containers": [cpu("1"), cpu("2", "b")]}, 3000),
        ({"containers": [cpu("1")], "initContainers": [cpu("4"), cpu("2")]}, 4000),
        ({"containers": [cpu("1")], "initContainers": [sidecar("2")]}, 3000),
        ({"containers": [cpu("1")], "initContainers": [sidecar("2"), cpu("4")]}, 6000),
        ({"containers": [cpu("1")], "initContainers": [cpu("4"), sidecar("2")]}, 4000),
        ({"containers": [cpu("1")], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [cpu("1")], "resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "1"}}, 4000),
        ({"containers": [cpu("1")], "status": resized("2")}, 2000),
        ({"containers": [cpu("3")], "status": resized("2")}, 3000),
        ({"containers": [cpu("3")], "status": resized("2", [INFEASIBLE])}, 2000),
        (pod_level("1", "3", "2"), 3000),
        (pod_level("1", "2", "3"), 3000),
        (pod_level("4", "2", "2"), 4000),
        (pod_level("4", "2", "2", [INFEASIBLE]), 2000),
    ],
)
def test_what_a_pod_requests_in_all(fields, millicores):
    assert decode(pod("p", **fields)).requests == {"pods": 1, "cpu": millicores}


def test_scoring_assumes_an_amount_for_a_missing_request_but_not_for_zero():
    assert decode(pod("p", requests={"cpu": "0"})).shape.scored_when_new == {"cpu": 0, "memory": 200 << 20}


def test_replicas_share_a_shape_whatever_their_node_and_token_volume():
    one, other = (decode(pod(name, on=name, volumes=[{"name": f"token-{name}", "projected": {}}])) for name in "ab")
    assert one.shape is other.shape
    assert (one.spec.node_name, other.spec.node_name) == ("a", "b")


def test_secrets_are_never_decoded():
    leaky = container(env=[{"name": "KEY", "value": "hunter2"}], command=["hunter2"], args=["hunter2"])
    decoded = decode(pod("p", containers=[leaky], meta={"annotations": {"note": "hunter2"}}))
    assert b"hunter2" not in msgspec.json.encode(decoded)


def test_a_bad_quantity_names_its_container_and_resource():
    with pytest.raises(msgspec.ValidationError, match=r"container 'main' resources\.requests\.memory: '1 GB'"):
        decode(pod("p", requests={"memory": "1 GB"}))
