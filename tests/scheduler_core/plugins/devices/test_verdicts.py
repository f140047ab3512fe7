import pytest

from scheduler_core.plugins.devices import availability
from tests.builders import GPU, manifest, node, pod, requirement
from tests.device_builders import (
    OWN,
    amounts,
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
from tests.judging import judged

TAINT = {"key": "broken", "effect": "NoSchedule"}
ROOT = "example.com/root"


def verdict(claim, *objects, **options):
    return judged(claiming("p", "c", **options), device_class(), node("a"), node("b"), claim, *objects)


def test_a_refusal_counts_what_rules_out_each_device_and_names_the_holders():
    devices = [*gpus(3, model="h100"), device("old", {"model": "t4"}), device("bad", {"model": "h100"}, taints=[TAINT])]
    claim = resource_claim("c", wish(f'{OWN}.model == "h100"', count=2))
    found = verdict(claim, resource_slice("a", devices), held("x", "a", "gpu-0", "gpu-1", by="trainer"))
    assert found.message == "0/2 nodes are available: 2 cannot allocate all claims."
    assert found.details("a") == [
        "claim c: request r0 needs 2 of class gpu, 1 of 5 free (2 held by default/trainer, "
        f'1 ruled out by `{OWN}.model == "h100"`, 1 tainted broken:NoSchedule)'
    ]
    assert found.details("b") == ["claim c: request r0 needs 2 of class gpu, and the node has none"]


def test_a_constraint_is_named_with_how_it_splits_the_devices():
    devices = [device(f"gpu-{n}", {ROOT: n // 2}) for n in range(3)]
    found = verdict(
        resource_claim("c", wish(count=3), constraints=[{"matchAttribute": ROOT}]), resource_slice("a", devices)
    )
    assert f"need the same {ROOT}, which splits the 3 free devices into sets of 2, 1" in found.details("a")[0]


def test_a_selector_that_fails_refuses_the_pod_unless_only_on_nodes_that_it_is_not_meant_for():
    objects = (
        resource_claim("c", wish(f"{OWN}.ecc")),
        resource_slice("a", gpus(1)),
        resource_slice("b", gpus(1, ecc=True)),
    )
    assert "claim c, request r0: a selector fails on gpu-0 of gpu.example.com" in verdict(*objects).message
    assert verdict(*objects).fits == []
    assert verdict(*objects, nodeSelector={"kubernetes.io/hostname": "b"}).fits == ["b"]
    assert verdict(*objects, held("x", "a", "gpu-0")).fits == ["b"]


def test_a_search_that_is_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr(availability, "MOST_STEPS", 2000)
    devices = [device(f"gpu-{n}", {ROOT: n}) for n in range(20)]
    claim = resource_claim("c", wish(count=11), wish(count=10), constraints=[{"distinctAttribute": ROOT}])
    assert verdict(claim, resource_slice("a", devices)).reasons("a") == ["timed out trying to allocate devices"]


def test_like_devices_are_not_tried_in_every_order():
    claim = resource_claim("c", wish(count=16), wish(count=15))
    assert "not all together" in verdict(claim, resource_slice("a", gpus(30))).details("a")[0]


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        (resource_claim("other"), 'resourceclaim.resource.k8s.io "c" not found'),
        (resource_claim("c", wish(of_class="tpu")), "request r0: device class tpu does not exist"),
        (resource_claim("c", wish(count=33)), "exceeds the claim limit of 32"),
        (resource_claim("c", wish(allocationMode="Most")), "allocationMode is 'Most', which Berth does not know"),
        (resource_claim("c", constraints=[{"newKind": "x"}]), "a kind of constraint that Berth does not know"),
    ],
)
def test_faults_of_the_claim_refuse_the_whole_pod(claim, reason):
    assert reason in verdict(claim, resource_slice("a", gpus(1))).message


def test_no_policy_lets_a_claim_be_ignored():
    bare = {"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}
    assert judged(claiming("p", "c"), device_class(), resource_claim("c"), node("a"), profile=bare).fits == []


def test_a_pod_is_judged_by_its_template_before_the_claim_is_made():
    subject = pod("p", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "t"}])
    objects = device_class(), node("a"), node("b"), resource_slice("b", gpus(1))
    assert judged(subject, claim_template("t"), *objects).fits == ["b"]
    assert judged(subject, *objects).details("b") == ["there is no ResourceClaimTemplate default/t"]


def test_only_the_newest_generation_of_a_pool_counts_and_all_needs_the_whole_pool():
    old, new = resource_slice("a", gpus(4), "old"), resource_slice("a", gpus(1), "new", generation=2, of=2)
    assert verdict(resource_claim("c"), old, new).fits == ["a"]
    assert verdict(resource_claim("c", wish(count=2)), old, new).fits == []
    assert "still being published" in verdict(resource_claim("c", wish(allocationMode="All")), new).details("a")[0]


def test_devices_are_reached_by_a_selector_or_each_from_its_own_node():
    on_b = {"nodeSelectorTerms": [{"matchExpressions": [requirement("kubernetes.io/hostname", "In", "b")]}]}
    assert verdict(resource_claim("c"), resource_slice("rack", gpus(1), nodeSelector=on_b)).fits == ["b"]
    devices = [device("x", nodeName="a"), device("y", allNodes=True)]
    mixed = resource_slice("rack", devices, perDeviceNodeSelection=True)
    assert verdict(resource_claim("c", wish(count=2)), mixed).fits == ["a"]


def test_a_taint_rule_counts_like_the_drivers_own_taint():
    rule = manifest("DeviceTaintRule", "r", spec={"deviceSelector": {"pool": "a"}, "taint": TAINT})
    objects = resource_slice("a", gpus(1)), resource_slice("b", gpus(1)), rule
    assert verdict(resource_claim("c"), *objects).fits == ["b"]
    tolerant = wish(tolerations=[{"key": "broken", "operator": "Exists"}])
    assert verdict(resource_claim("c", tolerant), *objects).fits == ["a", "b"]


@pytest.mark.parametrize(
    ("policy", "asked", "fits"),
    [
        ({"default": "1", "validRange": {"min": "1", "step": "3"}}, "4", True),
        ({"default": "1", "validRange": {"min": "1", "step": "3"}}, "5", False),  # It would take 7.
        ({"default": "1", "validRange": {"min": "1", "max": "3"}}, "4", False),
        ({"default": "2", "validValues": ["2", "8"]}, "1", True),
        ({"default": "2", "validValues": ["2", "8"]}, "3", False),
        ({"default": "2"}, None, True),
        (None, None, False),  # It would take all.
    ],
)
def test_a_share_is_rounded_up_by_the_capacitys_policy(policy, asked, fits):
    capacity = {"speed": {"value": "10", "requestPolicy": policy}}
    link = resource_slice("a", [device("nic", capacity=capacity, allowMultipleAllocations=True)])
    claim = resource_claim("c", wish(capacity={"requests": {"speed": asked} if asked else {}}))
    assert (
        verdict(claim, link, held("x", "a", "nic", shareID="1", consumedCapacity={"speed": "4"})).fits == ["a"] * fits
    )


def test_a_class_backs_an_extended_resource_where_no_device_plugin_does():
    objects = [device_class(extendedResourceName=GPU), node("dra"), resource_slice("dra", gpus(2)), node("bare")]
    objects += [node("plugin", allocatable={GPU: "2"}), node("small", allocatable={GPU: "1"})]
    found = judged(pod("p", requests={GPU: "2"}), *objects, resource_slice("small", gpus(2)))
    assert (found.fits, found.reasons("small")) == (["dra", "plugin"], [f"Insufficient {GPU}"])
    assert found.details("bare") == [
        f"{GPU}: request container-0-request-0 needs 2 of class gpu, and the node has none"
    ]
    assert judged(pod("p", requests={"deviceclass.resource.kubernetes.io/gpu": "1"}), *objects).fits == ["dra"]


def test_kube_schedulers_faults_are_foretold_and_not_shared():
    uses = [{"counterSet": "chip", "counters": amounts(units=1)}]
    parts = [device("x", consumesCounters=uses, taints=[TAINT]), device("y", consumesCounters=uses)]
    chip = resource_slice("a", parts, sharedCounters=[{"name": "chip", "counters": amounts(units=1)}])
    faulty = {"pluginConfig": [{"name": "DynamicResources", "args": {"copyKubeSchedulerFaults": True}}]}
    objects = claiming("p", "c"), device_class(), node("a")
    assert judged(*objects, resource_claim("c"), chip).fits == ["a"]
    assert "kube-scheduler misses them" in judged(*objects, resource_claim("c"), chip, profile=faulty).details("a")[0]

    everything = resource_claim("c", [wish("false"), wish(allocationMode="All")])
    partly_held = everything, resource_slice("a", gpus(2)), held("x", "a", "gpu-1")
    assert (judged(*objects, *partly_held).fits, judged(*objects, *partly_held, profile=faulty).fits) == ([], ["a"])
