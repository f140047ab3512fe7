"""Fixes, moves and capacity for pods that claim devices."""

import pytest

from scheduler_core.advice.adviser import Adviser
from scheduler_core.advice.capacity.assessing import assess_capacity
from scheduler_core.advice.capacity.report import ResourceUse
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.main_obstacle import narrow
from scheduler_core.objects.devices import QUOTA_SUFFIX
from scheduler_core.objects.kinds import KINDS
from scheduler_core.simulation.simulation import Simulation
from tests.advising import DEFAULT, NOW, advised, summaries, workload
from tests.builders import GPU, decode, node, pod
from tests.device_builders import (
    OWN,
    claim_template,
    claiming,
    device,
    device_class,
    gpus,
    resource_claim,
    resource_slice,
    wish,
)

GPUS = "gpu" + QUOTA_SUFFIX
CLUSTER = [device_class(), node("plain"), node("z"), resource_slice("z", gpus(4, model="h100"))]


def users_of(template, name="train", replicas=1, **spec):
    uses = [{"name": "gpu", "resourceClaimTemplateName": template}]
    return workload("Deployment", name, replicas, "100m", {"resourceClaims": uses, **spec})


def settled(*stages):
    """Each stage's manifests are applied once the pods of those before have been placed."""
    simulation = Simulation([], DEFAULT, NOW)
    for manifests in stages:
        for each in manifests:
            simulation.apply(decode(each))
        simulation.settle()
    return simulation.cluster


def fixes_in(cluster):
    before = cluster.snapshot()
    fixes = Adviser(cluster, DEFAULT).advise(cluster.pending_pods()[0]).fixes
    assert sorted(map(repr, cluster.snapshot())) == sorted(map(repr, before))
    return fixes


@pytest.mark.parametrize(
    ("wished", "first"),
    [
        (wish(of_class="gpus"), "Correct the DeviceClass from gpus to gpu"),
        (wish(f'{OWN}.model == "H100"'), "Correct the selector's H100 to h100"),
        (wish(f'{OWN}.modle == "h100"'), "Correct the selector's modle to model"),
        (
            wish('device.attributes["gpu.exmaple.com"].model == "h100"'),
            "Correct the selector's gpu.exmaple.com to gpu.example.com",
        ),
        (wish(f'{OWN}.model == "a100"'), "Select h100 in place of a100"),
        (wish(f'{OWN}.model == "t4"'), f'Drop the selector `{OWN}.model == "t4"`'),
        (wish(count=6), "Lower the count of devices from 6 to 4"),
        (
            wish(of_class="gpus", count=5),
            "Correct the DeviceClass from gpus to gpu and lower the count of devices from 5 to 4",
        ),
    ],
)
def test_a_claim_or_a_template_gets_a_corrected_copy(wished, first):
    assert summaries(claiming("p", "c"), *CLUSTER, resource_claim("c", wished))[0] == f"{first} in ResourceClaim c"
    fix = fixes_in(settled([*CLUSTER, claim_template("t", wished), users_of("t")]))[0]
    assert (fix.summary, fix.nodes) == (f"{first} in ResourceClaimTemplate t", ["z"])
    assert [change.kind for change in fix.changes] == ["Pod", "ResourceClaimTemplate"]


def test_a_value_that_devices_elsewhere_have_is_no_misspelling():
    elsewhere = node("y", unschedulable=True), resource_slice("y", gpus(1, model="a100"))
    found = summaries(claiming("p", "c"), *CLUSTER, *elsewhere, resource_claim("c", wish(f'{OWN}.model == "a100"')))
    assert (found[0], [each for each in found if "h100" in each]) == ("Uncordon y", [])


def test_a_constraint_that_no_devices_meet_is_dropped():
    split = resource_slice("z", [device(name, {"example.com/root": name}) for name in "ab"])
    claim = resource_claim("c", wish(count=2), constraints=[{"matchAttribute": "example.com/root"}])
    found = summaries(claiming("p", "c"), *CLUSTER[:-1], split, claim)
    assert found[0] == "Drop the constraint on example.com/root in ResourceClaim c"


def test_a_misspelt_template_or_claim_is_corrected_in_the_pod():
    [fix] = fixes_in(settled([*CLUSTER, claim_template("one-gpu"), users_of("one-gpus")]))
    assert fix.summary == "Correct the ResourceClaimTemplate from one-gpus to one-gpu"
    found = summaries(claiming("p", "shard"), *CLUSTER, resource_claim("shared"))
    assert found == ["Correct the ResourceClaim from shard to shared"]


def test_new_nodes_are_of_the_kind_that_has_the_devices_and_fewer_devices_are_for_every_replica():
    fixes = fixes_in(settled([*CLUSTER, claim_template("t", wish(count=4)), users_of("t", replicas=3)]))
    assert fixes[0].summary == "Add 2 nodes like z"
    assert fixes[1].summary.startswith("Lower the count of devices from 4 to 1 in ResourceClaimTemplate t")


def test_an_extended_resource_that_a_class_backs_gets_the_same_fixes():
    objects = device_class(extendedResourceName=GPU), *CLUSTER[1:]
    assert summaries(pod("p", requests={GPU: "6"}), *objects) == [f"Lower the {GPU} request from 6 to 4"]
    advice = advised(pod("p", requests={GPU: "6"}), *objects)
    assert not any("device plugin" in note for note in advice.notes)


def fragmented():
    """Two nodes of four GPUs, each with two replicas that hold one."""
    second = node("y"), resource_slice("y", gpus(4))
    templates = claim_template("one"), claim_template("three", wish(count=3))
    return [*CLUSTER, *second, *templates, users_of("one", "small", 4)]


def test_a_move_frees_only_the_devices_that_are_needed():
    fix = fixes_in(settled(fragmented(), [users_of("three")]))[0]
    [moved] = fix.changes
    assert fix.summary == f"Move default/{moved.name} off {fix.nodes[0]}"
    assert {moved.patch["spec"]["nodeName"], *fix.nodes} == {"y", "z"}


def test_capacity_counts_devices_by_class_and_drains_only_where_they_are_left():
    def assessed(*stages):
        return assess_capacity(settled(*stages), DEFAULT, [kind.__name__ for kind in KINDS])

    roomy = assessed(fragmented())
    assert roomy.pools[0].resources[GPUS] == ResourceUse(8, 4, 4, stranded=0, most_on_a_node=2)
    assert (roomy.pools[0].largest_pod.requests[GPUS], len(roomy.could_go)) == (2, 2)
    tight = assessed([*fragmented()[:-1], users_of("three", replicas=2)])
    assert tight.pools[0].resources[GPUS] == ResourceUse(8, 6, 2, stranded=2, most_on_a_node=1)
    assert tight.could_go == ["plain"]


def test_the_answer_is_about_the_nodes_that_have_the_devices():
    cluster = settled([*CLUSTER, claim_template("t", wish(count=3)), users_of("t", replicas=2)])
    [waiting] = cluster.pending_pods()
    verdict = judge(waiting, DEFAULT.profile_for(waiting), cluster)
    assert [cluster.nodes.names[row] for row in narrow(waiting, cluster, verdict.failed).left.nonzero()[0]] == ["z"]
