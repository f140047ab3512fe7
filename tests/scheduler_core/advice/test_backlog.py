from scheduler_core.advice.backlog import rank_changes
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.affinity import REQUIRED
from tests import storage_builders as storage
from tests.advising import DEFAULT, member
from tests.builders import decode, node, pod, pod_term


def ranked(*manifests):
    cluster = Cluster.of(map(decode, manifests))
    before = cluster.snapshot(), dict(cluster.placed.by_uid)
    backlog = rank_changes(cluster, DEFAULT)
    assert (cluster.snapshot(), cluster.placed.by_uid, cluster.assumed) == (*before, {})
    return backlog.refused, [(relief.fix.summary, relief.places) for relief in backlog.changes]


def test_changes_are_ranked_by_the_pods_that_they_place_together():
    nodes = [node(name, allocatable={"cpu": cpu}, unschedulable=True) for name, cpu in (("small", "2"), ("big", "12"))]

    refused, changes = ranked(
        *nodes, *(member("web", index) for index in range(40)), pod("gated", schedulingGates=[{"name": "g"}])
    )

    assert (refused, changes) == (40, [("Uncordon big", 12), ("Add a node like big", 12), ("Uncordon small", 2)])


def test_pods_that_keep_apart_count_once_for_a_node():
    apart = {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}

    assert ranked(node("a", unschedulable=True), *(member("web", n, affinity=apart) for n in range(3)))[1][0][1] == 1


def test_two_pods_do_not_count_on_one_volume():
    disks = storage.late_class("local", provisioner=""), storage.volume("v", storage_class="local")
    claims = [storage.claim(name, storage_class="local") for name in "xy"]
    pods = [pod(name, volumes=storage.mounts(name)) for name in "xy"]

    assert ranked(node("a", unschedulable=True), *disks, *claims, *pods)[1][0] == ("Uncordon a", 1)
