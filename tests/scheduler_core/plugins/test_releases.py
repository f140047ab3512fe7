"""Each row of the table of releases, on both sides of the release that brought it."""

import pytest

from scheduler_core.engine.ports import Result, StatusUpdate
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.objects.releases import ServerVersion
from scheduler_core.policy.loading import parse_policy
from tests.builders import container, decode, manifest, node, pod, policy
from tests.judging import configured, judged
from tests.rig import Rig
from tests.storage_builders import DRIVER, claim, csi_node, late_class, mounts, volume


def rig_on(release, *manifests, **options):
    rig = Rig(**options)
    rig.scheduler.apply(ServerVersion.of(release))
    rig.put(*manifests)
    return rig


def test_only_1_33_names_a_nodes_first_untolerated_taint():
    def tainted(name, *keys):
        return node(name, taints=[{"key": key, "value": "x", "effect": "NoSchedule"} for key in keys])

    cluster = tainted("a", "spot", "gpu"), tainted("b", "spot"), tainted("c", "gpu")
    old, new = (judged(pod("p"), *cluster, release=release) for release in ("1.33", "1.34"))
    assert old.message == (
        "0/3 nodes are available: 1 node(s) had untolerated taint {gpu: x}, 2 node(s) had untolerated taint {spot: x}."
    )
    assert new.message == "0/3 nodes are available: 3 node(s) had untolerated taint(s)."
    assert old.cause == new.cause


@pytest.mark.parametrize(("release", "words"), [("1.33", "node has pod using"), ("1.34", "node(s) unavailable due")])
def test_the_words_for_a_claim_in_use(release, words):
    storage = claim("data", volume="pv", mode="ReadWriteOncePod"), volume("pv", claim="data")
    user = pod("user", on="a", volumes=mounts("data"))
    assert words in judged(pod("p", volumes=mounts("data")), node("a"), user, *storage, release=release).message


@pytest.mark.parametrize("holder", ["containers", "initContainers"])
@pytest.mark.parametrize("asker", ["containers", "initContainers"])
def test_a_sidecars_port_counts_from_1_34(holder, asker):
    def listening(field):
        extra = {"restartPolicy": "Always"} if field == "initContainers" else {}
        return {field: [container(name="proxy", ports=[{"containerPort": 80, "hostPort": 80}], **extra)]}

    cluster = pod("p", **listening(asker)), node("a"), pod("other", on="a", **listening(holder))
    assert judged(*cluster, release="1.34").fits == []
    assert judged(*cluster, release="1.33").fits == ([] if holder == asker == "containers" else ["a"])


RESTARTS_ALL = {"containers": [container(restartPolicyRules=[{"action": "RestartAllContainers"}])]}
OPTIONS = [{"name": "a", "mountPath": "/a"}, {"name": "b", "mountPath": "/b", "bindMountOptions": ["noexec"]}]


@pytest.mark.parametrize(
    ("spec", "feature", "release"),
    [
        (RESTARTS_ALL, "RestartAllContainersOnContainerExits", "1.35"),
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport", "1.36"),
        ({"initContainers": [container(name="init", volumeMounts=OPTIONS)]}, "VolumeBindMountOptions", "1.37"),
    ],
)
def test_a_pod_needs_a_node_that_declares_its_features(spec, feature, release):
    nodes = [
        node(name, status={"declaredFeatures": has}) for name, has in (("a", ["Other", feature]), ("b", ["Other"]))
    ]
    verdict = judged(pod("p", **spec), *nodes, node("c"), release=release)
    assert verdict.fits == ["a"]
    assert verdict.reasons("c") == ["node(s) didn't match Pod's required features"]
    assert feature in verdict.details("b")[0]


def test_like_fields_that_need_no_feature():
    main = container(restartPolicyRules=[{"action": "Restart"}], volumeMounts=OPTIONS[:1])
    assert judged(pod("p", containers=[main], hostUsers=False), node("a"), release="1.37").fits == ["a"]
    assert judged(pod("p", hostNetwork=True, hostUsers=False), node("a"), release="1.35").fits == ["a"]


