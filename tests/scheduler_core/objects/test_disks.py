import pytest

from scheduler_core.objects.node import OLD_ZONE, ZONE
from tests.builders import node, pod
from tests.judging import judged
from tests.storage_builders import claim, csi_node, mounts, volume

EBS, GCE = "ebs.csi.aws.com", "pd.csi.storage.gke.io"


def ebs(volume_id):
    return {"awsElasticBlockStore": {"volumeID": volume_id}}, {}


def gce(labels):
    return {"gcePersistentDisk": {"pdName": "d"}}, labels


def csi(driver, handle):
    return {"csi": {"driver": driver, "volumeHandle": handle}}, {}


def bound(name, source, labels):
    made = volume(name, claim=name, labels=labels)
    made["spec"] |= {"csi": None} | source
    return claim(name, volume=name), made


@pytest.mark.parametrize(
    ("driver", "attached", "wanted", "same_disk"),
    [
        (EBS, ebs("aws://eu-west-1a/vol-1"), ebs("vol-1"), True),
        (EBS, ebs("aws:///vol-1"), csi(EBS, "vol-1"), True),
        (EBS, ebs("aws://eu-west-1a/vol-1"), ebs("aws://eu-west-1a/vol-2"), False),
        (GCE, gce({ZONE: "us-east1-b"}), gce({OLD_ZONE: "us-east1-b"}), True),
        (GCE, gce({ZONE: "us-east1-b"}), gce({ZONE: "us-east1-c"}), False),
        (GCE, gce({ZONE: "us-east1-b"}), csi(GCE, "projects/UNSPECIFIED/zones/us-east1-b/disks/d"), True),
        (GCE, gce({ZONE: "us-east1-b__us-east1-c"}), csi(GCE, "projects/UNSPECIFIED/regions/us-east1/disks/d"), True),
        (GCE, gce({}), csi(GCE, "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d"), True),
    ],
)
def test_a_disk_takes_one_attachment_however_it_is_spelt(driver, attached, wanted, same_disk):
    cluster = [node("a"), csi_node("a", 1, driver), pod("old", on="a", volumes=mounts("old"))]
    verdict = judged(pod("new", volumes=mounts("new")), *cluster, *bound("old", *attached), *bound("new", *wanted))

    assert verdict.fits == (["a"] if same_disk else [])
