import json

import pytest

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.files.dump import Dump, encode_dump, parse_dump
from scheduler_core.objects.releases import ServerVersion, nearest_release, unknown_release_warning, version_among
from tests.builders import decode, node


def kubelet(name, version):
    return decode(node(name, status={"nodeInfo": {"kubeletVersion": version}}))


@pytest.mark.parametrize(
    ("version", "release"),
    [
        ("1.35", "1.35"),
        ("v1.33.4-eks-113cf36", "1.33"),
        ("v1.36.1+k3s1", "1.36"),
        ("v1.37.0-rc.0", "1.37"),
        ("v1.9.11", "1.33"),
        ("v1.100.0", "1.37"),
        ("fake", "1.34"),
        ("", "1.34"),
    ],
)
def test_a_version_stands_for_the_nearest_known_release(version, release):
    assert str(nearest_release(version)) == release


def test_only_a_release_outside_the_table_is_warned_of():
    assert [unknown_release_warning(version) for version in ("v1.33.0", "v1.37.9", "fake")] == ["", "", ""]
    assert "1.38 is newer" in unknown_release_warning("v1.38.0")
    assert "as kube-scheduler 1.37 does" in unknown_release_warning("v1.38.0")
    assert "1.30 is older" in unknown_release_warning("v1.30.2")


def test_the_server_decides_and_else_the_newest_kubelet():
    nodes = [kubelet("old", "v1.9.0"), kubelet("new", "v1.35.1"), kubelet("odd", "fake"), decode(node("silent"))]
    cluster = Cluster.of(nodes)
    assert (str(Cluster().release), str(cluster.release), version_among(nodes)) == ("1.34", "1.35", "v1.35.1")
    cluster.remove(nodes[1])
    assert str(cluster.release) == "1.35"
    cluster.apply(ServerVersion.of("v1.33.4"))
    assert str(cluster.release) == str(Cluster.of(cluster.snapshot()).release) == "1.33"


def test_a_dump_keeps_the_servers_version():
    text = b"".join(encode_dump(Dump([kubelet("a", "v1.34.0"), ServerVersion.of("v1.36.2")], {"Node"})))
    assert [item["kind"] for item in json.loads(text)["items"]] == ["Node"]
    assert str(Cluster.of(parse_dump([(text, "dump")]).objects).release) == "1.36"
