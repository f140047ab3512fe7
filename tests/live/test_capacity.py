"""What `berth capacity`, `--upgrade` and `--rebalance` say, held against the real controllers and kube-scheduler."""

import json
from collections import Counter

from scheduler_core.objects.node import ZONE
from tests.advising import budget, deployment
from tests.builders import node, spread
from tests.commands import run_berth
from tests.support.processes import wait_for

STOCK = {"schedulerName": "default-scheduler"}
DRAIN = "kubectl drain --ignore-daemonsets"


def ask(cluster, *arguments):
    done = run_berth(*arguments, f"--kubeconfig={cluster.kubeconfig}", "-ojson")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pods_by_node(cluster):
    pods = cluster.request("GET", "/api/v1/pods")["items"]
    return Counter(pod["spec"].get("nodeName") for pod in pods if "deletionTimestamp" not in pod["metadata"])


def start_web(cluster, nodes, replicas, cpu, **spec):
    for each in (*nodes, deployment("web", replicas, cpu, **STOCK, **spec), budget("web", "web", maxUnavailable=1)):
        cluster.create(each)
    wait_until_whole(cluster, replicas)


def wait_until_whole(cluster, replicas):
    def status():
        return cluster.request("GET", "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web")["status"]

    wait_for(lambda: status().get("currentHealthy") == replicas and status()["disruptionsAllowed"])


def test_the_nodes_that_could_go_can_be_drained(full_cluster):
    start_web(full_cluster, map(node, "abcd"), 4, "2")

    going = ask(full_cluster, "capacity")["could_go"]

    assert len(going) == 2
    assert full_cluster.sh(f"{DRAIN} {' '.join(going)} --timeout=100s").returncode == 0
    wait_for(lambda: pods_by_node(full_cluster) == dict.fromkeys({*"abcd"} - {*going}, 2))


def test_an_upgrade_stalls_where_berth_says_and_its_surge_frees_the_drain(full_cluster):
    start_web(full_cluster, (node(name, {"pool": "old"}) for name in "ab"), 4, "2")

    upgrade = ask(full_cluster, "simulate", "--upgrade=pool=old")["upgrade"]

    assert (upgrade["stalls_on"], upgrade["least_surge"]) == ("a", 1)
    assert "disruption budget" in full_cluster.sh(f"{DRAIN} a --timeout=4s").stderr
    wait_for(lambda: pods_by_node(full_cluster) == {"a": 1, "b": 2, None: 1})
    full_cluster.create(node("spare"))
    assert full_cluster.sh(f"{DRAIN} a --timeout=100s").returncode == 0


def test_the_moves_of_a_rebalancing_restore_the_spread(full_cluster):
    rules = [spread({"app": "web"}, ZONE, hard=False)]
    start_web(full_cluster, [node("a", {ZONE: "a"})], 3, "100m", topologySpreadConstraints=rules)
    for name in "bc":
        full_cluster.create(node(name, {ZONE: name}))

    moves = ask(full_cluster, "simulate", "--rebalance")["moves"]

    assert [move["from_node"] for move in moves] == ["a", "a"]
    assert full_cluster.sh("kubectl cordon a").returncode == 0
    for done, move in enumerate(moves, 1):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": move["name"]}}
        full_cluster.request("POST", f"/api/v1/namespaces/default/pods/{move['name']}/eviction", eviction)
        wait_for(lambda done=done: len(pods_by_node(full_cluster).keys() - {None}) == done + 1)
        wait_until_whole(full_cluster, 3)
    assert pods_by_node(full_cluster) == {"a": 1, "b": 1, "c": 1}
