import pytest

from scheduler_core.objects.node import ZONE
from tests.builders import manifest, node, owned_by, pod
from tests.judging import judged
from tests.storage_builders import DRIVER, claim, csi_node, late_class, mounts, volume

NODES = [node("a", {ZONE: "a"}), node("b", {ZONE: "b"})]
USER = pod("p", volumes=mounts("data"))
LOCAL = late_class("late", provisioner="kubernetes.io/no-provisioner")


def bound(name, **fields):
    return [claim(name, volume=name, mode=fields.get("mode", "ReadWriteOnce")), volume(name, claim=name, **fields)]


def late(name="data", **fields):
    return claim(name, storage_class="late", **fields)


def spare(name, zone, **fields):
    return volume(name, zone=zone, storage_class="late", **fields)


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([], 'persistentvolumeclaim "data" not found'),
        ([claim("data")], "pod has unbound immediate PersistentVolumeClaims"),
        ([late()], "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("data", volume="v")], 'persistentvolume "v" not found'),
        (
            [claim("data", volume="v") | {"status": {"phase": "Lost"}}],
            'persistentvolumeclaim "data" bound to non-existent persistentvolume "v"',
        ),
        (
            [late_class("late"), late(meta={"deletionTimestamp": "2026-01-01T00:00:00Z"})],
            'persistentvolumeclaim "data" is being deleted',
        ),
    ],
)
def test_a_faulty_claim_refuses_the_whole_pod(objects, reason):
    verdict = judged(USER, *NODES, *objects)
    assert verdict.message == f"0/2 nodes are available: {reason}."
    assert verdict.reasons("a").count(reason) == 1


def test_an_ephemeral_volume_needs_a_claim_that_its_pod_owns():
    user = pod("p", meta={"uid": "mine"}, volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {}}}])

    def with_claim_of(uid):
        return judged(user, *NODES, late_class("late"), late("p-tmp", meta=owned_by("Pod", "p", uid)))

    assert "waiting for ephemeral volume controller" in judged(user, *NODES).message
    assert "pod is not owner" in with_claim_of("theirs").message
    assert with_claim_of("mine").fits == ["a", "b"]


def pool(zone, size):
    topology = {"matchLabels": {ZONE: zone}}
    return manifest("CSIStorageCapacity", zone, storageClassName="late", nodeTopology=topology, capacity=size)


TRACKED = manifest("CSIDriver", DRIVER, spec={"storageCapacity": True})


@pytest.mark.parametrize(
    ("objects", "fits"),
    [
        (bound("data"), "ab"),
        (bound("data", zone="b"), "b"),
        (bound("data", labels={ZONE: "b__c"}), "b"),
        (bound("data", labels={"failure-domain.beta.kubernetes.io/zone": "a"}), "a"),
        ([late_class("late"), late()], "ab"),
        ([late_class("late", zones=["b"]), late()], "b"),
        ([late_class("late", zones=["b"]), late(), spare("v", "a")], "ab"),
        ([late_class("late"), late(meta={"annotations": {"volume.kubernetes.io/selected-node": "a"}})], "a"),
        ([late_class("late"), late(size="5Gi"), TRACKED, pool("a", "4Gi"), pool("b", "5Gi")], "b"),
        ([LOCAL, late()], ""),
        ([LOCAL, late(), spare("v", "a")], "a"),
        ([LOCAL, late(size="2Gi"), spare("v", "a")], ""),
        ([LOCAL, late(mode="ReadWriteMany"), spare("v", "a")], ""),
        ([LOCAL, late(volumeMode="Block"), spare("v", "a")], ""),
        ([LOCAL, late(selector={"matchLabels": {"x": "y"}}), spare("v", "a"), spare("w", "b", labels={"x": "y"})], "b"),
        ([LOCAL, late(), spare("v", "a", claim="another")], ""),
        ([LOCAL, late(), spare("v", "a"), spare("w", "b", claim="data")], "b"),
    ],
)
def test_where_a_claim_can_be_met(objects, fits):
    assert judged(USER, *NODES, *objects).fits == list(fits)


def test_two_claims_of_one_pod_need_two_volumes():
    volumes = spare("v", "a"), spare("w", "b"), spare("x", "b")
    assert judged(pod("p", volumes=mounts("one", "two")), *NODES, LOCAL, late("one"), late("two"), *volumes).fits == [
        "b"
    ]


def test_a_read_write_once_pod_claim_has_one_user():
    verdict = judged(USER, *NODES, *bound("data", mode="ReadWriteOncePod"), pod("q", on="a", volumes=mounts("data")))
    assert verdict.details("b") == ["a pod on a uses default/data"]


@pytest.mark.parametrize(("theirs", "ours", "fits"), [(True, True, "ab"), (True, False, "b"), (False, True, "b")])
def test_a_disk_is_shared_only_if_both_pods_just_read(theirs, ours, fits):
    def reader(name, read_only, **fields):
        return pod(name, volumes=[{"name": "d", "gcePersistentDisk": {"pdName": "d", "readOnly": read_only}}], **fields)

    assert judged(reader("p", ours), *NODES, reader("q", theirs, on="a")).fits == list(fits)


def attached(name, to):
    spec = {"attacher": DRIVER, "nodeName": to, "source": {"persistentVolumeName": name}}
    return manifest("VolumeAttachment", name, spec=spec)


@pytest.mark.parametrize(
    ("objects", "fits"),
    [
        ([], "ab"),
        ([*bound("other"), pod("q", on="a", volumes=mounts("other"))], "b"),
        ([pod("q", on="a", volumes=mounts("data"))], "ab"),
        ([*bound("other"), attached("other", to="a")], "b"),
        ([attached("data", to="a")], "b"),
        ([*bound("other"), pod("q", on="b", volumes=mounts("other"))], "ab"),
    ],
)
def test_attach_limits(objects, fits):
    assert judged(USER, *NODES, csi_node("a", limit=1), *bound("data"), *objects).fits == list(fits)


def test_only_the_first_unbound_claim_that_fails_on_a_node_is_reported():
    local = (
        late_class("local", provisioner="kubernetes.io/no-provisioner"),
        claim("big", storage_class="local", size="9Gi"),
    )
    verdict = judged(pod("p", volumes=mounts("big", "data")), *NODES, *local, late_class("late"), late(), TRACKED)
    assert verdict.message == "0/2 nodes are available: 2 node(s) did not have enough free storage."


def in_tree(name, **fields):
    made = volume(name, claim=name, **fields)
    made["spec"] |= {"csi": None, "awsElasticBlockStore": {"volumeID": name}}
    return [claim(name, volume=name), made]


def test_an_in_tree_disk_counts_against_the_driver_that_took_over():
    assert judged(USER, *NODES, csi_node("a", 0, "ebs.csi.aws.com"), *in_tree("data")).fits == ["b"]


@pytest.mark.parametrize("zone", [{"zone": "a"}, {"labels": {ZONE: "a"}}])
def test_on_a_migrated_node_an_in_tree_disks_zone_is_the_drivers(zone):
    migrated = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}}
    nodes = (
        node("old", {ZONE: "a"}),
        node("bare", {ZONE: "a"}),
        node("new", {ZONE: "a", "topology.ebs.csi.aws.com/zone": "a"}),
    )
    drivers = (csi_node(name, 9, **migrated) for name in ("bare", "new"))
    assert judged(USER, *nodes, *drivers, *in_tree("data", **zone)).fits == ["new", "old"]