def test_an_upgraded_kubelet_wakes_the_pod():
    rig = rig_on("1.36", node("a"), pod("p", **RESTARTS_ALL))
    rig.wait(20)
    assert rig.node_of("p") is None
    rig.edit("a", "Node", status={"declaredFeatures": ["RestartAllContainersOnContainerExits"]})
    assert rig.node_of("p") == "a"


def test_a_driver_may_ask_to_be_on_the_node():
    def driver(prevent):
        return manifest("CSIDriver", DRIVER, spec={"preventPodSchedulingIfMissing": prevent})

    storage = late_class("late"), claim("data", storage_class="late"), csi_node("a", 5), csi_node("b", 5, "other")
    cluster = pod("p", volumes=mounts("data")), node("a"), node("b"), node("c"), *storage
    assert judged(*cluster, driver(False)).fits == ["a", "b", "c"]
    verdict = judged(*cluster, driver(True))
    assert verdict.fits == ["a"]
    assert verdict.reasons("b") == verdict.reasons("c") == [f"{DRIVER} CSI driver is not installed on the node"]

    rig = Rig(node("c"), driver(True), claim("data", volume="pv"), volume("pv", claim="data"), cluster[0])
    rig.wait(20)
    assert rig.node_of("p") is None
    rig.put(csi_node("c", 5))
    assert rig.node_of("p") == "c"


def test_from_1_36_the_change_in_balance_scores():
    """The pod takes a quarter of a node's processors. Balance is 100 less half the gap between the two shares."""
    residents = pod("x", on="memory", requests={"memory": "4Gi"}), pod("y", on="cpu", requests={"cpu": "2"})
    cluster = pod("p", requests={"cpu": "1"}), node("cpu"), node("empty"), node("memory"), *residents
    plugin = "NodeResourcesBalancedAllocation"
    assert judged(*cluster, release="1.35").scores(plugin) == {"cpu": 62, "empty": 87, "memory": 100}
    assert judged(*cluster, release="1.36").scores(plugin) == {"cpu": 68, "empty": 68, "memory": 81}


@pytest.mark.parametrize(("release", "score"), [("1.35", 0), ("1.36", 48), ("1.37", 24)])
def test_image_volumes_score(release, score):
    holder = node("a", images=[{"names": ["weights:1"], "sizeBytes": 1000 << 20}])
    mounting = pod("p", volumes=[{"name": "model", "image": {"reference": "weights:1"}}])
    assert judged(mounting, holder, node("b"), release=release).scores("ImageLocality") == {"a": score, "b": 0}


def pool(on, capacity, storage_class="late"):
    topology = {"matchLabels": {HOSTNAME: on}}
    name = f"{on}-{storage_class}"
    return manifest(
        "CSIStorageCapacity", name, storageClassName=storage_class, nodeTopology=topology, capacity=capacity
    )


