import pytest

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.releases import ServerVersion
from scheduler_core.plugins.devices import availability
from scheduler_core.plugins.devices.extended_resources import requests_for
from tests.builders import GPU, decode, manifest, node, pod, requirement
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


def verdict(claim, *objects, release="1.34", **options):
    return judged(claiming("p", "c", **options), device_class(), node("a"), node("b"), claim, *objects, release=release)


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
    assert judged(*objects, *partly_held, profile=faulty, release="1.36").fits == []
    assert judged(*objects, resource_claim("c"), chip, profile=faulty, release="1.36").fits == []
    assert judged(*objects, resource_claim("c"), chip, profile=faulty, release="1.37").fits == ["a"]


def test_from_1_35_a_pool_is_used_only_once_it_is_whole():
    half = resource_slice("a", gpus(1), of=2)
    assert verdict(resource_claim("c"), half).fits == ["a"]
    assert verdict(resource_claim("c"), half, release="1.35").details("a") == [
        "claim c: request r0 needs 1 of class gpu, 0 of 1 free (1 in the pool a, which is still being published)"
    ]


def test_from_1_35_nodes_that_meet_earlier_entries_score_higher():
    claim = resource_claim("c", [wish(count=3), wish(count=2), wish()], wish())
    slices = resource_slice("a", gpus(4)), resource_slice("b", gpus(2))
    assert verdict(claim, *slices).scores("DynamicResources") == {}
    assert verdict(claim, *slices, release="1.35").scores("DynamicResources") == {"a": 200, "b": 150}


def test_from_1_35_a_backed_resource_is_scored_by_the_devices_in_use():
    strategy = {"type": "MostAllocated", "resources": [{"name": GPU}]}
    packing = {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]}
    objects = [pod("p", requests={GPU: "1"}), device_class(extendedResourceName=GPU), held("x", "b", "gpu-0", "gpu-1")]
    objects += [*map(node, "ab"), *(resource_slice(name, gpus(4)) for name in "ab"), node("c", allocatable={GPU: "2"})]
    assert judged(*objects, profile=packing).scores("NodeResourcesFit") == {"a": 0, "b": 0, "c": 50}
    assert judged(*objects, profile=packing, release="1.35").scores("NodeResourcesFit") == {"a": 25, "b": 75, "c": 50}


@pytest.mark.parametrize(
    ("release", "counts", "of_small"), [("1.34", [1, 3, 5, 4, 2], [3]), ("1.35", [1, 3, 2], [4, 2])]
)
def test_from_1_35_init_containers_reuse_the_devices_of_later_containers(release, counts, of_small):
    def container(name, count, **fields):
        return {"name": name, "resources": {"requests": {GPU: str(count)}}, **fields}

    first = [container("sidecar", 1, restartPolicy="Always"), container("a", 3), container("b", 5), container("c", 4)]
    subject = decode(pod("p", initContainers=first, containers=[container("main", 2)]))
    cluster = Cluster.of([decode(device_class(extendedResourceName=GPU)), ServerVersion.of(release)])
    requests, mappings = requests_for(subject, [GPU], cluster)
    assert [request.exactly.count for request in requests] == counts
    served = [each.request_name for each in mappings if each.container_name == "c"]
    assert served == [f"container-{number}-request-0" for number in of_small]


def test_all_devices_are_those_with_enough_capacity_left():
    links = [device(name, capacity=amounts(speed=10), allowMultipleAllocations=True) for name in "xy"]
    objects = resource_slice("a", links), held("other", "a", "x", shareID="1", consumedCapacity={"speed": "8"})
    asking = {"capacity": {"requests": {"speed": "4"}}}
    assert verdict(resource_claim("c", wish(allocationMode="All", **asking)), *objects).fits == ["a"]
    assert verdict(resource_claim("c", wish(count=2, **asking)), *objects).details("a") == [
        "claim c: request r0 needs 2 of class gpu, 1 of 2 free (1 with too little left beside default/holder)"
    ]


@pytest.mark.parametrize(
    ("rule", "count", "fits"),
    [
        ("matchAttribute", 3, True),
        ("matchAttribute", 4, False),
        ("distinctAttribute", 2, True),
        ("distinctAttribute", 3, False),
    ],
)
def test_attributes_that_are_lists_match_by_a_common_value(rule, count, fits):
    values = {"ints": [1, 2]}, {"ints": [1]}, {"ints": [2, 3]}, {"int": 2}
    devices = resource_slice("a", [device(f"d{number}", {ROOT: value}) for number, value in enumerate(values)])
    claim = resource_claim("c", wish(count=count), constraints=[{rule: ROOT}])
    assert verdict(claim, devices).fits == ["a"] * fits
    including = wish('device.attributes["example.com"].root.includes(2)', count=count)
    assert verdict(resource_claim("c", including), devices).fits == ["a"] * (count <= 3)


def test_a_device_that_takes_the_nodes_own_resources_is_not_given_as_if_it_took_none():
    cores = resource_slice("a", [device("cores", nodeAllocatableResources={"cpu": {"mapping": {}}})])
    assert (
        "1 that would take the node's cpu, which Berth cannot count"
        in verdict(resource_claim("c"), cores).details("a")[0]
    )