def test_from_1_37_the_emptiest_storage_scores_best():
    claims = [claim(name, storage_class="late", size="10Gi") for name in ("one", "two")]
    storage = late_class("late"), manifest("CSIDriver", DRIVER, spec={"storageCapacity": True}), *claims
    pools = pool("a", "100Gi"), pool("b", "40Gi"), pool("c", "15Gi")
    cluster = pod("p", volumes=mounts("one", "two")), node("a"), node("b"), node("c"), *storage, *pools
    assert judged(*cluster, release="1.36").scores("VolumeBinding") == {}
    assert judged(*cluster, release="1.37").scores("VolumeBinding") == {"a": 80, "b": 50, "c": 0}
    fullest = configured(VolumeBinding={"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]})
    assert judged(*cluster, profile=fullest).scores("VolumeBinding") == {"a": 20, "b": 50, "c": 100}


def test_storage_scores_are_the_mean_over_classes_and_existing_volumes_go_first():
    claims = claim("one", storage_class="late", size="10Gi"), claim("two", storage_class="fast", size="10Gi")
    classes = late_class("late"), late_class("fast"), manifest("CSIDriver", DRIVER, spec={"storageCapacity": True})
    pools = pool("a", "100Gi"), pool("a", "40Gi", "fast"), pool("b", "100Gi", "fast")
    existing = volume("pv", zone="z", storage_class="late", size="20Gi")
    cluster = node("a"), node("b", {ZONE: "z"}), existing, *claims, *classes, *pools
    scores = judged(pod("p", volumes=mounts("one", "two")), *cluster, release="1.37").scores("VolumeBinding")
    assert scores == {"a": 83, "b": 50}


@pytest.mark.parametrize(
    ("release", "end"), [("1.36", "Insufficient cpu."), ("1.37", "for pod on node a, preempting 1 victims")]
)
def test_from_1_37_a_preemptors_status_names_its_node(release, end):
    whole = {"requests": {"cpu": "4"}}
    rig = rig_on(release, node("a"), pod("low", on="a", **whole), pod("p", priority=10, **whole))
    assert rig.statuses("p")[0].message.endswith(end)


@pytest.mark.parametrize(("release", "end"), [("1.33", "found for incoming pod."), ("1.34", "helpful for scheduling.")])
def test_from_1_34_preemption_passes_over_a_node_that_is_too_small(release, end):
    assert rig_on(release, node("a"), pod("p", requests={"cpu": "5"})).statuses("p")[0].message.endswith(end)


WAITS_FOR_A_VOLUME = (
    node("a"),
    late_class("late"),
    claim("data", storage_class="late"),
    pod("p", volumes=mounts("data")),
)


@pytest.mark.parametrize(("release", "written"), [("1.34", []), ("1.35", [StatusUpdate("", "", "a")])])
def test_from_1_35_a_pod_is_nominated_while_it_waits_for_its_volume(release, written):
    rig = rig_on(release, *WAITS_FOR_A_VOLUME, pod("plain"))
    rig.wait(5)
    assert (rig.statuses("p"), rig.statuses("plain")) == (written, [])
    assert [event.reason for event in rig.api.events] == ["Scheduled"]
    rig.put(volume("pv", claim="data", storage_class="late"), claim("data", volume="pv", storage_class="late"))
    rig.wait(1)
    assert rig.node_of("p") == "a"


def test_the_nomination_ends_each_time_that_the_wait_fails():
    rig = rig_on("1.35", *WAITS_FOR_A_VOLUME, slow=["update"])
    for _ in range(2):
        rig.answer("update", Result.FAILED, "denied")
        rig.wait(5)
    assert [(update.reason, update.nominated_node) for update in rig.statuses("p")] == [
        ("", "a"),
        *[("SchedulerError", ""), ("SchedulerError", "a")] * 2,
    ]


def test_an_upgrade_of_the_control_plane_has_refused_pods_judged_again():
    rig = rig_on("1.33", node("a", taints=[{"key": "spot", "effect": "NoSchedule"}]), pod("p"))
    rig.wait(20)
    rig.scheduler.apply(ServerVersion.of("1.34"))
    rig.run()
    assert ["{spot: }" in update.message for update in rig.statuses("p")] == [True, False]


def test_a_configuration_of_1_37_with_every_feature_gate_on_is_accepted():
    gated = ["NodeDeclaredFeatures", "DeferredPodScheduling", "GangScheduling", "TopologyPlacementGenerator"]
    enabled = [{"name": name, "weight": 0} for name in gated] + [{"name": "PodGroupPodsCount", "weight": 1}]
    plugins = {
        "multiPoint": {"enabled": [*enabled, {"name": "DynamicResources", "weight": 2}]},
        "placementGenerate": {},
        "placementScore": {"enabled": [{"name": "NodeResourcesFit", "weight": 1}]},
        "podGroupPostFilter": {"disabled": [{"name": "DefaultPreemption"}]},
    }
    arguments = configured(
        DynamicResources={"kind": "DynamicResourcesArgs", "filterTimeout": "10s", "bindingTimeout": "10m0s"},
        VolumeBinding={"shape": [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}]},
    )
    parsed = parse_policy(policy({"plugins": plugins} | arguments))
    assert parsed.profile_for(decode(pod("p"))).post_filters
    assert [warning.split()[4] for warning in parsed.warnings] == [
        "DeferredPodScheduling,",
        "TopologyPlacementGenerator,",
        "PodGroupPodsCount,",
    ]
